"""The bounds against enumeration and closed forms; `optimal` and `auto` against the bounds."""

import itertools

import pytest
from fabric_fixtures import OPS, generate_random_links, run_workload, write_edge_list_graph
from harness import (build_plugin, get_rejection, make_graph_arguments, make_grid_settings,
                     run_desim, run_graph)

LARGE_BYTES = 512 << 20
OPTIMAL = "collective={type: optimal}"
IDEAL_LINKS = (OPTIMAL, "link.latency=0ns", "network={type: packet}")
FAT_TREE = "fat-tree, arity: 4, levels: 2"
MESH_16 = ("ablation.graph", "topology.rows=4", "topology.cols=4")


def measure_time_ps(graph, *settings):
    return run_workload(graph, *settings)["time_ps"]


def assert_near_bound(graph, *settings, tolerance=0.03):
    assert 0 <= run_workload(graph, *settings)["above_bound_fraction"] < tolerance


def get_ranking(results):
    return {row["algorithm"]: row for row in results["collective"]["ranking"]}


def generate_partitions(node_count):
    """Yields every partition as a list of part numbers by node."""
    if node_count == 0:
        yield []
        return
    for rest in generate_partitions(node_count - 1):
        for part in range(max(rest, default=-1) + 2):
            yield rest + [part]


def compute_cut_bound_ps(links, node_count, input_sizes):
    """The maximum, over node sets with a rank, of (input bytes outside) / (capacity into it)."""
    bound_ps = 0.0
    for inside in itertools.product([False, True], repeat=node_count):
        capacity = sum(rate for (a, b), rate in links.items() if inside[b] and not inside[a])
        if capacity and any(inside[:len(input_sizes)]):
            outside_bytes = sum(size for size, is_inside in zip(input_sizes, inside)
                                if not is_inside)
            bound_ps = max(bound_ps, 1000 * outside_bytes / capacity)
    return bound_ps


@pytest.mark.parametrize("kind, side, allgather, allreduce, alltoall", [
    ("mesh", 4, 15 / 32, 5 / 8, 1),
    ("supermesh-alter", 4, 15 / 64, 15 / 32, 1),
    ("supermesh-bi", 4, 15 / 64, 5 / 12, 2 / 3),
    ("mesh", 8, 63 / 128, 9 / 16, 2),
    ("supermesh-alter", 8, 63 / 256, 63 / 128, 2),
    ("supermesh-bi", 8, 63 / 256, 9 / 20, 8 / 5),
])
def test_bounds_match_known_optima(kind, side, allgather, allreduce, alltoall):
    for op, fraction in zip(OPS, [allreduce, allgather, allgather, alltoall]):
        workload = run_workload("ablation.graph", *make_grid_settings(kind, side), *IDEAL_LINKS,
                                f"workload.op={op}", "collective={type: direct}",
                                "workload.size=512MiB")
        assert workload["bound_ps"] == pytest.approx(fraction * LARGE_BYTES / 12.8 * 1000, abs=1)


@pytest.mark.parametrize("seed", range(12))
def test_cut_bounds_match_enumeration(tmp_path, seed):
    rank_count = 8 - seed % 3
    links = generate_random_links(seed, 8, two_way=False)
    reversed_links = {(b, a): rate for (a, b), rate in links.items()}
    graph = write_edge_list_graph(tmp_path, links, rank_count)
    shards = [4 * (1001 // rank_count + (rank < 1001 % rank_count)) for rank in range(rank_count)]
    root_only = [4004 * (rank == 2) for rank in range(rank_count)]
    for op, arcs, input_sizes in [("allgather", links, shards),
                                  ("reducescatter", reversed_links, shards),
                                  ("broadcast", links, root_only),
                                  ("reduce", reversed_links, root_only)]:
        workload = run_workload(graph, f"workload.op={op}", "workload.size=4004B",
                                *(["workload.root=2"] if input_sizes is root_only else []))
        assert workload["bound_ps"] == pytest.approx(compute_cut_bound_ps(arcs, 8, input_sizes),
                                                     abs=1)
        assert workload["time_ps"] >= workload["bound_ps"]


@pytest.mark.parametrize("seed", range(20))
def test_allreduce_bound_matches_enumeration(tmp_path, seed):
    links = generate_random_links(seed, 7, two_way=True)
    expected = max(
        2000 * max(part) * 4096 / sum(rate for (a, b), rate in links.items() if part[a] != part[b])
        for part in generate_partitions(7) if max(part) > 0)
    workload = run_workload(write_edge_list_graph(tmp_path, links, 7, "direct"),
                            "workload.size=4KiB")
    assert workload["bound_ps"] == pytest.approx(expected, abs=1)


def test_alltoall_bound_can_exceed_every_cut(tmp_path):
    """K(2,3): 28 hops on 12 links is 7/3 shards on each; no cut needs more than 2."""
    links = {pair: 1 for a in (0, 1) for b in (2, 3, 4) for pair in ((a, b), (b, a))}
    workload = run_workload(write_edge_list_graph(tmp_path, links, 5), "workload.op=alltoall",
                            "workload.size=60MB")
    assert workload["bound_ps"] == pytest.approx(7 / 3 * 12e9, abs=1)
    assert workload["above_bound_fraction"] < 0.03


@pytest.mark.parametrize("settings, expected_ps, cause", [
    (["workload.op=allgather"], 15 / 32 * 327680e3 * 17 / 16, "the 2 links into rank 0"),
    (["topology={type: switch, ranks: 8}"], 14 / 8 * 327680e3 * 17 / 16, "between the 8 ranks"),
    (["network.injection=1.28GB/s"], 30 / 16 * 3276800e3 * 17 / 16, "the injection cap"),
    # Each link also takes 20 ns for a flit, and so does the packet's second flit.
    (["link.latency=1ms"], 6e9 + 7 * 20e3, "the latency from rank 0 to rank 15"),
    (["link.latency=1ms", "workload.op=reduce", "workload.root=5"], 4e9 + 5 * 20e3,
     "rank 15 to rank 5"),
    (["workload.size=0B"], 0, "no data"),
    (["workload.size=4B", "workload.op=alltoall"], 0, "some ranks get no element"),
])
def test_bound_and_cause_match_closed_form(settings, expected_ps, cause):
    mesh = [] if "topology" in settings[0] else MESH_16[1:]
    workload = run_workload("ablation.graph", *mesh, OPTIMAL, *settings)
    assert workload["bound_ps"] == pytest.approx(expected_ps, abs=1)
    assert cause in workload["bound_cause"]


@pytest.mark.parametrize("settings", [
    ["topology={type: mesh, rows: 3, cols: 3}", "network.payload=100B", "network.header=8B",
     "network.flit=16B"],
    ["topology={type: ring, ranks: 5, one_way: true}", "network={type: packet}",
     "link.latency=0ns"],
    ["topology={type: cluster, nodes: 2, gpus: 3}", "network.injection=9GB/s"],
    ["topology.type=supermesh-bi", "workload.group=[9, 2, 14]", "link.latency=1us"],
])
@pytest.mark.parametrize("op", OPS)
def test_no_algorithm_beats_the_bound(settings, op):
    for size in ("4B", "12B", "4004B"):
        results = run_graph("ablation.graph", *settings, f"workload.op={op}",
                            f"workload.size={size}")["results"]
        times = [row["time_ps"] for row in results["collective"]["ranking"] if "time_ps" in row]
        assert len(times) > 1
        assert results["workload"]["bound_ps"] <= min(times) == results["workload"]["time_ps"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("op", OPS)
def test_optimal_is_near_bound_on_random_two_way_fabrics(tmp_path, seed, op):
    graph = write_edge_list_graph(tmp_path, generate_random_links(seed, 9, two_way=True), 9)
    assert_near_bound(graph, f"workload.op={op}", "workload.size=512MiB")


@pytest.mark.parametrize("seed", range(4))
def test_optimal_allgather_is_near_bound_through_switches(tmp_path, seed):
    graph = write_edge_list_graph(tmp_path, generate_random_links(seed, 12, two_way=True), 8)
    assert_near_bound(graph, "workload.op=allgather", "workload.size=512MiB")


@pytest.mark.parametrize("op", OPS[:4])
def test_optimal_is_near_bound_with_failed_links(op):
    assert_near_bound(*MESH_16, *IDEAL_LINKS, "faults={type: faults, dead_links: [5-6, 0-1]}",
                      f"workload.op={op}", "workload.size=512MiB")


def test_optimal_splits_uneven_alltoall_over_paths():
    """One pair on a ring of four has two disjoint paths."""
    rows = "[[0B, 0B, 128MB, 0B]" + ", [0B, 0B, 0B, 0B]" * 3 + "]"
    workload = run_workload("ablation.graph", *IDEAL_LINKS, "topology={type: ring, ranks: 4}",
                            f"workload={{type: collective, op: alltoall, sizes: {rows}}}")
    assert workload["bound_ps"] == 5e9
    assert workload["above_bound_fraction"] < 0.03


@pytest.mark.parametrize("kind, side, paper_algorithm, min_speedup", [
    ("supermesh-bi", 4, "supermesh", 1.20),
    ("supermesh-bi", 8, "supermesh", 1.11),
    ("mesh", 8, "tto", 1.18),
])
def test_optimal_beats_published_algorithm(kind, side, paper_algorithm, min_speedup):
    settings = ("supermesh64.graph", *make_grid_settings(kind, side), "workload.size=512MiB")
    synthesized = run_workload(*settings, "collective.type=optimal")
    published_ps = measure_time_ps(*settings, f"collective.type={paper_algorithm}")
    assert published_ps >= min_speedup * synthesized["time_ps"]
    assert synthesized["ranks"] == side * side


@pytest.mark.parametrize("kind", ["mesh", "supermesh-alter", "supermesh-bi"])
@pytest.mark.parametrize("side", [3, 4])
def test_optimal_alltoall_is_near_bound_on_supermesh_machine(kind, side):
    assert_near_bound("supermesh64.graph", *make_grid_settings(kind, side), OPTIMAL,
                      "workload.op=alltoall")


def test_optimal_rejects_too_large_group():
    assert "too large" in get_rejection("ablation.graph", OPTIMAL, *make_grid_settings("mesh", 100),
                                        "workload.op=allgather")


def test_auto_beats_published_allgather():
    settings = ("supermesh64.graph", "workload.op=allgather", "workload.size=1MiB")
    assert measure_time_ps(*settings) >= 6.5 * measure_time_ps(*settings, "collective.type=auto")


def test_auto_ranking_matches_standalone_runs():
    results = run_graph(*MESH_16, "workload.size=256KiB")["results"]
    rows = get_ranking(results)
    assert rows.pop("tto")["note"] == "leaves a rank out"
    assert {"ring", "tacos", "optimal"} <= rows.keys()
    for name, row in rows.items():
        single_run = (*MESH_16, "workload.size=256KiB", f"collective.type={name}")
        tuned = [f"collective.chunks={row['chunks']}"] if "chunks" in row else []
        assert measure_time_ps(*single_run, *tuned) == row["time_ps"]
        assert measure_time_ps(*single_run) >= row["time_ps"] >= results["workload"]["time_ps"]


@pytest.mark.parametrize("kind", ["mesh", "ring", "switch", "hypercube", "double-butterfly"])
def test_changing_topology_type_keeps_rank_count(kind):
    workload = run_workload("ablation.graph", f"topology.type={kind}", "workload.size=4KiB")
    assert workload["ranks"] == 64


def test_empty_vector_is_not_padded():
    assert run_graph("supermesh64.graph", "workload.size=0B")["time_ps"] == 0


def test_auto_trials_have_no_side_effects(tmp_path):
    """Trials must not write the trace, and a link failure fails the run, not the selection."""
    trace = tmp_path / "trace.json"
    tracing = f"trace={{type: observer/trace, path: {trace}}}"
    assert run_desim("check", *make_graph_arguments("ablation.graph", tracing)).returncode == 0
    assert not trace.exists()
    link_failure = "faults={type: faults, failing_links: [0-1, 0-4], fail_at: 1us}"
    assert "link" in get_rejection(*MESH_16, link_failure, status=1)


def test_auto_times_concurrent_groups_together():
    settings = "workload.group_size=4", "workload.op=allgather"
    results = run_graph(*MESH_16, *settings)["results"]
    assert results["collective"]["ranking"][0]["time_ps"] == results["workload"]["time_ps"]
    for name in "ring", "direct", "multitree":
        baseline = run_workload(*MESH_16, *settings, f"collective.type={name}")
        assert baseline["time_ps"] >= results["workload"]["time_ps"]


@pytest.mark.parametrize("stride", [1, 2])
def test_optimal_forwards_through_other_groups_only_if_disconnected(stride):
    """Pairs on a ring of four: adjacent pairs use their own link, opposite ones share all."""
    workload = run_workload("ablation.graph", *IDEAL_LINKS, "topology={type: ring, ranks: 4}",
                            "workload.op=allgather", "workload.size=256MB", "workload.group_size=2",
                            f"workload.group_stride={stride}")
    assert workload["time_ps"] == pytest.approx(1e10, rel=0.01)


@pytest.mark.parametrize("algorithm", ["optimal", "auto"])
def test_repeated_collective_is_split_into_few_messages(algorithm):
    settings = "training.graph", "workload.ranks=all", "workload.num_layers=2"
    result = run_graph(*settings, f"collective.type={algorithm}")
    assert result["time_ps"] < 1.01 * run_graph(*settings)["time_ps"]
    assert result["events"] < 10_000_000


def test_auto_screens_flit_candidates_on_packet_network():
    settings = *MESH_16, "network.type=flit", "workload.size=64KiB"
    results = run_graph(*settings)["results"]
    rows = get_ranking(results)
    assert "on the packet network" in rows["tree"]["note"]
    time_ps = results["workload"]["time_ps"]
    assert rows[results["collective"]["chosen"]]["time_ps"] == time_ps
    for name in rows.keys() - {"tto"}:
        assert measure_time_ps(*settings, f"collective.type={name}") >= time_ps


def test_auto_prunes_candidate_by_traffic_bound():
    """Half of 400 ranks send the other half 2 x 200 x 200 shards, over 20 links."""
    results = run_graph("collective.graph", *make_grid_settings("mesh", 20), "collective.type=auto",
                        "workload.op=allreduce", "workload.size=1600B", "link.latency=0ns",
                        "link.bandwidth=1GB/s")["results"]
    assert get_ranking(results)["direct"]["note"] == "its traffic needs at least 16 us"


def test_optimal_allreduce_is_near_bound_on_cluster():
    assert_near_bound("collective.graph", "topology={type: cluster, nodes: 12, gpus: 8}",
                      "collective={type: optimal, runs: 16}", "workload.size=256MB", tolerance=0.08)


def test_auto_saves_headers_by_fewer_chunks():
    settings = "supermesh64.graph", "topology={type: torus, rows: 2, cols: 5}", "workload.size=536B"
    single_chunk_ps = measure_time_ps(*settings, "collective={type: tacos, chunks: 1}")
    assert measure_time_ps(*settings, "collective={type: auto}") <= single_chunk_ps


def test_auto_supports_task_workload():
    result = run_graph("tasks.graph", "collective={type: auto}")
    assert result["results"]["collective"]["ranking"][0]["time_ps"] > 0
    assert result["time_ps"] <= run_graph("tasks.graph")["time_ps"]


def rank_user_algorithm(directory, monkeypatch, *flags):
    """Returns the rows of tests/plugins/tunable_chain.c in the rankings on 6 and 7 ranks."""
    build_plugin("tunable_chain", directory / "chain.so", *flags)
    monkeypatch.setenv("DESIM_PLUGIN_PATH", str(directory))
    return [
        get_ranking(run_graph("collective.graph", "collective={type: auto}", "workload.size=8MB",
                              f"topology={{type: ring, ranks: {rank_count}, one_way: true}}",
                              "workload.op=broadcast")["results"])["chain"]
        for rank_count in (6, 7)]


@pytest.mark.parametrize("flags, parameter", [([], "chunks"), (["-DDECLARES_TRAITS"], "slices")])
def test_auto_tunes_one_parameter_of_user_algorithm(tmp_path, monkeypatch, flags, parameter):
    small, large = rank_user_algorithm(tmp_path, monkeypatch, *flags)
    assert small[parameter] == 8 and "chunk_bytes" not in small
    assert large.get("note") == ("not tried on so many ranks" if flags else None)


def test_auto_lists_user_algorithm_that_records_an_error(tmp_path, monkeypatch):
    for row in rank_user_algorithm(tmp_path, monkeypatch, "-DRECORDS_ERROR"):
        assert row["note"].startswith("failed: ") and "injected error" in row["note"]


@pytest.mark.parametrize("topology", ["switch, ranks: 12", FAT_TREE, "cluster, nodes: 4, gpus: 4"])
@pytest.mark.parametrize("op", ["allreduce", "allgather"])
def test_optimal_matches_direct_for_small_messages(topology, op):
    settings = f"topology={{type: {topology}}}", f"workload.op={op}", "workload.size=4KiB"
    direct_ps = measure_time_ps("collective.graph", *settings, "collective.type=direct")
    assert measure_time_ps("collective.graph", *settings, OPTIMAL) < 1.02 * direct_ps


@pytest.mark.parametrize("op", ["allreduce", "allgather", "alltoall"])
def test_optimal_unpins_switched_paths_under_in_flight(op):
    assert_near_bound("collective.graph", f"topology={{type: {FAT_TREE}}}", OPTIMAL,
                      "runtime.in_flight=1", "link.latency=100ns", f"workload.op={op}",
                      "workload.size=64MiB")


def test_training_communication_is_timed_without_faults():
    settings = "workload.num_layers=2", "workload.ranks=all"
    healthy = run_workload("training.graph", *settings)
    slowed = run_workload("training.graph", *settings,
                          "faults={type: faults, slow_links: [0-1], slowdown: 10}")
    assert slowed["traffic"] == healthy["traffic"]
    assert slowed["step_time_ms"] > healthy["step_time_ms"]


def run_flit_allgather(topology, algorithm, *settings):
    return run_workload("collective.graph", f"topology={{type: {topology}}}", "network.type=flit",
                        f"collective.type={algorithm}", "link.latency=10ns",
                        "workload.op=allgather", "workload.size=100kB", *settings)


@pytest.mark.parametrize("topology", ["kite", "dragonfly, groups: 3"])
def test_optimal_unpins_paths_that_could_deadlock(topology):
    workload = run_flit_allgather(topology, "optimal", "router={type: vc, vcs: 2, buffer: 2}")
    assert workload["verified"] and "left to the routing" in workload["remark"]


def test_optimal_accounts_for_router_time_per_message():
    optimal, direct = (run_flit_allgather("kite", name) for name in ("optimal", "direct"))
    assert optimal["time_ps"] < direct["time_ps"]
