"""Fault injection: dead, slow and failing links and nodes, and late and slow ranks."""

import pytest
from fabric_fixtures import check_network, write_fabric_graph, count_hops, make_send_workload
from harness import US, get_rejection, run_graph

MESH = {"type": "mesh", "rows": 4, "cols": 4}
ALLREDUCE = {"type": "collective", "op": "allreduce", "size": "1MB"}


def make_faults(**settings):
    return {"type": "faults", **settings}


def write_allreduce_graph(directory, **settings):
    return write_fabric_graph(directory, MESH, faults=make_faults(**settings),
                              collective={"type": "ring"}, workload=ALLREDUCE)


def test_routes_avoid_a_dead_link(tmp_path):
    assert count_hops(tmp_path, MESH, 5, 6, faults=make_faults(dead_links="5-6")) == 3
    assert count_hops(tmp_path, MESH, 6, 5, faults=make_faults(dead_links="5->6")) == 1
    graph = write_allreduce_graph(tmp_path, dead_links="5-6")
    assert {5, 6} not in [{link["src"], link["dst"]} for link in check_network(graph)["link_list"]]
    assert run_graph(graph)["results"]["workload"]["verified"]


def test_dimension_order_rejection_names_a_disconnected_pair(tmp_path):
    message = get_rejection(write_allreduce_graph(tmp_path, dead_links="5-6"),
                            "routing={type: dimension-order}")
    assert "cannot connect rank 5 to rank 6" in message


def test_isolated_rank_is_rejected_or_dropped(tmp_path):
    graph = write_allreduce_graph(tmp_path, dead_links=["0-1", "0-4"])
    assert "rank 0 is isolated" in get_rejection(graph)
    results = run_graph(graph, "faults.drop_isolated=true")["results"]
    assert (results["workload"]["ranks"], results["workload"]["verified"]) == (15, True)
    assert results["faults"]["ranks_dropped"] == "0"


def test_a_dead_switch_isolates_its_ranks(tmp_path):
    graph = write_fabric_graph(tmp_path, {"type": "fat-tree", "levels": 2},
                               faults=make_faults(dead_nodes=20))
    assert "ranks 0, 1, 2, 3 are isolated" in get_rejection(graph)
    assert run_graph(graph, "faults.dead_nodes=16")["results"]["workload"]["verified"]


def test_large_disconnected_fabric_is_rejected(tmp_path):
    """A search from each rank would take minutes."""
    graph = write_fabric_graph(tmp_path, {"type": "switch", "ranks": 200000},
                               workload=make_send_workload(0, 1),
                               faults=make_faults(dead_nodes=200000))
    assert "and 199935 more are isolated from the other 1" in get_rejection(graph)


@pytest.mark.parametrize("gpu", [0, 3, 12])
def test_a_gpu_without_its_nic_is_isolated(tmp_path, gpu):
    rail = 64 + 8 + gpu % 8
    graph = write_fabric_graph(tmp_path, {"type": "cluster"},
                               faults=make_faults(dead_links=f"{gpu}-{rail}"))
    assert f"rank {gpu} is isolated" in get_rejection(graph)


def test_dead_lane_leaves_the_parallel_link_usable(tmp_path):
    assert count_hops(tmp_path, {"type": "supermesh-bi"}, 0, 1,
                      faults=make_faults(dead_links="0-1/0"),
                      routing={"type": "dimension-order"}) == 1


@pytest.mark.parametrize("network", ["packet", "flow"])
def test_link_failure_during_a_transfer_fails_the_run(tmp_path, network):
    graph = write_fabric_graph(tmp_path, MESH, workload=make_send_workload(4, 7),
                               faults=make_faults(failing_links="5-6", fail_at="10us"),
                               network={"type": network})
    assert "link 5->6 failed at 10 us" in get_rejection(graph, status=1)
    assert run_graph(graph, "faults.fail_at=21us")["time_ps"] == 20 * US


def test_slow_link_scales_latency_and_bandwidth(tmp_path):
    graph = write_fabric_graph(tmp_path, MESH, workload=make_send_workload(5, 6),
                               faults=make_faults(slow_links="5-6,6-5", slowdown=10))
    assert run_graph(graph, "link.latency=1us")["time_ps"] == 210 * US


def test_start_delay_and_slowdown_add_up(tmp_path):
    graph = write_fabric_graph(
        tmp_path, MESH, faults=make_faults(slow_ranks=3, late_ranks=3, lateness="5ms"),
        workload={"type": "tasks", "tasks": [{"op": "compute", "time": "1ms"}]})
    assert run_graph(graph)["time_ps"] == 7000 * US


def test_random_faults_depend_on_the_seed_and_not_the_algorithm(tmp_path):
    graph = write_allreduce_graph(tmp_path, random_dead_links=2, random_dead_nodes=1,
                                  drop_isolated=True)
    selected_faults = run_graph(graph)["results"]["faults"]
    assert selected_faults["links_killed"].count("->") == 4
    assert run_graph(graph, "collective.type=tree",
                     "network.type=flow")["results"]["faults"] == selected_faults
    assert run_graph(graph, "seed=2")["results"]["faults"] != selected_faults


@pytest.mark.parametrize("settings, cause", [
    ({"dead_links": "0-5"}, "no link '0-5'"), ({"dead_links": "0-99"}, "nodes 0 to 15"),
    ({"dead_links": "east"}, "expected a link"), ({"late_ranks": 16}, "from 0 to 15"),
    ({"late_ranks": 1}, "lateness"), ({"failing_links": "0-1"}, "fail_at"),
    ({"random_dead_links": 25}, "24 edges"), ({"dead_nodes": "0-15"}, "no rank is left"),
], ids=str)
def test_invalid_faults_are_rejected(tmp_path, settings, cause):
    assert cause in get_rejection(write_allreduce_graph(tmp_path, **settings))
