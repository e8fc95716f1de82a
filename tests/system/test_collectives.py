"""The collective workload and its algorithms, against closed forms."""

import json
import math

import pytest
from fabric_fixtures import OPS
from harness import ROOTED_OPS, US, get_rejection, run_graph

GRAPH = "collective.graph"  # links of 50 GB/s and 1 us
MB_PS = 20 * US  # the time of 1 MB on one link
NO_LATENCY = "link.latency=0ns"


def make_settings(topology, algorithm, **workload):
    return [f"topology={{type: {topology}}}", f"collective={{type: {algorithm}}}",
            "workload=" + json.dumps({"type": "collective", **workload})]


def run_collective(topology, algorithm, *settings, **workload):
    """Returns the statistics of the network and the workload, in one dictionary."""
    result = run_graph(GRAPH, *make_settings(topology, algorithm, **workload), *settings)
    results = result["results"]
    assert results["workload"]["time_ps"] == result["time_ps"]
    return {**results["network"], **results["workload"]}


def measure_time_ps(topology, algorithm, *settings, **workload):
    return run_collective(topology, algorithm, *settings, **workload)["time_ps"]


FULLY_CONNECTED = "fully-connected, ranks: 8"
# Topology, algorithm, operation, size in MB; then latencies and MB on the critical path.
TEXTBOOK_CASES = [
    ("ring, ranks: 6", "ring", "allreduce", 6, 10, 10),
    ("ring, ranks: 6", "ring", "reducescatter", 6, 5, 5),
    ("ring, ranks: 6", "ring", "allgather", 6, 5, 5),
    ("ring, ranks: 6", "ring", "broadcast", 1, 5, 5),
    ("ring, ranks: 6", "ring", "reduce", 1, 5, 5),
    ("ring, ranks: 6", "ring, both_directions: true", "allreduce", 12, 10, 10),
    ("mesh, rows: 3, cols: 4", "ring", "allreduce", 12, 22, 22),
    ("torus, rows: 4, cols: 4", "ring, rings: 2, both_directions: true", "allgather", 64, 15, 15),
    ("torus, rows: 4, cols: 4", "ring-2d", "allreduce", 32, 12, 30),
    ("torus, rows: 4, cols: 4", "hierarchical", "allreduce", 16, 12, 30),
    ("torus, rows: 3, cols: 4", "hierarchical", "allgather", 12, 5, 11),
    ("mesh, rows: 2, cols: 4", "alternate-ring-2d", "allreduce", 8, 14, 14),
    (FULLY_CONNECTED, "direct", "allreduce", 8, 2, 2),
    (FULLY_CONNECTED, "direct", "alltoall", 8, 1, 1),
    (FULLY_CONNECTED, "direct, window: 1", "alltoall", 8, 7, 7),
    (FULLY_CONNECTED, "halving-doubling", "allreduce", 8, 6, 14),
    (FULLY_CONNECTED, "halving-doubling", "reducescatter", 8, 3, 7),
    (FULLY_CONNECTED, "halving-doubling", "broadcast", 1, 3, 3),
    ("hypercube, ranks: 8", "halving-doubling", "allgather", 8, 3, 7),
    ("fully-connected, ranks: 7", "tree", "allreduce", 1, 4, 4),
    ("fully-connected, ranks: 7", "double-binary-tree", "broadcast", 2, 2, 2),
    ("ring, ranks: 4", "swing", "allreduce", 8, 4, 6),
]


@pytest.mark.parametrize("network", ["packet", "flow"])
@pytest.mark.parametrize("topology, algorithm, op, size, latency_count, megabytes", TEXTBOOK_CASES)
def test_time_matches_closed_form(network, topology, algorithm, op, size, latency_count, megabytes):
    time_ps = measure_time_ps(topology, algorithm, f"network.type={network}", op=op,
                              size=f"{size}MB")
    assert time_ps == latency_count * US + megabytes * MB_PS


@pytest.mark.parametrize("topology, algorithm, op, size, latency_count, megabytes", TEXTBOOK_CASES)
def test_flit_time_matches_closed_form(topology, algorithm, op, size, latency_count, megabytes):
    """At 1/100 of the size. The delay of a step is measured with a single message."""
    machine = "network={type: flit, flit: 50B, payload: 1000B}", "link.latency=10ns"
    step_ps = measure_time_ps("ring, ranks: 4", "ring", *machine, op="send",
                              size="10kB") - MB_PS // 100
    assert 10_000 < step_ps < 30_000
    time_ps = measure_time_ps(topology, algorithm, *machine, op=op, size=f"{10 * size}kB")
    assert time_ps == pytest.approx(latency_count * step_ps + megabytes * MB_PS // 100, rel=0.02)


def test_chunks_pipeline_a_chain():
    time_ps = measure_time_ps("ring, ranks: 6", "ring, chunks: 10", op="broadcast", size="10MB")
    assert time_ps == 5 * US + (5 + 9) * MB_PS


def test_swing_beats_halving_doubling_on_a_torus():
    times = [measure_time_ps("torus, rows: 8, cols: 8", name, "network.type=flow", size="64MB")
             for name in ("swing", "halving-doubling")]
    assert 4 * times[0] < times[1]


@pytest.mark.parametrize("network", ["packet", "flow"])
def test_sizes_above_32_bits_are_exact(network):
    settings = NO_LATENCY, "link.bandwidth=100GB/s", f"network.type={network}"
    for size in 2**31, 2**32, 2**32 + 8:
        assert measure_time_ps("ring, ranks: 2", "ring", *settings, op="send",
                               size=f"{size}B") == 10 * size
    result = run_collective("ring, ranks: 4", "ring", *settings, op="reducescatter",
                            size="12935233536B")
    assert (result["payload_bytes"], result["time_ps"]) == (4 * 9_701_425_152, 97_014_251_520)


@pytest.mark.parametrize("algorithm, pieces", [("ring", 1), ("ring, chunks: 16", 1), ("ring", 16)])
@pytest.mark.parametrize("element_count, expected", [(1001, 56_056), (3, 168)])
def test_indivisible_sizes_are_not_padded(algorithm, pieces, element_count, expected):
    result = run_collective("ring, ranks: 8", algorithm, size=f"{4 * element_count}B",
                            pieces=pieces)
    assert (result["payload_bytes"], result["padding_bytes"]) == (expected, 0)


@pytest.mark.parametrize("workload", [{"group": [3]}, {"size": "0B"}])
def test_single_rank_or_empty_vector_takes_no_time(workload):
    result = run_collective("ring, ranks: 8", "ring", **workload)
    assert (result["time_ps"], result["link_bytes"], result["bound_ps"]) == (0, 0, 0)
    assert result["algorithm_bandwidth_Bps"] == result["bus_bandwidth_Bps"] == 0


def test_ring_remark_reports_routed_steps():
    assert "not neighbours" in run_collective("mesh, rows: 3, cols: 3", "ring")["remark"]
    for topology in "mesh, rows: 4, cols: 5", "mesh, sides: 3x3x2", "folded-torus", "hypercube":
        assert "neighbours only" in run_collective(topology, "ring")["remark"]


def test_tto_serves_all_ranks_but_one():
    result = run_collective("mesh, rows: 3, cols: 3", "tto", NO_LATENCY, size="9MB")
    assert result["ranks"] == 8 and "8 of 9" in result["remark"]
    assert result["time_ps"] >= result["bound_ps"] > 0


@pytest.mark.parametrize("topology", ["supermesh-bi", "supermesh-alter", "supermesh-uni"])
def test_supermesh_keeps_rate_on_fused_lanes_and_rectangular_grids(topology):
    paper_settings = "supermesh64.graph", f"topology.type={topology}", "workload.size=16MiB"
    # Two phases of 342 rounds, each with a pipeline fill, at 1,032 ns per transfer.
    expected = (2 * 341 + 2 * 14) * 1_032_000
    for change in [], ["topology.lanes=fused"], ["topology.rows=6", "topology.cols=10"]:
        assert run_graph(*paper_settings, *change)["time_ps"] == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize("network", ["packet", "flow"])
@pytest.mark.parametrize("topology, min_megabytes, hop_count", [
    (FULLY_CONNECTED, 1, 56), ("switch, ranks: 8", 7, 112), ("ring, ranks: 8", 8, 128)])
def test_alltoall_time_depends_on_topology(network, topology, min_megabytes, hop_count):
    fast, slow = (run_collective(topology, "direct", NO_LATENCY, f"network.type={network}",
                                 f"link.bandwidth={rate}GB/s", op="alltoall", size="8MB")
                  for rate in (50, 25))
    assert min_megabytes * MB_PS <= fast["time_ps"] <= 1.3 * min_megabytes * MB_PS
    assert slow["time_ps"] == pytest.approx(2 * fast["time_ps"], abs=10)
    assert fast["link_bytes"] == hop_count * 10**6 and fast["busiest_link_use_fraction"] <= 1
    assert math.isclose(fast["bus_bandwidth_Bps"], 7e18 / fast["time_ps"])
    assert "(ranks - 1) / ranks" in fast["bus_bandwidth_formula"]


@pytest.mark.parametrize("algorithm, expected", [
    ("direct", 10), ("ring", 12), ("hierarchical, levels: direct, chunks: 2", 10)])
def test_uneven_alltoall_sends_expected_bytes(algorithm, expected):
    sizes = [["9MB", "1MB", "2MB"], ["0B", "0B", "3MB"], ["4MB", "0B", "0B"]]
    result = run_collective("fully-connected, ranks: 3", algorithm, op="alltoall", sizes=sizes)
    assert result["payload_bytes"] == expected * 10**6


def test_groups_run_concurrently():
    for stride in 1, 4:
        result = run_collective("torus, rows: 4, cols: 4", "ring", size="4MB", group_size=4,
                                group_stride=stride)
        assert (result["time_ps"], result["payload_bytes"]) == (6 * (US + MB_PS), 4 * 24 * 10**6)


def test_concurrent_operations_share_links():
    operations = {"size": "4MB", "also": [{"op": "allgather", "size": "8MB"}]}
    assert measure_time_ps("ring, ranks: 4", "ring", NO_LATENCY, **operations) == (6 + 6) * MB_PS


@pytest.mark.parametrize("count, latency_count", [(1, 24), (2, 1)])
def test_pieces_in_flight_hide_latency(count, latency_count):
    time_ps = measure_time_ps("ring, ranks: 4", "ring", size="16MB", pieces=4,
                              pieces_in_flight=count)
    assert time_ps == 24 * MB_PS + latency_count * US


def test_overlapping_groups_finish():
    result = run_collective("ring, ranks: 8", "ring", size="1KiB", group="4-7",
                            also=[{"op": "allgather", "size": "8KiB"}])
    assert result["payload_bytes"] == 6 * 1024 + 7 * 8192


@pytest.mark.parametrize("topology, algorithm, workload, expected_text", [
    ("mesh", "supermesh", {}, "doubled links"),
    ("mesh", "supermesh", {}, "tto"),
    ("ring", "tto", {}, "needs a grid"),
    ("supermesh-bi", "supermesh", {"group": "0-7"}, "all 64 ranks"),
    ("supermesh-bi, rows: 4", "supermesh", {"op": "allgather"}, "square"),
    ("mesh, rows: 3", "alternate-ring-2d", {}, "even number of rows"),
    ("mesh", "hierarchical, levels: [tto, ring]", {}, "level 1"),
    ("ring", "hierarchical, levels: [ring, ring]", {}, "2 algorithms"),
    ("ring", "ring, chunks: 400000000", {}, "65536"),
    ("ring", "ring", {"size": "7B"}, "multiple of the element size"),
    ("ring", "ring", {"group": [1, 64]}, "rank 64"),
    ("ring", "ring", {"group": [1, 1]}, "twice"),
    ("ring", "ring", {"group_size": 5}, "do not divide"),
    ("ring", "ring", {"op": "broadcast", "root": 64}, "root is 64"),
    ("ring", "ring", {"op": "send", "peer": 0}, "both 0"),
    ("ring", "ring", {"op": "alltoall", "sizes": [["1B"]]}, "64 lists"),
])
def test_invalid_collective_is_rejected(topology, algorithm, workload, expected_text):
    assert expected_text in get_rejection(GRAPH, *make_settings(topology, algorithm, **workload))


def test_rejected_level_lists_alternatives_once():
    message = get_rejection(GRAPH, *make_settings("mesh", "hierarchical, levels: tto"))
    assert message.count("algorithms that fit") == 1 and "optimal" in message


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("levels", ["[direct, ring]", "[{type: ring, rings: 3}, direct]"])
def test_hierarchical_supports_shuffled_subgroup(op, levels):
    assert run_collective(
        "cluster, nodes: 4, gpus: 4", f"hierarchical, levels: {levels}", op=op, size="4004B",
        group=[14, 1, 6, 2, 13, 4], **({"root": 2} if op in ROOTED_OPS else {}))["verified"]


def test_hierarchical_sends_less_over_slow_level():
    machine = ("dims, levels: [{shape: ring, size: 4, link_bandwidth: 500GB/s},"
               " {shape: ring, size: 4, link_bandwidth: 50GB/s}]")
    assert measure_time_ps(machine, "hierarchical", NO_LATENCY,
                           size="16MB") == 24 * MB_PS // 10 + 6 * MB_PS


def make_fault_setting(text):
    return f"faults={{type: faults, {text}}}"


def test_ring_avoids_failed_link():
    result = run_collective("mesh, rows: 4, cols: 4", "ring",
                            make_fault_setting("dead_links: [5-6]"), size="16MB")
    assert result["time_ps"] == 30 * (US + MB_PS)


def test_failed_ranks_are_excluded():
    result = run_collective("mesh, rows: 4, cols: 4", "ring", make_fault_setting("dead_nodes: [0]"),
                            size="15MB")
    assert (result["ranks"], result["payload_bytes"]) == (15, 2 * 14 * 15 * 10**6)


def test_hierarchical_chunks_pipeline_and_use_slow_link():
    healthy, slowed = (
        measure_time_ps("torus, rows: 4, cols: 4", "hierarchical, chunks: 4",
                        make_fault_setting(f"slow_links: [0-1], slowdown: {slowdown}"), size="16MB")
        for slowdown in (1, 10))
    assert 24 * MB_PS < healthy < 30 * MB_PS
    assert slowed >= 10 * 24 * MB_PS


def test_collective_waits_for_late_rank():
    result = run_graph(GRAPH, make_fault_setting("late_ranks: [5], lateness: 5ms"))
    assert result["time_ps"] > 5000 * US


@pytest.mark.parametrize("network", ["packet", "flow"])
def test_link_failure_during_run_is_reported(network):
    message = get_rejection(GRAPH, f"network.type={network}", "topology={type: ring, ranks: 4}",
                            make_fault_setting("failing_links: [1-2], fail_at: 100us"), status=1)
    assert "rank 1 to rank 2" in message


def test_empty_chunks_do_not_overtake_earlier_ones():
    assert measure_time_ps("ring, ranks: 8", "ring, chunks: 16", size="12B") == 14 * (US + 80)
