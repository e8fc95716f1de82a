"""Schedules of stages: `hierarchical` and the 2D rings, simulated, exported and imported."""

import json
import random

import pytest
from fabric_fixtures import OPS
from harness import (ROOTED_OPS, US, run_desim, run_for_error, get_rejection, run_for_json,
                     run_graph, write_graph)

MEGABYTE_PS = 20 * US  # the transmission time of 1 MB on one link


def write_torus_graph(directory, sides, collective, **workload):
    return write_graph(directory, topology={"type": "torus", "sides": sides}, collective=collective,
                       link={"type": "wire", "bandwidth": "50GB/s", "latency": "1us"},
                       workload={"type": "collective", **workload})


@pytest.mark.parametrize("chunks", [1, 2, 5])
def test_chunks_form_a_pipeline(tmp_path, chunks):
    graph = write_torus_graph(tmp_path, [4, 5], {"type": "hierarchical", "chunks": chunks},
                              op="reducescatter", size="20MB")
    row_chunk_ps = 3 * (US + 5 * MEGABYTE_PS // chunks)
    column_chunk_ps = 4 * (US + MEGABYTE_PS // chunks)
    assert run_graph(graph)["time_ps"] == chunks * row_chunk_ps + column_chunk_ps


@pytest.mark.parametrize("elements", [1, 59, 1009])
def test_chunk_rounding_preserves_every_element(tmp_path, elements):
    for collective in {"type": "hierarchical", "chunks": 7}, {"type": "ring-2d", "chunks": 3}:
        graph = write_torus_graph(tmp_path, [3, 5], collective, size=f"{4 * elements}B")
        assert run_graph(graph)["results"]["network"]["payload_bytes"] == 2 * 14 * 4 * elements


def test_uneven_alltoall_sends_each_pair_once_per_differing_coordinate(tmp_path):
    rng = random.Random(1)
    sizes = [[4 * rng.randrange(50) * rng.randrange(2) for _ in range(18)] for _ in range(18)]
    graph = write_torus_graph(tmp_path, [3, 2, 3],
                              {"type": "hierarchical", "levels": "direct", "chunks": 3},
                              op="alltoall", sizes=[[f"{size}B" for size in row] for row in sizes])
    result = run_graph(graph)
    assert result["results"]["network"]["payload_bytes"] == sum(
        sizes[a][b] * ((a % 3 != b % 3) + (a // 3 % 2 != b // 3 % 2) + (a // 6 != b // 6))
        for a in range(18) for b in range(18))
    assert run_desim("export", "-g", graph, "-o", tmp_path / "out.json").returncode == 0
    imported = run_graph(graph, f"collective={{type: file, path: {tmp_path}/out.json}}")
    assert imported["fingerprint"] == result["fingerprint"]


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("sides, collective", [
    ([3, 4], {"type": "ring-2d", "chunks": 3, "both_directions": True}),
    ([2, 3, 2], {"type": "hierarchical",
                 "levels": ["direct", {"type": "hierarchical", "chunks": 2}]})])
def test_stages_compose_to_the_collective(tmp_path, op, sides, collective):
    """The XML has the stages inlined as steps, so the verifier checks them end to end."""
    graph = write_torus_graph(tmp_path, sides, collective, op=op, size="40004B",
                              root=7 if op in ROOTED_OPS else 0)
    for name in "out.json", "out.xml":
        assert run_desim("export", "-g", graph, "-o", tmp_path / name).returncode == 0
        imported = run_graph(graph, f"collective={{type: file, path: {tmp_path / name}}}")
        assert imported["fingerprint"] == run_graph(graph)["fingerprint"]
    assert run_desim("export", "-g", graph, "-o", tmp_path / "plain.xml", "--plain").returncode == 0
    assert run_for_json("verify", tmp_path / "plain.xml")["op"] == op


def test_stage_preserves_its_queues_and_pinned_links(tmp_path):
    def simulate_allgather(sides, collective, size):
        graph = write_torus_graph(tmp_path, sides, collective, op="allgather", size=size)
        return run_graph(graph)["time_ps"]

    multitree = {"type": "multitree"}
    expected = sum(simulate_allgather([5, 1], multitree, size) for size in ("5MB", "25MB"))
    hierarchical = {"type": "hierarchical", "levels": multitree}
    assert simulate_allgather([5, 5], hierarchical, "25MB") == expected


@pytest.mark.parametrize("synthesizer", ["optimal", "auto"])
def test_synthesized_groups_of_a_level_do_not_contend(tmp_path, synthesizer):
    synthesized, rings = (run_graph(
        write_torus_graph(tmp_path, [4, 4], {"type": "hierarchical", "levels": level}, size="64MB"))
        for level in (synthesizer, {"type": "ring", "both_directions": True}))
    assert synthesized["time_ps"] < 1.02 * rings["time_ps"]


def test_concurrent_hierarchical_collectives_complete_with_a_delayed_rank(tmp_path):
    graph = write_torus_graph(tmp_path, [4, 4], {"type": "hierarchical", "chunks": 2}, size="16MB",
                              also=[{"size": "16MB"}])
    result = run_graph(graph, "faults={type: faults, late_ranks: [5], lateness: 5ms}")
    assert result["results"]["network"]["payload_bytes"] == 2 * 30 * 16 * 10**6
    assert result["time_ps"] > 5000 * US + 24 * MEGABYTE_PS


@pytest.mark.parametrize("corrupt, status, expected_message", [
    (lambda document: document["stages"].pop(), 2, "stages ends after 7"),
    (lambda document: document["stages"].append({}), 2, "the levels need only 8"),
    (lambda document: document["stages"].reverse(), 2,
     "stages[0]: expected reducescatter on 2 ranks"),
    (lambda document: document["stages"][4]["blocks"].clear(), 1, "stage 4: rank 0 ends without"),
    (lambda document: document.update(order=[0, 1, 2, 3, 4, 4]), 2, "each of the 6 ranks once"),
    (lambda document: document.update(levels=[2, 2]), 2, "each of the 6 ranks once"),
    (lambda document: document.update(ways=3), 2, "expected 1 to 2 ways"),
    (lambda document: document.update(blocks=[]), 2, "blocks"), ])
def test_corrupted_stages_file_is_rejected(tmp_path, corrupt, status, expected_message):
    graph = write_torus_graph(tmp_path, [2, 3], {"type": "hierarchical"})
    document = json.loads(run_desim("export", "-g", graph).stdout)
    corrupt(document)
    (tmp_path / "corrupted.json").write_text(json.dumps(document))
    assert expected_message in run_for_error(status, "verify", tmp_path / "corrupted.json")


def test_rejected_level_lists_applicable_algorithms(tmp_path):
    graph = write_torus_graph(tmp_path, [2, 2], {"type": "hierarchical", "levels": "swing"})
    message = get_rejection(graph)
    assert "level 1" in message and "tree" in message
    assert "swing" not in message.partition("algorithms that fit")[2]


def test_reversing_a_schedule_of_stages_is_rejected(tmp_path):
    graph = write_torus_graph(tmp_path, [2, 3], {"type": "hierarchical"}, op="allgather")
    assert run_desim("export", "-g", graph, "-o", tmp_path / "out.json").returncode == 0
    assert "cannot be reversed" in get_rejection(
        graph, f"collective={{type: file, path: {tmp_path}/out.json}}", "workload.op=allreduce")
