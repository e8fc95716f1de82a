"""Levels that `hierarchical` finds from the links of a fabric, against closed forms."""

import itertools
import random

import pytest
from fabric_fixtures import run_workload
from harness import US, run_desim, make_graph_arguments, get_rejection, run_graph, write_graph


def write_fabric(directory, edges, rank_count, seed=None, algorithm="hierarchical"):
    """A 24 MB all-reduce on two-way edges (node, node, GB/s). A seed shuffles the rank numbers."""
    node_ids = list(range(rank_count))
    if seed is not None:
        random.Random(seed).shuffle(node_ids)
    node_ids += range(rank_count, 1 + max(max(edge[:2]) for edge in edges))
    (directory / "edges.csv").write_text("".join(
        f"{node_ids[src]},{node_ids[dst]},{rate}GB/s\n"
        for a, b, rate in edges for src, dst in ((a, b), (b, a))))
    return write_graph(directory,
                       topology={"type": "file", "path": "edges.csv", "endpoints": rank_count},
                       collective={"type": algorithm},
                       workload={"type": "collective", "op": "allreduce", "size": "24MB"})


def create_switched_levels(sizes, rates):
    """A switch for each set of ranks that differ in one coordinate."""
    ranks = [coordinates[::-1] for coordinates in itertools.product(*map(range, reversed(sizes)))]
    switches = {}
    return [(rank, switches.setdefault((level, *coordinates[:level], *coordinates[level + 1:]),
                                       len(ranks) + len(switches)), rate)
            for rank, coordinates in enumerate(ranks) for level, rate in enumerate(rates)]


def compute_time_ps(sizes, rates):
    time_us, megabytes = 0.0, 24.0
    for size, rate in zip(sizes, rates):
        time_us += 2 * (size - 1) / size * megabytes / rate * 1000
        megabytes /= size
    return time_us * US


@pytest.mark.parametrize("sizes, rates, seed", [
    ([3, 4], [100, 10], None), ([3, 4], [100, 10], 1), ([4, 2, 3], [200, 50, 10], 2),
    ([4, 3], [50, 50], None)])
def test_levels_are_inferred_from_switches(tmp_path, sizes, rates, seed):
    edges = create_switched_levels(sizes, rates)
    workload = run_workload(write_fabric(tmp_path, edges, len(edges) // len(sizes), seed))
    assert workload["remark"] == f"levels of {' x '.join(map(str, sizes))} ranks"
    assert workload["time_ps"] == pytest.approx(compute_time_ps(sizes, rates))


def test_leaf_switches_form_a_level_despite_faster_uplinks(tmp_path):
    edges = ([(rank, 6 + rank // 3, 10) for rank in range(6)] + [(6, 8, 400), (7, 8, 400)])
    workload = run_workload(write_fabric(tmp_path, edges, 6, seed=3))
    assert workload["remark"] == "levels of 3 x 2 ranks"


def test_rows_of_uniform_torus_form_a_level(tmp_path):
    edges = [(rank, neighbor, 50) for rank in range(12)
             for neighbor in (rank // 4 * 4 + (rank + 1) % 4, (rank + 4) % 12)]
    workload = run_workload(write_fabric(tmp_path, edges, 12))
    assert workload["time_ps"] == pytest.approx(compute_time_ps([4, 3], [50, 50]))


def test_subgroup_runs_one_algorithm_per_level(tmp_path):
    graph = write_fabric(tmp_path, create_switched_levels([3, 4], [100, 10]), 12)
    workload = run_workload(graph, "workload.group=0-5", "collective.levels=[direct, ring]")
    assert workload["time_ps"] == pytest.approx(compute_time_ps([3, 2], [100, 10]))


def test_fabric_without_equal_groups_needs_level_sizes(tmp_path):
    edges = [(rank, 6 + (rank >= 4), 100) for rank in range(6)] + [(6, 7, 10)]
    graph = write_fabric(tmp_path, edges, 6)
    assert "level_sizes" in get_rejection(graph)
    assert run_workload(graph, "collective.level_sizes=[2]")["remark"] == "levels of 2 x 3 ranks"
    assert "must divide" in get_rejection(graph, "collective.level_sizes=[4]")


def test_uneven_subgroup_is_noted_unless_it_is_only_a_candidate():
    settings = "topology={type: cluster, nodes: 2, gpus: 2}", "workload.group=0-2"
    for algorithm, is_noted in ("hierarchical", True), ("auto", False):
        process = run_desim(*make_graph_arguments("collective.graph", *settings,
                                                  f"collective={algorithm}", "workload.size=12B"))
        assert process.returncode == 0 and ("one level of 3 ranks" in process.stderr) == is_noted


def test_each_ring_uses_a_different_rail(tmp_path):
    graph = write_fabric(tmp_path, create_switched_levels([3, 3], [100, 10]), 9, algorithm="ring")
    rail_time_ps = 2 * 8 / 9 * 24 / 10 * 1000 * US
    time_ps = run_graph(graph, "collective.rings=3")["time_ps"]
    assert time_ps == pytest.approx(rail_time_ps / 3, rel=0.05)
    assert "only 3 distinct rings" in get_rejection(graph, "collective.rings=4")
