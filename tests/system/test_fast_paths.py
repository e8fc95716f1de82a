"""Optimized code paths give the same results as reference computations."""

import json
import random

import pytest

from harness import run_for_error, run_for_json, run_graph, write_graph


def compute_hop_counts(start, links):
    hop_counts, level = {start: 0}, 0
    while reached := {dst for src, dst in links
                      if hop_counts.get(src) == level and dst not in hop_counts}:
        level += 1
        hop_counts.update(dict.fromkeys(reached, level))
    return hop_counts


@pytest.mark.parametrize("seed", range(3))
def test_bidirectional_search_finds_shortest_paths(tmp_path, seed):
    rng, node_count, rank_count = random.Random(seed), 400, 40
    links = [(node, (node + step) % node_count) for node in range(node_count)
             for step in (1, rng.randrange(1, node_count))]
    (tmp_path / "links.csv").write_text("".join(f"{src},{dst}\n" for src, dst in links))
    graph = write_graph(tmp_path, topology={"type": "file", "path": "links.csv"},
                        collective={"type": "direct"},
                        workload={"type": "collective", "op": "alltoall",
                                  "size": f"{4 * rank_count}B", "group": f"0-{rank_count - 1}",
                                  "bound": False})
    distances = [distance for src in range(rank_count)
                 for dst, distance in compute_hop_counts(src, links).items() if dst < rank_count]
    assert run_graph(graph)["results"]["network"]["link_bytes"] == 4 * sum(distances)


def write_round_trip_schedule(directory, first_keys, last_keys):
    """A broadcast on two ranks, whose last transfer depends on the first and shares its queue."""
    path = directory / "schedule.json"
    steps = [{"id": "data", "input": 0, "count": 2, "rank": 0},
             {"id": "outbound", "send": "data", "to": 1, **first_keys},
             {"id": "return", "send": "outbound", "to": 0, "phase": first_keys.get("phase", 0)},
             {"send": "return", "to": 1, "keep": True, **last_keys}]
    path.write_text(json.dumps({"desim_schedule": 1, "op": "broadcast", "ranks": 2,
                                "blocks": [{"steps": steps}]}))
    return path


def test_verify_reports_cycle_when_queue_positions_decrease(tmp_path):
    path = write_round_trip_schedule(tmp_path, {"place": 1}, {"place": 1})
    assert run_for_json("verify", path)["verified"]
    path = write_round_trip_schedule(tmp_path, {"place": 2}, {"place": 1})
    assert "cycle" in run_for_error(1, "verify", path)
    path = write_round_trip_schedule(tmp_path, {"phase": 1}, {})
    assert "later phase" in run_for_error(1, "verify", path)


def test_groups_find_their_schedules_in_any_load_order(tmp_path):
    sizes = {"0-1": [1, 2, 3, 4, 5], "2-3": [4, 1, 6, 4, 2, 3]}
    tasks = [{"op": "broadcast", "ranks": ranks, "peer": int(ranks[0]), "size": f"{size}MB"}
             for ranks, group_sizes in sizes.items() for size in group_sizes]
    graph = write_graph(tmp_path, topology={"type": "ring", "ranks": 4},
                        link={"type": "wire", "bandwidth": "1GB/s", "latency": 0},
                        workload={"type": "tasks", "tasks": tasks})
    assert run_graph(graph)["results"]["workload"]["rank_end_ps"] == [15e9, 15e9, 20e9, 20e9]
