"""Ring collectives against ASTRA-sim's analytical back ends, with its settings."""

import pytest
from harness import read_reference_rows, run_graph

ROWS = [row for row in read_reference_rows("schedules/astra.csv")
        if (row["topology"], row["algorithm"], row["status"]) == ("Ring", "ring", "ok")]


@pytest.mark.parametrize(
    "row", ROWS, ids=lambda row: "{congestion_backend}-{collective}-{npus}".format(**row))
def test_ring_time_matches_astra_sim(row):
    rank_count = int(row["npus"])
    size = int(row["comm_size_bytes"]) * (rank_count if row["collective"] == "all_gather" else 1)
    result = run_graph(
        "collective.graph", f"topology={{type: ring, ranks: {rank_count}}}",
        "link={type: wire, bandwidth: 50GiB/s, latency: 510ns}",
        "runtime={type: tasks, in_flight: 1}",
        # 400 bytes a cycle is a third of 1,600 GB/s.
        "clock=1.333333333GHz", "accelerator={type: systolic, rows: 100, cols: 100}",
        f"workload.op={row['collective'].replace('_', '')}", f"workload.size={size}B",
        "workload.pieces=4", "workload.bound=false")
    assert result["time_ps"] / 1000 == pytest.approx(int(row["simulated_ns"]), rel=0.005)
