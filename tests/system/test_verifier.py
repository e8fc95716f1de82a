"""A plugin's schedule is verified before it runs, and the error names the wrong step."""

import pytest
from harness import build_plugin, get_rejection, run_graph, write_graph


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    directory = tmp_path_factory.mktemp("verifier")
    build_plugin("faulty_ring", directory / "faulty_ring.so")
    return write_graph(directory, topology={"type": "ring", "ranks": 5},
                       collective={"type": "faulty_ring.so"},
                       workload={"type": "collective", "op": "allreduce", "size": "1MB"})


@pytest.mark.parametrize("rotates", ["false", "true"])
def test_correct_ring_passes_verification(graph, rotates):
    results = run_graph(graph, f"collective.rotates={rotates}")["results"]
    assert results["network"]["payload_bytes"] == 8 * 10**6


@pytest.mark.parametrize("rotates", ["false", "true"])
@pytest.mark.parametrize("bug, expected_phrases", [
    ("dropped-contribution", ["piece 1 lacks rank 0's contribution", "forwards it from rank 1"]),
    ("duplicate-contribution", [
        "piece 1 has rank 0's contribution twice", "piece 1 from rank 1 to rank 2"]),
    ("premature-send", [
        "lacks rank 0's", "transfer of piece 1 from rank 1 to rank 2", "too early"]),
    ("missing-output", ["ends without piece"]),
    ("duplicate-output", ["twice, the second time by", "from rank 3 to rank 0"]),
    ("cycle", ["dependency cycle", "transfer of piece 1 from rank 1 to rank 2"]),
    ("remote-operand", ["at rank 1 and piece 1 at rank 2"]), ])
def test_error_describes_injected_bug(graph, rotates, bug, expected_phrases):
    message = get_rejection(graph, f"collective.bug={bug}", f"collective.rotates={rotates}",
                            status=1)
    assert all(phrase in message for phrase in expected_phrases), message


def test_error_names_transfer_with_absent_link(graph):
    message = get_rejection(graph, "collective.bug=absent-link", status=1)
    assert "from rank 1 to rank 2" in message and "link that is absent" in message


def test_rejection_lists_applicable_algorithms():
    message = get_rejection("supermesh64.graph", "topology.type=mesh")
    applicable = message.split("algorithms that fit:")[1]
    assert "tto" in applicable and "ring" in applicable and "supermesh" not in applicable
