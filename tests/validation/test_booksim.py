"""The flit network against BookSim2's results. `make bench TOPICS=noc` runs every row."""

import pytest

import booksim_reference as booksim
from harness import read_reference_rows, run_graph

ROWS = booksim.read_rows()
DETERMINISTIC_ROWS = [row for row in ROWS if row["deterministic"] == "1"]
MEDIUM_LOAD_ROWS = [row for row in ROWS if row["kind"] == "mid" and row["seeds"] == "3"]


@pytest.mark.parametrize("row", DETERMINISTIC_ROWS, ids=lambda row: row["id"])
def test_deterministic_rows_match_to_six_digits(row):
    rounded = {column: float(f"{value:.6g}") for column, value in booksim.run_row(row, 1).items()}
    assert rounded == booksim.get_expected_values(row)


def test_random_rows_agree_within_sampling_error():
    errors = [booksim.compute_errors(row, 1)["packet_latency"] for row in MEDIUM_LOAD_ROWS]
    assert max(map(abs, errors)) < 0.15
    assert abs(sum(errors)) / len(errors) < 0.015


def test_mesh_latency_matches_the_supermesh_paper():
    rows = [row for row in read_reference_rows("supermesh/synthetic.csv")
            if row["topology"] == "mesh" and float(row["packet_latency"]) < 25]
    assert len(rows) == 17
    for row in rows:
        pattern = row["pattern"].replace("bitcomp", "bit-complement")
        result = run_graph(
            "synthetic.graph", "topology={type: mesh, rows: 4, cols: 4}",
            "router={type: vc, buffer: 1, route_cycles: 0, credit_cycles: 2, tail_credit: true}",
            f"workload={{type: synthetic, pattern: {pattern}, rate: {row['offered_rate']}, "
            "packet_flits: 1, self: true, measure: 50000cycles}")
        latency = result["results"]["workload"]["packet_latency_cycles"]
        assert abs(latency / float(row["packet_latency"]) - 1) < 0.04, row
