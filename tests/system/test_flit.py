"""The flit network and its routers: timing, deadlock, link failures, and explicit paths.

Every run also checks that each flit arrives once and in order, and that all credits return.
"""

import json
import random

import pytest

from fabric_fixtures import make_send_workload, write_fabric_graph
from harness import (US, build_plugin, get_rejection, make_graph_arguments, run_for_json, run_graph,
                     write_graph)

ONE_WAY_RING = {"type": "ring", "ranks": 4, "one_way": True}


def write_wormhole_graph(directory, topology, pairs, **components):
    """One VC of two flits. Each (src, dst) of `pairs` sends one 16-flit packet at cycle 0."""
    operations = [("send", src, dst) for src, dst in pairs]
    operations += [("receive", dst, src) for src, dst in pairs]
    tasks = [{"op": op, "ranks": rank, "peer": peer, "size": "256B", "stream": stream}
             for stream, (op, rank, peer) in enumerate(operations)]
    return write_graph(directory, topology=topology, router={"type": "vc", "vcs": 1, "buffer": 2},
                       link={"type": "wire", "bandwidth": "16GB/s", "latency": "1ns"},
                       network={"type": "flit", "flit": "16B"},
                       workload={"type": "tasks", "tasks": tasks}, **components)


def write_mesh_graph(directory, **components):
    """A 4x4 mesh whose links carry one flit per cycle."""
    return write_fabric_graph(
        directory, {"type": "mesh", "rows": 4, "cols": 4}, router={"type": "vc"},
        link={"type": "wire", "bandwidth": "50GB/s", "latency": "10ns"},
        network={"type": "flit", "flit": "50B", "payload": "950B", "header": "50B"}, **components)


def run_with_link_profile(graph, network):
    """Returns the run's time, and the bytes on each used link by (src, dst)."""
    result = run_graph(graph, "profile={type: observer/profile}", f"network.type={network}")
    return result["time_ps"], {(link["src"], link["dst"]): link["bytes"]
                               for link in result["results"]["profile"]["links"] if link["bytes"]}


@pytest.mark.parametrize("seed", range(16))
def test_result_is_independent_of_thread_count(seed):
    choice = random.Random(seed).choice
    router = choice(["vc", "vc, speculative: true, route_cycles: 0", "vc, tail_credit: true",
                     "vc, stages: batched, switch_cycles: 3, switch_iterations: 2",
                     "output-queued"])
    arguments = make_graph_arguments(
        "synthetic.graph", "workload.warmup=200cycles", "workload.measure=600cycles",
        f"topology.type={choice(['mesh', 'torus'])}",
        f"router={{type: {router}, vcs: {choice([2, 3, 16])}, buffer: {choice([1, 5])}}}",
        f"link.bandwidth={choice([5, 16, 16, 40])}GB/s",
        f"link.latency={choice([1, 1, 3, 1500])}ns",
        f"network.ports={choice(['one', 'per-link'])}", f"workload.rate={choice([0.1, 0.9])}")
    expected = run_for_json(*arguments)
    assert expected["results"]["network"]["flit_hops"] > 0
    assert run_for_json(*arguments, "--threads", choice([2, 3])) == expected


@pytest.mark.parametrize("dst, hop_count", [(1, 1), (3, 3), (15, 6)])
@pytest.mark.parametrize("size, flit_count", [(1, 2), (950, 20), (9501, 202)])
def test_zero_load_latency_is_equal_on_all_networks(tmp_path, dst, hop_count, size, flit_count):
    graph = write_mesh_graph(tmp_path, workload=make_send_workload(0, dst, f"{size}B"))
    cycles = flit_count + 10 * hop_count + (hop_count - 1) + 3 * (hop_count + 1) + 4
    for network in ("packet", "flow", "flit"):
        assert run_graph(graph, f"network.type={network}")["time_ps"] == 1000 * cycles


@pytest.mark.parametrize("graph, op", [
    *((graph, op) for graph in ("supermesh64.graph", "supermesh64.graph topology.lanes=fused")
      for op in ("allreduce", "reducescatter", "allgather")), ("mesh64.graph", "allreduce")])
@pytest.mark.parametrize("size, pad", [(4, True), (1004, False), (300_004, False)])
def test_collective_time_agrees_with_packet_network(graph, op, size, pad):
    case = *graph.split(), f"workload.op={op}", f"workload.size={size}B", f"collective.pad={pad}"
    expected = run_graph(*case)["time_ps"]
    assert run_graph(*case, "network.type=flit")["time_ps"] == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("bandwidth", ["0.3GB/s", "1GB/s", "2.5GB/s"])
def test_narrow_ports_use_larger_flits_for_long_packets(bandwidth):
    packet, flit = (run_graph("mesh64.graph", f"network={{type: {network}}}",
                              "collective={type: ring}", f"link.bandwidth={bandwidth}",
                              "workload.size=1MiB") for network in ("packet", "flit"))
    assert flit["time_ps"] == pytest.approx(packet["time_ps"], rel=0.001)
    assert flit["results"]["network"]["flit_hops"] < 2e6


def test_ring_deadlocks_without_a_dateline(tmp_path):
    graph = write_wormhole_graph(tmp_path, ONE_WAY_RING, [(0, 2), (1, 3), (2, 0), (3, 1)],
                                 routing={"type": "dimension-order"})
    overload = "workload={type: synthetic, rate: 1, packet_flits: 16}"
    four_packet_message = get_rejection(graph, status=1)
    assert "deadlock: 4 messages" in four_packet_message and "saturated" not in four_packet_message
    for message in (four_packet_message, get_rejection(graph, overload, status=1)):
        assert "deadlock" in message
        assert all(f"{rank}->{(rank + 1) % 4} vc 0" in message for rank in range(4))
    network = run_graph(graph, "router.vcs=2")["results"]["network"]
    assert network["flit_hops"] == 4 * 16 * 3 and network["link_bytes"] == 4 * 256 * 2
    workload = run_graph(graph, overload, "router.vcs=2")["results"]["workload"]
    assert workload["verdict"] == "saturated"


def test_default_routing_avoids_the_shortest_path_deadlock_around_a_failed_node(tmp_path):
    boundary = [0, 1, 2, 5, 8, 7, 6, 3]
    graph = write_wormhole_graph(
        tmp_path, {"type": "mesh", "rows": 3, "cols": 3},
        [(rank, boundary[(index + 3) % 8]) for index, rank in enumerate(boundary)],
        faults={"type": "faults", "dead_nodes": 4})
    assert "behind 8 channels" in get_rejection(graph, "routing={type: shortest-path}", status=1)
    assert run_graph(graph)["results"]["network"]["payload_bytes"] == 8 * 256
    overload = "workload={type: synthetic, rate: 1, packet_flits: 16, measure: 1us}"
    assert run_graph(graph, overload)["results"]["workload"]["verdict"] == "saturated"


def test_failure_of_a_link_in_use_is_reported(tmp_path):
    graph = write_mesh_graph(tmp_path, workload=make_send_workload(4, 7, "95kB"),
                             faults={"type": "faults", "failing_links": "5-6", "fail_at": "1us"})
    message = get_rejection(graph, status=1)
    assert "link 5->6 failed at 1 us" in message and "rank 4 to rank 7" in message
    expected = run_graph(graph, "faults=null")["time_ps"]
    assert run_graph(graph, "faults.fail_at=3us")["time_ps"] == expected
    assert run_graph(graph, "faults.failing_links=9-10")["time_ps"] == expected


def test_flits_follow_the_path_of_an_imported_schedule(tmp_path):
    (tmp_path / "detour.json").write_text(json.dumps({
        "desim_schedule": 1, "op": "broadcast", "ranks": 16, "blocks": [{"steps": [
            {"id": "0", "input": 0, "count": 16, "rank": 0},
            {"id": "1", "send": "0", "to": 1, "via": [4, 8, 9, 5], "keep": True},
            *({"send": "1", "to": rank, "keep": True} for rank in range(2, 16))]}]}))
    graph = write_mesh_graph(
        tmp_path, collective={"type": "file", "path": "detour.json"},
        workload={"type": "collective", "op": "broadcast", "size": "1900B", "element": "1B"})
    _, link_bytes = run_with_link_profile(graph, "flit")
    _, expected = run_with_link_profile(graph, "packet")
    assert link_bytes == expected and (0, 1) not in link_bytes
    assert link_bytes[8, 9] == link_bytes[5, 1] == 2000


@pytest.mark.parametrize("algorithm", ["optimal", "auto"])
def test_flits_follow_synthesized_paths(tmp_path, algorithm):
    graph = write_mesh_graph(tmp_path, collective={"type": algorithm}, workload={
        "type": "collective", "op": "broadcast", "group": [0, 3], "size": "190kB"})
    time_ps, link_bytes = run_with_link_profile(graph, "flit")
    assert link_bytes[0, 1] == pytest.approx(link_bytes[0, 4], rel=0.1)
    assert time_ps == pytest.approx(run_graph(graph, "network.type=packet")["time_ps"], rel=0.02)
    assert 2 * US < time_ps < 2.4 * US


def test_router_built_with_another_flits_abi_is_rejected(tmp_path):
    plugin = build_plugin("stale_router", tmp_path / "stale.so")
    message = get_rejection("synthetic.graph", f"router={{type: {plugin}}}")
    assert "DS_FLITS_ABI 0" in message and "rebuild" in message
