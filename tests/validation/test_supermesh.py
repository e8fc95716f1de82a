"""The pipelined collectives against the SuperMesh paper's published results."""

import math

import pytest
from harness import run_graph
from supermesh_reference import MESHES, OPS, select_rows

ROWS = select_rows("pipeline")


def test_reference_table_is_complete():
    assert len(ROWS) == 379


@pytest.mark.parametrize(
    "row", ROWS, ids=lambda row: "{topology}-{nodes}-{collective}-{bytes}".format(**row))
def test_time_and_link_bytes_match_published_row(row):
    side = math.isqrt(int(row["nodes"]))
    result = run_graph(
        "supermesh64.graph",
        f"topology={{type: {MESHES[row['topology']]}, rows: {side}, cols: {side}}}",
        f"collective.type={'tto' if row['topology'] == 'mesh' else 'supermesh'}",
        f"workload.op={OPS[row['collective']]}", f"workload.size={row['bytes']}B",
        "workload.bound=false")
    published_ns = int(row["cycles"])
    assert result["results"]["network"]["link_bytes"] == int(row["link_flits"]) * 256
    assert abs(result["time_ps"] / 1000 - published_ns) <= 0.002 * published_ns + 40
