"""The latency bound against closed forms, and as a lower bound on every network."""

import random

import pytest
from harness import run_graph, write_graph

NETWORKS = ["packet", "flow", "flit"]
NS = 1000  # in picoseconds


def run_collective(directory, topology, network, workload, *settings):
    graph = write_graph(directory, topology=topology, network=network,
                        link={"type": "wire", "bandwidth": "4GB/s", "latency": "5ns"},
                        router={"type": "output-queued", "cycles": 3},
                        workload={"type": "collective", **workload})
    return run_graph(graph, *settings)["results"]["workload"]


@pytest.mark.parametrize("network", NETWORKS)
def test_smallest_packet_attains_the_bound(tmp_path, network):
    statistics = run_collective(tmp_path, {"type": "mesh", "rows": 2, "cols": 3},
                                {"type": network, "header": "40B", "flit": "16B"},
                                {"op": "send", "peer": 5, "size": "1B"})
    # Three links with a flit each, four routers, two local channels and two more flits.
    expected_ns = 3 * (5 + 4) + 4 * 3 + 2 * 2 + 2 * 4
    assert statistics["bound_ps"] == statistics["time_ps"] == expected_ns * NS
    assert statistics["bound_cause"] == "the latency from rank 0 to rank 5"


@pytest.mark.parametrize("size_bytes", [4, 400, 40_000])
def test_send_over_the_only_path_attains_the_bound(tmp_path, size_bytes):
    statistics = run_collective(tmp_path, {"type": "switch", "ranks": 3}, {"type": "packet"},
                                {"op": "send", "size": f"{size_bytes}B"})
    assert statistics["bound_ps"] == statistics["time_ps"] == (2 * 5 + 3 + size_bytes // 4) * NS


@pytest.mark.parametrize("seed", range(12))
def test_bound_is_at_most_the_simulated_time_on_every_network(tmp_path, seed):
    rng = random.Random(seed)
    topology = rng.choice([{"type": "mesh", "rows": 2, "cols": 3}, {"type": "ring", "ranks": 5},
                           {"type": "fat-tree", "arity": 2, "levels": 2}])
    packet_format = {"header": rng.choice(["0B", "24B"]), "flit": rng.choice(["4B", "32B"]),
                     "payload": rng.choice(["16B", "256B"])}
    workload = {"op": rng.choice(["send", "broadcast", "reduce", "allgather"]),
                "group": rng.sample(range(4), rng.choice([2, 4])),
                "size": f"{rng.choice([4, 16, 600])}B"}
    settings = (f"clock={rng.choice(['1GHz', '1.5GHz'])}",
                f"collective={rng.choice(['direct', 'optimal'])}")
    for network in NETWORKS:
        statistics = run_collective(tmp_path, topology, {"type": network, **packet_format},
                                    workload, *settings)
        assert 0 < statistics["bound_ps"] <= statistics["time_ps"], network
