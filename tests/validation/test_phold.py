"""PHOLD's counts and checksums, on which ns-3, ROSS, SystemC and six other queues agree."""

import pytest

from harness import read_reference_rows, run_graph

ROWS = [
    row for row in read_reference_rows("kernel/phold.csv")
    if row["configuration"] == "timing wheel"]


@pytest.mark.parametrize("row", ROWS, ids=[row["workload"] + row["pending"] for row in ROWS])
def test_event_count_and_checksums_match_the_reference(row):
    result = run_graph("phold.graph", f"node.count={int(row['pending']) // 4}",
                       f"node.delay={row['workload']}", f"until={row['end_time_ps']}ps")
    assert result["events"] == int(row["events"])
    assert result["results"]["node"] == {key: row[key] for key in ("checksum", "order_fingerprint")}
