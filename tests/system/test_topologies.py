"""Topologies and links, against closed forms."""

import pytest
from fabric_fixtures import (PAIR_BYTES, check_network, write_fabric_graph, count_hops, list_links,
                             make_send_workload)
from harness import US, get_rejection, run_graph

LINK_BPS = 50e9

# With the default of 64 ranks: link count, maximum degree, diameter and bisection width.
EXPECTED_METRICS = {
    "mesh": (224, 4, 14, 8), "torus": (256, 4, 8, 16), "folded-torus": (256, 4, 8, 16),
    "supermesh-bi": (280, 5, 14, 10), "ring": (128, 2, 32, 2), "switch": (128, 64, 2, 32),
    "fully-connected": (4032, 63, 1, 1024), "hypercube": (384, 6, 6, 32),
    "fat-tree": (384, 8, 6, 32), "cmesh": (176, 8, 8, 4), "flattened-butterfly": (224, 10, 4, 16),
    "dims": (256, 8, 4, 32), "dragonfly": (280, 7, 5, 16), "cluster": (272, 9, 4, 32),
}


@pytest.mark.parametrize("name", EXPECTED_METRICS)
def test_check_reports_closed_form_metrics(tmp_path, name):
    report = check_network(write_fabric_graph(tmp_path, {"type": name}))
    assert report["ranks"] == 64
    assert (report["links"], report["max_degree"], report["diameter"],
            report["bisection_Bps"] / LINK_BPS) == EXPECTED_METRICS[name]


@pytest.mark.parametrize("topology", [
    {"type": "mesh", "sides": "3x1x2x4"}, {"type": "torus", "sides": "2x5x4"},
    {"type": "torus", "rows": 2, "cols": 3, "lanes": "fused"},
    {"type": "folded-torus", "rows": 5, "cols": 6}, {"type": "folded-torus", "rows": 2, "cols": 3},
    {"type": "supermesh-uni", "rows": 3, "cols": 5}, {"type": "ring", "ranks": 5, "one_way": True},
    {"type": "cmesh", "rows": 3, "cols": 6, "concentration": 2}, {"type": "kite", "rows": 6},
    {"type": "kite-medium"}, {"type": "double-butterfly"}, {"type": "hypercube", "ranks": 16},
    {"type": "flattened-butterfly", "sides": "3x2x2", "concentration": 3},
    {"type": "fat-tree", "arity": 3, "levels": 3}, {"type": "fat-tree", "arity": 5, "levels": 1},
    {"type": "cluster", "nodes": 5, "gpus": 3, "rail_size": 2, "spines": 2},
    {"type": "dims", "levels": [{"shape": "switch", "size": 2}, {"shape": "ring", "size": 4},
                                {"shape": "switch", "size": 1}, {"shape": "switch", "size": 3},
                                {"shape": "fully-connected", "size": 2}]},
], ids=str)
def test_default_routes_are_shortest(tmp_path, topology):
    graph = write_fabric_graph(tmp_path, topology)
    report = check_network(graph)
    network = run_graph(graph, f"workload.size={report['ranks'] * 4}B")["results"]["network"]
    assert network["link_bytes"] / network["payload_bytes"] == pytest.approx(
        report["mean_distance"])


@pytest.mark.parametrize("name, time_us, hops", [
    ("fully-connected", 20, 56), ("switch", 140, 112), ("ring", 160, 128)])
def test_alltoall_link_load_matches_closed_form(tmp_path, name, time_us, hops):
    graph = write_fabric_graph(tmp_path, {"type": name, "ranks": 8})
    result = run_graph(graph)
    network = result["results"]["network"]
    busy_ps = network["busiest_link_use_fraction"] * result["time_ps"]
    assert busy_ps == pytest.approx(time_us * US)
    assert network["busiest_link_use_fraction"] <= 1
    assert network["link_bytes"] == hops * PAIR_BYTES
    assert run_graph(graph, "link.bandwidth=25GB/s")["time_ps"] == 2 * result["time_ps"]
    assert run_graph(graph, "network.type=flow")["time_ps"] == pytest.approx(time_us * US)
    assert "bandwidth" in get_rejection(graph, "link.bandwith=25GB/s")


@pytest.mark.parametrize("topology", [
    {"type": "torus", "rows": 4, "cols": 4}, {"type": "hypercube", "ranks": 16},
    {"type": "torus", "rows": 2, "cols": 2}], ids=str)
def test_equal_cost_paths_and_parallel_links_are_loaded_evenly(tmp_path, topology):
    network = run_graph(write_fabric_graph(tmp_path, topology))["results"]["network"]
    assert network["mean_link_use_fraction"] == pytest.approx(network["busiest_link_use_fraction"])


def test_fat_tree_carries_shift_traffic_at_full_rate(tmp_path):
    tasks = [task for rank in range(64) for task in (
        {"op": "send", "ranks": rank, "peer": (rank + 21) % 64, "size": "1MB"},
        {"op": "receive", "ranks": rank, "peer": (rank - 21) % 64})]
    graph = write_fabric_graph(tmp_path, {"type": "fat-tree"},
                               workload={"type": "tasks", "tasks": tasks})
    assert run_graph(graph)["time_ps"] == 20 * US


def test_fused_lanes_preserve_total_bandwidth(tmp_path):
    graph = write_fabric_graph(tmp_path, {"type": "supermesh-alter", "rows": 4, "cols": 6})
    parallel, fused = check_network(graph), check_network(graph, "topology.lanes=fused")
    assert (parallel["links"], fused["links"]) == (76 + 20, 76)
    assert parallel["total_bandwidth_Bps"] == fused["total_bandwidth_Bps"]


def test_total_bandwidth_scales_every_link(tmp_path):
    for name, links in (("mesh", 224), ("hypercube", 384)):
        report = check_network(write_fabric_graph(tmp_path, {"type": name}),
                               "network.total_bandwidth=1TB/s")
        assert report["link_list"][0]["bandwidth_Bps"] == pytest.approx(1e12 / links)


def test_small_bisections_are_exact(tmp_path):
    report = check_network(write_fabric_graph(tmp_path, {"type": "mesh", "rows": 3, "cols": 3}))
    assert (report["bisection_Bps"], report["bisection_method"]) == (4 * LINK_BPS, "exact")


def test_cluster_stages_only_traffic_between_servers(tmp_path):
    cluster = {"type": "cluster", "scale_up_bandwidth": "500GB/s", "nic_latency": "1us"}
    routes = {
        "direct": {}, "staged": {"pcie_bandwidth": "25GB/s", "pcie_latency": "500ns"}}

    def simulate_send_us(dst, route):
        graph = write_fabric_graph(tmp_path, {**cluster, "route": route, **routes[route]},
                                   workload=make_send_workload(0, dst))
        return float(run_graph(graph)["time_ps"] / US)

    assert simulate_send_us(1, "direct") == simulate_send_us(1, "staged") == 2
    assert (simulate_send_us(8, "direct"), simulate_send_us(9, "direct")) == (22, 24)
    assert simulate_send_us(8, "staged") == 40 + 2 + 2


def test_dragonfly_route_is_local_global_local(tmp_path):
    for groups in (2, 4, 9):
        graph = write_fabric_graph(tmp_path, {"type": "dragonfly", "groups": groups})
        network = run_graph(graph, f"workload.size={groups * 32}B")["results"]["network"]
        assert check_network(graph)["mean_distance"] * 0.999 < (
            network["link_bytes"] / network["payload_bytes"]) < 5
    assert count_hops(tmp_path, {"type": "dragonfly"}, 0, 1) == 2


def test_each_level_has_its_own_links(tmp_path):
    levels = [{"shape": "fully-connected", "size": 4, "bandwidth": "300GB/s", "latency": "1us"},
              {"shape": "ring", "size": 3}, {"shape": "switch", "size": 2}]
    links = list_links(tmp_path, {"type": "dims", "levels": levels},
                       outer_link={"type": "link/wire", "class": "level2", "bandwidth": "5GB/s"})
    assert {(link["class"], link["bandwidth_Bps"], link["latency_ps"]) for link in links} == {
        ("level0", 100e9, US), ("level1", 50e9, 0), ("level2", 5e9, 0)}


def test_die_to_die_link_matches_closed_form(tmp_path):
    graph = write_fabric_graph(tmp_path, {"type": "mesh", "rows": 1, "cols": 2, "pitch": "10mm"},
                               link={"type": "die-to-die"},
                               workload=make_send_workload(0, 1, "64KB"))
    assert run_graph(graph)["time_ps"] == US + 2000 + 67
    flit_error_probability = 1 - (1 - 1e-4) ** 2048
    efficiency = (1 - flit_error_probability) / (1 + 2 * 2067 / 4000 * flit_error_probability)
    assert run_graph(graph, "link.bit_error_rate=1e-4")["time_ps"] == pytest.approx(
        US / efficiency + 2067, abs=2)
    assert "reaches 2 mm" in get_rejection(graph, "link.preset=ucie-advanced")


@pytest.mark.parametrize("topology, cause", [
    ({"type": "mesh", "rows": 100000, "cols": 100000}, "1048576 ranks"),
    ({"type": "fat-tree", "arity": 1000, "levels": 20}, "1048576 ranks"),
    ({"type": "flattened-butterfly", "rows": 1000, "cols": 1000}, "links exceed the limit"),
    ({"type": "hypercube", "ranks": 6}, "power of two"),
    ({"type": "cmesh", "rows": 3}, "do not tile"),
    ({"type": "kite-medium", "rows": 4}, "4x4 routers"),
    ({"type": "dragonfly", "groups": 10}, "at most 9 groups"),
], ids=str)
def test_invalid_dimensions_are_rejected(tmp_path, topology, cause):
    assert cause in get_rejection(write_fabric_graph(tmp_path, topology))


@pytest.mark.parametrize("network", ["packet", "flow"])
def test_wire_size_overflow_is_rejected(tmp_path, network):
    graph = write_fabric_graph(
        tmp_path, {"type": "ring"}, workload=make_send_workload(0, 1, "16GiB"),
        network={"type": network, "payload": "1B", "header": f"{2**30 - 1}B"})
    assert "more than 2^62 bytes" in get_rejection(graph)


def test_unknown_link_class_is_rejected(tmp_path):
    graph = write_fabric_graph(tmp_path, {"type": "dragonfly"},
                               outer_link={"type": "link/wire", "class": "globl"})
    assert "global" in get_rejection(graph)


def write_topology_file(directory, name, text):
    (directory / name).write_text(text)
    return {"type": "file", "path": name}


@pytest.mark.parametrize("text", [
    "src,dst,bandwidth,latency\n0,1,10GB/s,1us\n1,2\n2,0,,5ns\n",
    "0,1,10GB/s,1us\n1,2\n2,0,,5ns",
    "My ring\n0,1,10GB/s,1us\n1,2\n2,0,,5ns",
    "# a ring, as typed\n0  1 10GB/s 1us\n1 2\n2 0 50GB/s 5ns",
    "My ring\nsrc dst latency bandwidth\n0 1 1us 10GB/s\n1 2\n2 0 5ns",
    "My ring\r\n\r\nLatency;DST;Src;Bandwidth\r\n1us;1;0;80Gb/s\r\n;2;1;\r\n5ns;0.0;2;\r\n",
    ",source,target,capacity,delay,comment\n0,0,1,10GB/s,1us,slow\n1,1,2\n2,2,0,,5ns\n",
    "# to,from,bw,delay\n1,0,10GB/s,1us\n2,1\n0,2,,5ns\n",
])
def test_edge_list_formats_give_the_same_links(tmp_path, text):
    links = list_links(tmp_path, write_topology_file(tmp_path, "ring.csv", text))
    assert [(link["src"], link["dst"], link["bandwidth_Bps"], link["latency_ps"])
            for link in links] == [(0, 1, 10e9, US), (1, 2, 50e9, 0), (2, 0, 50e9, 5000)]


def test_lane_column_numbers_parallel_links(tmp_path):
    text = "src,dst,lane,bandwidth\n0,1,1,10GB/s\n0,1,0,20GB/s\n1,0,0,30GB/s\n"
    links = list_links(tmp_path, write_topology_file(tmp_path, "pair.csv", text))
    assert {(link["src"], link["lane"]): link["bandwidth_Bps"] for link in links} == {
        (0, 1): 10e9, (0, 0): 20e9, (1, 0): 30e9}


def test_anynet_latency_applies_in_one_direction(tmp_path):
    text = "Router 0\tnode 1 router 1 3\r\n\r\nnode 0 router 1 # a comment\r\n"
    links = list_links(tmp_path, write_topology_file(tmp_path, "pair.anynet", text))
    assert [(link["src"], link["dst"], link["latency_ps"]) for link in links] == [
        (0, 3, 1000), (1, 2, 1000), (2, 1, 1000), (2, 3, 3000), (3, 0, 1000), (3, 2, 1000)]


@pytest.mark.parametrize("name, text, cause", [
    ("a.csv", "src,dst\n0,1\n1,0\n2,3\n3,2\n", "nothing joins node 0 to node 2"),
    ("a.csv", "src,dst\n1,2\n2,1\n", "node 0 has no link"),
    ("a.csv", "src,dst\n0,1\n1,1\n", "a.csv:3: a link from node 1 to itself"),
    ("a.csv", "src,dst,bandwidth\n0,1,50\n", "a.csv:2: bandwidth"),
    ("a.csv", "src,dst,bandwith\n0,1,50GB/s\n", "column 3, 'bandwith', has no effect"),
    ("a.csv", "src,dst,weight\n0,1,2\n1,0,2\n", "a.csv:1: column 3, 'weight', has no effect"),
    ("a.csv", "src,dst,delay,latency\n0,1,1us,2us\n", "column 3, 'delay', has no effect"),
    ("a.csv", "src,dst,lane\n0,1,0\n1,0,1\n", "a.csv:3: lane: expected 0, not 1"),
    ("a.csv", "tail head\n0 1\n1 0\n", "expected the header"),
    ("a.csv", "src,dst\n0,1\n", "cannot connect rank 1 to rank 0"),
    ("a.csv", "", "a.csv"),
    ("a.anynet", "router 0 node 0\nrouter 1 node 1\n", "disconnected"),
    ("a.anynet", "router 0 node 0 router 2\nrouter 2 node 1\n", "router 1 has no link"),
    ("a.anynet", "router 0 node 0 node 1 5\n", "a.anynet:1: a latency after node 1"),
    ("a.anynet", "router 0 node 0\nrouter 1 node 0\n", "a.anynet:2: node 0 is already on"),
    ("a.anynet", "router 0 node 0 router\n", "expected an id"),
])
def test_invalid_files_are_rejected(tmp_path, name, text, cause):
    assert cause in get_rejection(
        write_fabric_graph(tmp_path, write_topology_file(tmp_path, name, text)))
