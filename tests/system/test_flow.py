"""The flow network, against a reference that recomputes all rates at every event."""

import random

import pytest
from harness import build_plugin, get_rejection, run_graph, write_graph

PS_PER_BYTE = 20


def compute_max_min_rates(paths):
    """Progressive filling on links of capacity 1. `paths` maps each flow to a set of links."""
    rates = {}
    while len(rates) < len(paths):
        unfrozen_flows = [flow for flow in paths if flow not in rates]
        rate, bottleneck = min(
            ((1 - sum(rates[flow] for flow in rates if link in paths[flow]))
             / sum(link in paths[flow] for flow in unfrozen_flows), link)
            for link in set().union(*(paths[flow] for flow in unfrozen_flows)))
        rates.update({flow: rate for flow in unfrozen_flows if bottleneck in paths[flow]})
    return rates


def compute_end_times(starts, sizes, paths):
    remaining_ps = {flow: float(size * PS_PER_BYTE) for flow, size in enumerate(sizes)}
    end_times = [0.0] * len(sizes)
    now = 0.0
    while remaining_ps:
        rates = compute_max_min_rates({
            flow: paths[flow] for flow in remaining_ps if starts[flow] <= now})
        next_time = min([now + remaining_ps[flow] / rate for flow, rate in rates.items()]
                        + [start for start in starts if start > now])
        for flow, rate in rates.items():
            remaining_ps[flow] -= rate * (next_time - now)
            if remaining_ps[flow] < 1e-3:
                end_times[flow] = next_time
                del remaining_ps[flow]
        now = next_time
    return end_times


@pytest.mark.parametrize("seed", range(24))
def test_random_flows_match_progressive_filling(seed, tmp_path):
    generator = random.Random(seed)
    flow_count = 30
    rank_count = 2 * flow_count
    # Few distinct values produce ties, and many produce long chains of rate changes.
    value_count = generator.choice([3, 1000])
    starts = [
        generator.randrange(value_count) * 60_000_000 // value_count for _ in range(flow_count)]
    sizes = [(1 + generator.randrange(value_count)) * 3_000_000 // value_count
             for _ in range(flow_count)]
    max_length = generator.choice([3, 6, 20])
    lengths = [1 + 2 * generator.randrange(max_length) for _ in range(flow_count)]
    tasks = []
    for flow in range(flow_count):
        src, dst = 2 * flow, (2 * flow + lengths[flow]) % rank_count
        tasks += [{"op": "compute", "ranks": [src], "time": f"{starts[flow]}ps"},
                  {"op": "send", "ranks": [src], "peer": dst, "size": f"{sizes[flow]}B"},
                  {"op": "receive", "ranks": [dst], "peer": src}]
    result = run_graph(write_graph(
        tmp_path, topology={"type": "ring", "ranks": rank_count, "one_way": True},
        link={"type": "wire", "bandwidth": "50GB/s", "latency": "0ns"}, network={"type": "flow"},
        workload={"type": "tasks", "tasks": tasks}))
    paths = [{(2 * flow + hop) % rank_count for hop in range(length)}
             for flow, length in enumerate(lengths)]
    expected = compute_end_times(starts, sizes, paths)
    assert result["results"]["workload"]["rank_end_ps"][::2] == pytest.approx(expected, abs=100)
    assert result["time_ps"] == pytest.approx(max(expected), abs=100)


def test_simultaneous_completions_are_delivered_in_start_order(tmp_path):
    plugin = build_plugin("delivery_order", tmp_path / "delivery_order.so")
    result = run_graph(write_graph(tmp_path, topology={"type": "ring", "ranks": 100},
                                   network={"type": "flow"}, workload={"type": str(plugin)}))
    assert result["time_ps"] == 2 * 1000 * PS_PER_BYTE
    assert result["results"]["workload"]["in_order_count"] == 100


def run_on_flow_and_packet(*settings):
    """Returns the time of collective.graph on each of the two networks."""
    return [run_graph("collective.graph", f"network.type={network}", *settings)["time_ps"]
            for network in ("flow", "packet")]


def test_uncontended_message_matches_packet_network():
    flow, packet = run_on_flow_and_packet("workload.op=send", "workload.peer=10",
                                          "network.payload=4KiB", "network.header=64B",
                                          "network.flit=32B")
    assert flow == packet > 320_000_000


@pytest.mark.parametrize("rank_count", [8, 40])
def test_messages_queued_for_a_late_rank_are_sent_in_fifo_order(rank_count):
    flow, packet = run_on_flow_and_packet(f"topology={{type: switch, ranks: {rank_count}}}",
                                          "faults={type: faults, late_ranks: 3, lateness: 5ms}")
    assert flow == pytest.approx(packet, rel=0.02)


@pytest.mark.parametrize("topology, op", [
    ("dragonfly, groups: 4, routers: 2", "allgather"),
    ("fat-tree, arity: 3, levels: 2", "allreduce")])
def test_explicit_paths_each_get_a_fair_share(topology, op):
    flow, packet = run_on_flow_and_packet(f"topology={{type: {topology}}}",
                                          "collective.type=optimal", f"workload.op={op}",
                                          "workload.size=4MiB", "link.latency=0ns")
    assert flow == pytest.approx(packet, rel=0.01)


def test_injection_limit_is_shared_by_all_links_of_a_rank():
    times = run_on_flow_and_packet("topology={type: fully-connected, ranks: 5}",
                                   "collective.type=direct", "workload.op=broadcast",
                                   "workload.size=1MB", "network.injection=100GB/s")
    assert times == [41_000_000, 41_000_000]


def test_rounding_does_not_accumulate():
    times = run_on_flow_and_packet("topology={type: ring, ranks: 2}", "collective.chunks=3000",
                                   "workload.op=broadcast", "workload.size=12000B",
                                   "link.bandwidth=3GB/s")
    assert times == pytest.approx([5_000_000] * 2, abs=1)


def test_rate_that_underflows_to_zero_exceeds_the_time_limit():
    assert "2^62 ps" in get_rejection("collective.graph", "network.type=flow",
                                      "network.injection=1e-315B/s")
