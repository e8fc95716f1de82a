"""Stalls, start delays and misspelled overrides are reported with their cause."""

import json

import pytest

from harness import US, get_rejection, run_graph

NETWORKS = ["packet", "flow", "flit"]


@pytest.mark.parametrize("network", NETWORKS)
def test_rank_with_a_start_delay_is_named(network):
    results = run_graph("tasks.graph", f"network.type={network}",
                        "workload.tasks=[{op: allreduce, size: 1KiB}]",
                        "faults={type: faults, late_ranks: 2, lateness: 5ms}")["results"]
    assert min(results["workload"]["rank_end_ps"]) > 5000 * US
    assert results["runtime"]["late_rank"] == "rank 2 starts 5 ms late"


@pytest.mark.parametrize("setting, suggestion", [
    ("link.bandwith=25GB/s", "bandwidth"), ("lnik.bandwidth=25GB/s", "link"),
    ("topology.type=torsu", "torus"), ("workload.op=altoall", "alltoall")])
def test_misspelled_override_is_rejected_with_a_suggestion(setting, suggestion):
    assert suggestion in get_rejection("collective.graph", setting)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("tasks, expected", [
    ([{"op": "receive", "ranks": 1, "peer": 0, "tag": 7, "size": "64B"},
      {"op": "send", "ranks": 0, "peer": 1, "tag": 8, "size": "64B"}], "tag 7, 64 B"),
    ([{"op": "allreduce", "ranks": "0-2", "group": "0-3", "size": "1KiB"}], "rank 3 to join"),
    ([{"op": "compute", "ranks": 2, "name": name, "after": after, "stream": stream}
      for stream, (name, after) in enumerate(zip("abc", "bca"))], "in a cycle")])
def test_power_sampler_does_not_hide_a_stall(network, tasks, expected):
    warm_up = {"op": "allreduce", "size": "1KiB"}
    settings = f"network.type={network}", f"workload.tasks={json.dumps([warm_up, *tasks])}"
    power = "power={type: table, link_static: 1mW, interval: 1us}"
    message = get_rejection("tasks.graph", *settings, power, status=1)
    assert expected in message and message == get_rejection("tasks.graph", *settings, status=1)
