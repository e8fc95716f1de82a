"""Replays sample Chakra traces from ASTRA-sim and from PyTorch."""

import pytest

from harness import get_reference_path, run_graph, write_graph

SAMPLES = get_reference_path("schedules/samples/chakra")
MIB = 1 << 20


def replay_sample(directory, name, rank_count, *settings):
    return run_graph(
        write_graph(directory, topology={"type": "fully-connected", "ranks": rank_count},
                    link={"type": "wire", "bandwidth": "1GB/s",
                          "latency": "0ns"}, collective={"type": "direct"},
                    workload={"type": "chakra", "path": str(SAMPLES / name)}), *settings)


@pytest.mark.parametrize("name, link_bytes", [
    ("all_reduce", MIB // 2), ("all_gather", MIB), ("reduce_scatter", MIB // 4),
    ("all_to_all", MIB // 4)])
def test_single_collective_has_expected_time_and_traffic(tmp_path, name, link_bytes):
    result = replay_sample(tmp_path, name, 4)
    assert result["time_ps"] == link_bytes * 1000
    assert result["results"]["network"]["payload_bytes"] == 12 * link_bytes


def test_ring_of_sends_delivers_every_message(tmp_path):
    result = replay_sample(tmp_path, "custom_allreduce.0.et", 8)
    network = result["results"]["network"]
    assert network["messages"] == 8 * 14
    assert result["results"]["workload"]["nodes"] == 8 * 35
    assert result["time_ps"] >= network["payload_bytes"] // 8 * 1000


def test_pytorch_trace_time_is_within_its_bounds(tmp_path):
    kernels_us, collectives_us, host_us = 292_828, 36_715, 52_252  # summed from the trace
    recorded = replay_sample(tmp_path, "pytorch_chakra", 2, "workload.collectives=recorded")
    assert recorded["results"]["workload"]["nodes"] == 3664
    assert kernels_us <= recorded["time_ps"] / 1e6 <= kernels_us + collectives_us + host_us
    slow = replay_sample(tmp_path, "pytorch_chakra", 2, "link.bandwidth=100MB/s")
    assert slow["results"]["workload"]["recorded_collectives"] == 0
    assert slow["time_ps"] > slow["results"]["network"]["payload_bytes"] / 2 * 10_000 > 1e12
