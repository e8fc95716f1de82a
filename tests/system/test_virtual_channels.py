"""The flit network's virtual channels: their automatic number, and those of explicit paths."""

import json

import pytest

from harness import (get_rejection, make_graph_arguments, run_for_error, run_for_json, run_graph,
                     write_graph)


def write_flit_graph(directory, topology, **components):
    defaults = {"network": {"type": "flit"}, "router": {"type": "vc"},
                "link": {"type": "wire", "bandwidth": "64GB/s", "latency": "3ns"}}
    return write_graph(directory, topology=topology, **(defaults | components))


def get_check_report(graph, *settings):
    return json.dumps(run_for_json("check", *make_graph_arguments(graph, *settings)))


@pytest.mark.parametrize("topology,routing", [
    ({"type": "torus", "rows": 5, "cols": 5}, "auto"),
    ({"type": "ring", "ranks": 8, "one_way": True}, "dimension-order"),
    ({"type": "dragonfly", "groups": 3}, "auto"),
    ({"type": "kite"}, "auto"),
    ({"type": "mesh", "rows": 4, "cols": 4}, "xy-yx"),
    ({"type": "mesh", "rows": 4, "cols": 4}, "valiant"),
    ({"type": "torus", "rows": 5, "cols": 5}, "minimal-adaptive")])
@pytest.mark.parametrize("route_cycles,latency", [(1, "40ns"), (4, "1ns")])
def test_automatic_vcs_keep_a_link_busy(tmp_path, topology, routing, route_cycles, latency):
    """Packets of one flit at one flit per cycle: 2,000 more of them take 2,000 ns longer."""
    graph = write_flit_graph(
        tmp_path, topology, routing={"type": routing}, collective={"type": "direct"},
        workload={"type": "collective", "op": "send", "peer": 7, "bound": False})
    short_time_ps, long_time_ps = (
        run_graph(graph, f"workload.size={64 * packet_count}B", "network.payload=64B",
                  f"router.route_cycles={route_cycles}", f"link.latency={latency}")["time_ps"]
        for packet_count in (1000, 3000))
    assert long_time_ps - short_time_ps == pytest.approx(2000 * 1000, rel=0.02)


@pytest.mark.parametrize("bandwidth_gbps", [100, 160, 900])
def test_link_of_several_packets_per_cycle_is_kept_busy(tmp_path, bandwidth_gbps):
    graph = write_flit_graph(tmp_path, {"type": "torus", "rows": 4, "cols": 4},
                             workload={"type": "collective", "op": "send", "size": "640064B"})
    flit, packet = (run_graph(graph, f"network={{type: {network}, payload: 64B, header: 16B}}",
                              f"link.bandwidth={bandwidth_gbps}GB/s")
                    for network in ("flit", "packet"))
    assert flit["results"]["network"]["link_bytes"] == packet["results"]["network"]["link_bytes"]
    assert flit["time_ps"] == pytest.approx(packet["time_ps"], abs=8000)


def test_explicit_vc_count_is_not_raised(tmp_path):
    """Two of the four virtual channels each pass one flit in three cycles."""
    graph = write_flit_graph(tmp_path, {"type": "torus", "rows": 4, "cols": 4},
                             workload={"type": "collective", "op": "send", "size": "128000B"})
    result = run_graph(graph, "network.payload=64B", "router.vcs=4")
    assert result["results"]["network"]["vcs"] == 4
    assert result["time_ps"] == pytest.approx(3000 * 1000, rel=0.01)


@pytest.mark.parametrize("router",
                         ["vc", "vc, buffer: 2", "vc, vcs: 2, buffer: 2", "output-queued"])
@pytest.mark.parametrize("topology", ["mesh", "torus"])
def test_concurrent_groups_do_not_deadlock(tmp_path, topology, router):
    graph = write_flit_graph(
        tmp_path, {"type": topology, "rows": 3, "cols": 4}, collective={"type": "optimal"},
        workload={"type": "collective", "size": "48KiB", "group_size": 2, "group_stride": 2,
                  "also": [{"op": "allgather", "size": "24KiB"}]})
    assert run_graph(graph, f"router={{type: {router}}}")["results"]["workload"]["verified"]
    assert '"proved' in get_check_report(graph, f"router={{type: {router}}}")


@pytest.fixture
def cyclic_graph(tmp_path):
    """An all-gather on a 2x2 mesh, all of whose transfers go clockwise."""
    cycle = [0, 1, 3, 2]
    steps = []
    for position, rank in enumerate(cycle):
        steps.append({"id": f"in{rank}", "input": rank, "rank": rank, "keep": True})
        for distance in 3, 2, 1:
            *via, dst = (cycle[(position + hop) % 4] for hop in range(1, distance + 1))
            steps.append({"id": f"{rank}to{dst}", "send": f"in{rank}", "to": dst, "via": via,
                          "keep": True})
    schedule = tmp_path / "clockwise.json"
    schedule.write_text(json.dumps({"desim_schedule": 1, "op": "allgather", "ranks": 4, "parts": 1,
                                    "blocks": [{"rounds": 1, "steps": steps}]}))
    return write_flit_graph(tmp_path, {"type": "mesh", "rows": 2, "cols": 2},
                            collective={"type": "file", "path": str(schedule)},
                            workload={"type": "collective", "op": "allgather", "size": "64KiB"})


@pytest.mark.parametrize("routing", ["auto", "minimal-adaptive", "valiant"])
def test_cyclic_paths_are_followed_without_deadlock(cyclic_graph, routing):
    setting = f"routing={{type: {routing}}}"
    network = run_graph(cyclic_graph, setting)["results"]["network"]
    assert network["link_bytes"] == 4 * (1 + 2 + 3) * 16384
    assert '"proved' in get_check_report(cyclic_graph, setting)


def test_check_names_a_cycle_of_imported_paths(cyclic_graph):
    assert "deadlock" in get_rejection(cyclic_graph, "router.vcs=1", status=1)
    message = run_for_error(1, "check", *make_graph_arguments(cyclic_graph, "router.vcs=1"))
    assert "explicit paths can deadlock" in message
    assert all(f"{link} vc 0" in message for link in ("0->1", "1->3", "3->2", "2->0"))


@pytest.mark.parametrize("settings,key", [
    (["network=packet", "router={type: vc, vcs: 4}"], "router.vcs"),
    (["network=flow", "router={type: vc, switch_allocator: separable}"], "router.switch_allocator"),
    (["network=flow", "router={type: output-queued, buffer: 4}"], "router.buffer"),
    (["network=packet", "topology={type: mesh}", "routing={type: xy-yx, adaptive: true}"],
     "routing.adaptive"),
    (["routing={type: nearest-ancestor, adaptive: true}"], "routing.adaptive")])
def test_ineffective_setting_is_rejected(tmp_path, settings, key):
    graph = write_flit_graph(tmp_path, {"type": "fat-tree", "arity": 4, "levels": 1},
                             workload={"type": "collective", "size": "1KiB"})
    assert f"{key}: has no effect" in get_rejection(graph, *settings)


@pytest.mark.parametrize("topology", ["mesh", "torus"])
@pytest.mark.parametrize("payload_bytes,latency", [(64, "3ns"), (512, "40ns")])
def test_automatic_vcs_keep_a_link_busy_with_tail_credit(tmp_path, topology, payload_bytes,
                                                         latency):
    graph = write_flit_graph(
        tmp_path, {"type": topology, "rows": 4, "cols": 4},
        router={"type": "vc", "tail_credit": True},
        workload={"type": "collective", "op": "send", "peer": 7, "bound": False})
    short_time_ps, long_time_ps = (
        run_graph(graph, f"workload.size={size_bytes}B", f"network.payload={payload_bytes}B",
                  f"link.latency={latency}")["time_ps"] for size_bytes in (64_000, 192_000))
    assert long_time_ps - short_time_ps == pytest.approx(2000 * 1000, rel=0.02)
