"""Task graphs on the packet network: sizes, units, contention, and stall reports."""

import json

import pytest

from harness import US, get_rejection, run_graph, write_graph

MS = 1000 * US


def make_tasks_setting(entries):
    return f"workload.tasks={json.dumps(entries)}"


def run_tasks(graph, entries, *settings):
    return run_graph(graph, make_tasks_setting(entries), *settings)


def measure_time(graph, entries, *settings):
    return run_tasks(graph, entries, *settings)["time_ps"]


def measure_end_times(graph, entries, *settings):
    return run_tasks(graph, entries, *settings)["results"]["workload"]["rank_end_ps"]


def make_message_entries(src, dst, size, stream=0):
    return [{"op": "send", "ranks": src, "peer": dst, "size": size, "stream": stream},
            {"op": "receive", "ranks": dst, "peer": src, "stream": stream + 1}]


@pytest.fixture
def ring_graph(tmp_path):
    return write_graph(tmp_path, topology={"type": "ring", "ranks": 8},
                       link={"type": "wire", "bandwidth": "100GB/s", "latency": 0},
                       workload={"type": "tasks"})


@pytest.mark.parametrize("size,rate,expected_ps", [
    (f"{2**31}B", "100GB/s", 21474836480), (f"{2**32}B", "100GB/s", 42949672960),
    (f"{2**32 + 8}B", "100GB/s", 42949673040), ("1GB", "50GB/s", 20 * MS),
    ("1GB", "400Gb/s", 20 * MS), ("1GB", "50GiB/s", 18626451493), ("1GB", "50Gb/s", 160 * MS),
    ("1GiB", "50GB/s", 21474836480)])
def test_message_time_is_size_over_bandwidth(ring_graph, size, rate, expected_ps):
    entries = make_message_entries(0, 1, size)
    assert measure_time(ring_graph, entries, f"link.bandwidth={rate}") == expected_ps


def test_time_overflow_is_rejected(ring_graph):
    assert "limit" in get_rejection(ring_graph,
                                    make_tasks_setting(make_message_entries(0, 1, "1000PB")))


def test_rounding_does_not_accumulate(ring_graph):
    entries = [{**entry, "repeat": 3000} for entry in make_message_entries(0, 1, "1B")]
    assert measure_time(ring_graph, entries, "link.bandwidth=3GB/s") == US


def test_message_uses_cut_through_switching(ring_graph):
    result = run_tasks(ring_graph, make_message_entries(0, 3, "1000B"), "link.latency=7ns",
                       "network.payload=400B", "network.header=30B", "network.flit=100B")
    assert result["time_ps"] == (13 + 3 * 7 + 2) * 1000  # 5 + 5 + 3 flits, and two more hops
    assert result["results"]["network"]["link_bytes"] == 3 * 1300


def test_messages_share_a_link(ring_graph):
    entries = make_message_entries(0, 2, "1MB") + make_message_entries(1, 3, "1MB")
    assert measure_end_times(ring_graph, entries)[2:4] == [20 * US, 20 * US]
    end_times = measure_end_times(ring_graph, entries, "network.train=10KB")
    assert min(end_times[2:4]) > 19 * US and max(end_times) == 20 * US


def test_injection_is_capped_over_all_links(ring_graph):
    entries = make_message_entries(0, 1, "1MB") + make_message_entries(0, 7, "1MB", stream=2)
    assert measure_time(ring_graph, entries) == 10 * US
    assert measure_time(ring_graph, entries, "network.injection=100GB/s") == 20 * US


@pytest.mark.parametrize("ranks,size", [("0", "1MB"), ("0-7", "0")])
def test_collective_without_transfers_takes_no_time(ring_graph, ranks, size):
    compute = {"op": "compute", "time": "1ms", "ranks": ranks}
    allreduce = {"op": "allreduce", "size": size, "ranks": ranks}
    result = run_tasks(ring_graph, [compute, allreduce, compute], "link.latency=1us")
    assert result["time_ps"] == 2 * MS and result["results"]["network"]["link_bytes"] == 0


@pytest.mark.parametrize("size", ["0", "1KB"])
def test_no_rank_finishes_before_a_late_one_joins(ring_graph, size):
    entries = [{"op": "compute", "time": "5ms", "ranks": 3}, {"op": "allreduce", "size": size}]
    assert min(measure_end_times(ring_graph, entries)) >= 5 * MS


def test_late_rank_delays_only_its_dependents(ring_graph):
    end_times = measure_end_times(ring_graph, [{"op": "compute", "time": "5ms", "ranks": 3},
                                               {"op": "broadcast", "size": "1MB", "ranks": "0-3"}])
    assert end_times[0] == 10 * US and end_times[3] == 5 * MS


def test_streams_overlap_and_iterations_repeat():
    one_iteration = run_graph("tasks.graph")["results"]["workload"]
    ring_time = 6 * (320 + 1) * US
    assert one_iteration["rank_end_ps"][1] == MS + ring_time
    assert one_iteration["compute_ps"] == 2 * MS
    assert one_iteration["exposed_communication_ps"] == ring_time - MS
    three_iterations = run_graph("tasks.graph", "workload.iterations=3")["results"]["workload"]
    assert three_iterations["compute_ps"] == 6 * MS


def test_empty_rounds_do_not_overtake_the_data(ring_graph):
    entries = [{"op": "allreduce", "size": "12B"}]
    times = [measure_time(ring_graph, entries, "link.latency=1us", f"collective.chunks={chunks}")
             for chunks in (1, 16)]
    assert times == [14 * (US + 40)] * 2


def test_streams_match_their_collectives_separately(ring_graph):
    """Rank 0 starts the two collectives in the opposite order to the other ranks."""
    entries = [{"op": "compute", "ranks": 0, "time": "1ms"},
               {"op": "allreduce", "size": "1KiB"},
               {"op": "allgather", "size": "2KiB", "stream": 1}]
    assert measure_time(ring_graph, entries) == measure_time(ring_graph, entries[:2])


def test_members_may_run_a_collective_on_different_streams(ring_graph):
    allreduce = {"op": "allreduce", "group": "0-7", "size": "1KiB"}
    entries = [{**allreduce, "ranks": "0-3"}, {**allreduce, "ranks": "4-7", "stream": 1}]
    assert measure_time(ring_graph, entries) == measure_time(ring_graph, [allreduce])


@pytest.mark.parametrize("entries,expected_phrases", [
    ([{"op": "receive", "ranks": 1, "peer": 0, "tag": 7, "size": "64B"},
      {"op": "send", "ranks": 0, "peer": 1, "tag": 8, "size": "64B"}],
     ["rank 1 waits in a receive from rank 0, tag 7, 64 B",
      "rank 0 has made a send to rank 1, tag 8, 64 B"]),
    ([{"op": "allreduce", "ranks": "0-6", "group": "0-7", "size": "1KiB"}],
     ["allreduce of 1 KiB", "waits for rank 7 to join"]),
    ([{"op": "allreduce", "ranks": "0-6", "group": "0-7", "size": "1KiB"},
      {"op": "allreduce", "ranks": 7, "group": "0-7", "size": "2KiB"}],
     ["ranks disagree", "rank 7 starts allreduce of 2 KiB", "rank 0 started allreduce of 1 KiB"]),
    ([{"op": "compute", "ranks": 2, "name": name, "after": after, "stream": stream}
      for stream, (name, after) in enumerate(zip("abc", "bca"))],
     ["rank 2 is in a cycle", "('a') waits for its compute ('b')", "('c') waits for"]),
    ([{"op": "send", "ranks": 0, "peer": 1, "size": "8B"}], ["no receive matches"]),
    ([{"op": "send", "ranks": 0, "peer": 1, "size": "8B"},
      {"op": "receive", "ranks": 1, "size": "9B"}], ["sizes disagree"]),
])
def test_stall_or_mismatch_reports_its_cause(ring_graph, entries, expected_phrases):
    error_message = get_rejection(ring_graph, make_tasks_setting(entries), status=1)
    assert all(phrase in error_message for phrase in expected_phrases), error_message


def test_workload_with_more_ranks_than_the_topology_is_rejected(ring_graph):
    error_message = get_rejection(ring_graph, make_tasks_setting([{"op": "allreduce"}]),
                                  "workload.ranks=32")
    assert "needs 32 ranks, but the topology has 8" in error_message


def test_accelerator_times_compute_tasks(ring_graph):
    setting = make_tasks_setting([{"op": "compute", "flops": 1e12, "size": "20GB"}])
    result = run_graph(
        ring_graph, setting, "accelerator={type: roofline, peak: 100TFLOP/s, bandwidth: 1TB/s, "
        "efficiency: 1}")
    assert result["time_ps"] == 20 * MS
    assert result["results"]["accelerator"]["limited_by"] == "memory"
    assert "no accelerator" in get_rejection(ring_graph, setting)


def test_messages_of_one_tag_match_in_fifo_order(ring_graph):
    """Each receive names its size, so a wrong match would fail the run."""
    messages = [{"tag": tag, "size": f"{1 + 3 * tag + i}kB"} for i in range(3) for tag in range(3)]
    sends = [{"op": "send", "ranks": 0, "peer": 1, **message} for message in messages]
    receives = [{"op": "receive", "ranks": 1, "peer": 0, **message}
                for message in sorted(messages, key=lambda message: -message["tag"])]
    concurrent_receives = [{**receive, "stream": i} for i, receive in enumerate(receives)]
    assert measure_time(ring_graph, sends + concurrent_receives) == 45 * 10**4
    delay = {"op": "compute", "time": "1ms", "ranks": 1}
    assert measure_time(ring_graph, [*sends, delay, *receives]) == MS


def test_duplicate_rank_is_rejected(ring_graph):
    assert "rank 2 twice" in get_rejection(
        ring_graph, make_tasks_setting([{"op": "compute", "ranks": "0-3,2"}]))


def test_after_resolves_names_per_rank_on_thousands_of_ranks(tmp_path):
    """Each rank's `after` finds its own task of that name, without scanning the other ranks."""
    rank_count = 5000
    entries = [entry for rank in range(rank_count) for entry in (
        {"op": "compute", "ranks": rank, "time": f"{rank + 1}us", "name": "work"},
        {"op": "compute", "ranks": rank, "time": "1us", "stream": 1, "after": "work"})]
    result = run_graph(write_graph(tmp_path, topology={"type": "ring", "ranks": rank_count},
                                   workload={"type": "tasks", "tasks": entries}))
    expected = [(rank + 2) * US for rank in range(rank_count)]
    assert result["results"]["workload"]["rank_end_ps"] == expected


@pytest.mark.parametrize("nonmember", [0, 2, 5])
def test_collective_on_a_nonmember_rank_is_rejected(tmp_path, nonmember):
    """The rank is below, between or above the members."""
    entry = {"op": "allreduce", "size": "1MB", "ranks": [1, 3, nonmember], "group": [1, 3]}
    assert f"rank {nonmember}" in get_rejection(write_graph(
        tmp_path, topology={"type": "ring", "ranks": 6},
        workload={"type": "tasks", "tasks": [entry]}))
