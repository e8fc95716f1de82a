"""Messages that share a link, against closed forms and a processor-sharing reference."""

import json
import random
from fractions import Fraction

import pytest

from harness import US, get_rejection, run_graph, write_graph

PS_PER_BYTE = 10  # at 100 GB/s


@pytest.fixture
def line_graph(tmp_path):
    return write_graph(tmp_path, topology={"type": "mesh", "rows": 1, "cols": 8},
                       link={"type": "wire", "bandwidth": "100GB/s", "latency": 0},
                       workload={"type": "tasks"})


def format_tasks(*messages):
    """Each message is (source, destination, bytes, start in ps)."""
    tasks = []
    for stream, (src, dst, size, start_ps) in enumerate(messages):
        tasks += [{"op": "compute", "ranks": src, "time": f"{start_ps}ps", "stream": stream},
                  {"op": "send", "ranks": src, "peer": dst, "size": f"{size}B", "stream": stream},
                  {"op": "receive", "ranks": dst, "peer": src, "stream": stream}]
    return f"workload.tasks={json.dumps(tasks)}"


def run_for_end_times(graph, *settings):
    return run_graph(graph, *settings)["results"]["workload"]["rank_end_ps"]


def simulate_processor_sharing(jobs):
    """Returns the finish time of each (start, work) on one server, in exact arithmetic."""
    now = Fraction(0)
    remaining = {index: Fraction(work) for index, (_, work) in enumerate(jobs)}
    finishes = [Fraction(0)] * len(jobs)
    while remaining:
        active = [index for index in remaining if jobs[index][0] <= now]
        step = min([remaining[index] * len(active) for index in active]
                   + [start - now for start, _ in jobs if start > now])
        now += step
        for index in active:
            remaining[index] -= step / len(active)
            if remaining[index] == 0:
                del remaining[index]
                finishes[index] = now
    return finishes


@pytest.mark.parametrize("large_dst,small_dst", [(1, 2), (2, 1), (7, 3)])
@pytest.mark.parametrize("packet_format", [(), ("network.payload=500B",)])
def test_small_message_overtakes_large_one(line_graph, large_dst, small_dst, packet_format):
    messages = format_tasks((0, large_dst, 10**9, 0), (0, small_dst, 1000, 5 * US))
    end_times = run_for_end_times(line_graph, messages, *packet_format)
    assert end_times[small_dst] == 5 * US + 2 * 1000 * PS_PER_BYTE
    assert end_times[large_dst] == (10**9 + 1000) * PS_PER_BYTE


@pytest.mark.parametrize("network", ["packet", "flow"])
def test_uncontended_message_matches_the_documented_equation(line_graph, network):
    """Over three links, the second of which has half the bandwidth and twice the latency."""
    result = run_graph(line_graph, format_tasks((0, 3, 2**20, 0)), "link.latency=100ns",
                       f"network={{type: {network}, payload: 4KiB, header: 64B, flit: 32B}}",
                       "faults={type: faults, slow_links: 1-2}")
    wire_bytes = 256 * (4096 + 64)
    assert result["time_ps"] == ((wire_bytes - 32) * 2 * PS_PER_BYTE
                                 + (1 + 2 + 1) * (100_000 + 32 * PS_PER_BYTE))


def test_flit_source_interleaves_packets(line_graph):
    """Each of the small message's 10 packets waits for at most one of the large one's."""
    messages = format_tasks((0, 1, 10**6, 0), (0, 2, 10**4, US))
    end_times = run_for_end_times(line_graph, messages, "network={type: flit, payload: 1000B}")
    assert end_times[2] - US == pytest.approx(2 * 10**4 * PS_PER_BYTE, rel=0.15)
    assert end_times[1] == pytest.approx((10**6 + 10**4) * PS_PER_BYTE, rel=0.01)


def test_injection_limit_is_shared(line_graph):
    messages = format_tasks((3, 4, 10**9, 0), (3, 2, 1000, 5 * US))
    end_times = run_for_end_times(line_graph, messages, "network.injection=50GB/s")
    assert end_times[2] == 5 * US + 4 * 1000 * PS_PER_BYTE
    assert end_times[4] == 2 * (10**9 + 1000) * PS_PER_BYTE


@pytest.mark.parametrize("seed", range(8))
def test_link_is_a_processor_sharing_server(line_graph, seed):
    generator = random.Random(seed)
    messages = [(0, dst, generator.randint(1, 10**5), generator.randint(0, 2 * US))
                for dst in range(1, 8)]
    expected = simulate_processor_sharing([(start, size * PS_PER_BYTE)
                                           for _, _, size, start in messages])
    end_times = run_for_end_times(line_graph, format_tasks(*messages))
    assert end_times[1:] == pytest.approx([float(finish) for finish in expected], abs=2)


@pytest.mark.parametrize("collective_dst,message_dst", [(1, 2), (2, 1)])
def test_queued_messages_of_a_connection_get_one_share(line_graph, collective_dst, message_dst):
    """Four broadcasts of one size queue on link 0->1; a send then takes half of it."""
    tasks = [
        {"op": "broadcast", "ranks": [0, collective_dst], "size": "1MB", "stream": stream}
        for stream in range(1, 5)]
    tasks += [{"op": "compute", "ranks": 0, "time": "5us"},
              {"op": "send", "ranks": 0, "peer": message_dst, "size": "2MB"},
              {"op": "receive", "ranks": message_dst, "peer": 0}]
    end_times = run_for_end_times(line_graph, f"workload.tasks={json.dumps(tasks)}",
                                  "collective={type: direct}")
    assert (end_times[message_dst], end_times[collective_dst]) == (45 * US, 60 * US)


def test_single_packets_do_not_interleave(line_graph):
    messages = format_tasks((0, 1, 1000, 0), (0, 2, 1000, 1))
    assert run_for_end_times(line_graph, messages, "network.payload=1000B")[1:3] == [10_000, 20_000]


def test_trains_are_served_in_fifo_order(line_graph):
    messages = format_tasks((0, 1, 10**6, 0), (0, 2, 1000, 1))
    assert run_for_end_times(line_graph, messages, "network.train=1MB")[1] == 10 * US


def test_event_count_is_independent_of_size(line_graph):
    def count_events(size):
        return run_graph(line_graph, format_tasks((0, 3, size, 0), (1, 4, 2 * size, 0)))["events"]

    assert count_events(10**4) == count_events(10**12)


@pytest.mark.parametrize("chunk_count", [1, 5])
def test_one_connection_costs_no_more_events_than_fifo(chunk_count):
    settings = ["topology={type: switch, ranks: 6}",
                f"collective={{type: ring, chunks: {chunk_count}}}", "workload.size=6MB"]
    shared = run_graph("collective.graph", *settings)
    fifo = run_graph("collective.graph", *settings, "network={type: packet, train: 1GB}")
    assert (shared["events"], shared["time_ps"]) == (fifo["events"], fifo["time_ps"])


@pytest.mark.parametrize("topology", ["dragonfly, groups: 5", "torus, rows: 6, cols: 6",
                                      "cluster, nodes: 4, gpus: 4"])
def test_alltoall_agrees_with_max_min_fairness(topology):
    settings = [f"topology={{type: {topology}}}", "collective={type: direct}",
                "workload={type: collective, op: alltoall, size: 36MB, bound: false}"]
    packet, flow = (run_graph("collective.graph", *settings,
                              f"network={{type: {network}}}")["time_ps"]
                    for network in ("packet", "flow"))
    assert packet == pytest.approx(flow, rel=0.05)


def test_contention_delays_a_message_past_a_link_failure(line_graph):
    """Alone, the message to rank 3 would be past link 2->3 after 10 us."""
    faults = "faults={type: faults, failing_links: ['2->3'], fail_at: 15us}"
    assert run_graph(line_graph, format_tasks((0, 3, 10**6, 0)), faults)["time_ps"] == 10 * US
    messages = format_tasks((0, 3, 10**6, 0), (0, 1, 10**6, US))
    assert "link 2->3 failed" in get_rejection(line_graph, messages, faults, status=1)
