"""The routings, and the proof in `desim check` that they cannot deadlock."""

import random

import pytest
from fabric_fixtures import (PAIR_BYTES, check_network, write_fabric_graph, count_hops,
                             make_send_workload)
from harness import run_for_error, get_rejection, run_for_json, run_graph

MESH = {"type": "mesh", "rows": 4, "cols": 5}
TORUS = {"type": "torus", "rows": 5, "cols": 6}
ONE_WAY_RING = {"type": "ring", "ranks": 4, "one_way": True}


def write_flit_graph(directory, topology, routing, vcs, **components):
    return write_fabric_graph(directory, topology, routing={"type": routing},
                              network={"type": "flit", "flit": "16B", "payload": "256B"},
                              router={"type": "vc", "vcs": vcs, "buffer": 2},
                              **{"workload": make_send_workload(0, 1, "1KB"), **components})


def is_proved_deadlock_free(graph, *settings):
    return str(check_network(graph, *settings)["deadlock_free"]).startswith("proved")


def test_unidirectional_ring_needs_two_vcs(tmp_path):
    graph = write_flit_graph(tmp_path, ONE_WAY_RING, "dimension-order", 1)
    assert "4 channels: 0->1 vc 0, 1->2 vc 0, 2->3 vc 0, 3->0 vc 0" in run_for_error(
        1, "check", "-g", graph)
    assert is_proved_deadlock_free(graph, "router.vcs=2")
    assert "more virtual channels" in get_rejection(graph, "routing.type=auto")


def test_auto_avoids_the_cycle_around_a_dead_center_node(tmp_path):
    graph = write_flit_graph(tmp_path, {"type": "mesh", "rows": 3, "cols": 3}, "shortest-path", 1,
                             faults={"type": "faults", "dead_nodes": 4},
                             workload={"type": "collective", "op": "alltoall", "size": "32KB"})
    assert "cycle of 8 channels" in run_for_error(1, "check", "-g", graph)
    assert is_proved_deadlock_free(graph, "routing.type=auto")
    assert run_graph(graph, "routing.type=auto")["results"]["network"]["messages"] == 56


@pytest.mark.parametrize("topology, routing, vcs", [
    (MESH, "dimension-order", 1), (TORUS, "dimension-order", 2), (MESH, "xy-yx", 2),
    (MESH, "valiant", 2), (TORUS, "valiant", 4), ({"type": "dragonfly", "groups": 3}, "valiant", 4),
    (MESH, "minimal-adaptive", 2), (TORUS, "minimal-adaptive", 3),
    ({"type": "kite"}, "minimal-adaptive", 2), ({"type": "fat-tree"}, "nearest-ancestor", 1),
    ({"type": "cluster", "route": "staged"}, "auto", 1), ({"type": "dragonfly"}, "auto", 2),
    ({"type": "dragonfly"}, "auto", 1), (TORUS, "auto", 1), ({"type": "folded-torus"}, "auto", 3),
    ({"type": "dims"}, "minimal-adaptive", 2), ({"type": "dragonfly"}, "minimal-adaptive", 3),
    ({"type": "dims"}, "auto", 1), ({"type": "supermesh-uni"}, "auto", 64),
], ids=str)
def test_check_proves_deadlock_free_routings(tmp_path, topology, routing, vcs):
    assert is_proved_deadlock_free(write_flit_graph(tmp_path, topology, routing, vcs))


@pytest.mark.parametrize("topology, routing, vcs", [
    (TORUS, "dimension-order", 1), (MESH, "xy-yx", 1), (MESH, "shortest-path", 4),
    ({"type": "ring", "ranks": 8}, "lowest-latency", 2),
], ids=str)
def test_check_reports_dependency_cycles(tmp_path, topology, routing, vcs):
    assert "can deadlock" in run_for_error(1, "check", "-g",
                                           write_flit_graph(tmp_path, topology, routing, vcs))


def generate_ring_with_chords(node_count, chord_count, is_bidirectional):
    """A ring of the nodes in a random order, with random chords."""
    generator = random.Random(chord_count)
    nodes = generator.sample(range(node_count), node_count)
    links = list(zip(nodes, nodes[1:] + nodes[:1]))
    links += [generator.sample(nodes, 2) for _ in range(chord_count)]
    return links + [(b, a) for a, b in links if is_bidirectional]


def write_edge_list(directory, links):
    (directory / "links.csv").write_text("".join(f"{a},{b}\n" for a, b in links))
    return {"type": "file", "path": "links.csv"}


@pytest.mark.parametrize("seed", range(12))
def test_auto_is_deadlock_free_on_random_graphs(tmp_path, seed):
    is_bidirectional = seed % 2 == 1
    graph = write_flit_graph(
        tmp_path,
        write_edge_list(tmp_path, generate_ring_with_chords(20, 2 * seed, is_bidirectional)),
        "auto", 1 if is_bidirectional else 2)
    assert is_proved_deadlock_free(graph)
    assert is_proved_deadlock_free(graph, "router.vcs=3")
    assert is_proved_deadlock_free(graph, "router.vcs=3", "routing.type=minimal-adaptive")


@pytest.mark.parametrize("routing", ["dimension-order", "xy-yx", "minimal-adaptive",
                                     "shortest-path", "lowest-latency"])
def test_minimal_routings_match_the_mean_distance(tmp_path, routing):
    graph = write_fabric_graph(tmp_path, {"type": "mesh"}, routing={"type": routing})
    network = run_graph(graph, "workload.size=256B")["results"]["network"]
    assert network["link_bytes"] / network["payload_bytes"] == pytest.approx(16 / 3)


def test_valiant_doubles_the_distance(tmp_path):
    graph = write_fabric_graph(tmp_path, {"type": "mesh"}, routing={"type": "valiant"})
    network = run_graph(graph, "workload.size=256B")["results"]["network"]
    assert network["link_bytes"] / network["payload_bytes"] == pytest.approx(2 * 5.25, rel=0.02)


def test_lowest_latency_breaks_ties_by_node_id(tmp_path):
    (tmp_path / "square.csv").write_text(
        "0,3,,9ns\n0,2,,1ns\n0,1,10GB/s,1ns\n1,3,,1ns\n2,3,,1ns\n3,0,,1ns\n")
    topology = {"type": "file", "path": "square.csv"}
    assert count_hops(tmp_path, topology, 0, 3) == 1
    network = run_graph(tmp_path / "test.graph",
                        "routing={type: lowest-latency}")["results"]["network"]
    assert network["link_bytes"] == 2 * PAIR_BYTES
    assert network["busiest_link"].startswith("rank 0 to rank 1")


@pytest.mark.parametrize("topology, routing, vcs, cause", [
    ({"type": "fat-tree"}, "dimension-order", 2, "needs a grid"),
    (MESH, "nearest-ancestor", 2, "needs a fat tree"), (TORUS, "xy-yx", 4, "no datelines"),
    (MESH, "valiant", 1, "at least 2"), (TORUS, "minimal-adaptive", 2, "at least 3"),
], ids=str)
def test_inapplicable_routing_is_rejected_with_its_cause(tmp_path, topology, routing, vcs, cause):
    assert cause in get_rejection(write_flit_graph(tmp_path, topology, routing, vcs))


def compute_distances(src, links):
    distances = {src: 0}
    while frontier := {
            b: distances[a] + 1 for a, b in links if a in distances and b not in distances}:
        distances.update(frontier)
    return distances


@pytest.mark.parametrize("message_count", [20, 2000])
def test_searched_routes_are_shortest(tmp_path, message_count):
    """Few messages are routed by on-demand search, and many by tables."""
    links = generate_ring_with_chords(150, 120, is_bidirectional=False)
    distances = [compute_distances(src, links) for src in range(150)]
    generator = random.Random(message_count)
    pairs = {tuple(generator.sample(range(150), 2)) for _ in range(message_count)}
    tasks = [task for src, dst in pairs for task in make_send_workload(src, dst)["tasks"]]
    graph = write_fabric_graph(tmp_path, write_edge_list(tmp_path, links),
                               workload={"type": "tasks", "tasks": tasks})
    assert run_graph(graph)["results"]["network"]["link_bytes"] == PAIR_BYTES * sum(
        distances[src][dst] for src, dst in pairs)


@pytest.mark.parametrize("is_bidirectional", [False, True])
def test_search_and_tables_give_the_same_up_down_routes(tmp_path, is_bidirectional):
    """With several threads, all tables are built before the run."""
    graph = write_flit_graph(
        tmp_path, write_edge_list(tmp_path, generate_ring_with_chords(150, 120, is_bidirectional)),
        "auto", 4, collective={"type": "tree"},
        workload={"type": "collective", "op": "allreduce", "size": "256B"})
    assert run_for_json("-g", graph) == run_for_json("-g", graph, "--threads", 2)
