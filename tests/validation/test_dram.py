"""memory/hbm against DRAMsim3."""

import pytest

from harness import read_reference_rows, run_graph

ROWS = read_reference_rows("compute/dram.csv")
HBM2_ROWS = [row for row in ROWS if "HBM2" in row["config"]]
UNSATURATED_HMC_ROWS = [
    row for row in ROWS if "HMC" in row["config"] and row["period_cycles"] != "0"]


def simulate_row(row, *settings):
    tck_ps = round(1000 * float(row["tck_ns"]))
    stride = [f"workload.stride={row['stride_bytes']}B"] if row["pattern"] == "strided" else []
    return run_graph(
        "hbm.graph", f"workload.pattern={row['pattern']}", *stride,
        f"workload.span={2 ** int(row['span_log2'])}B",
        f"workload.writes={row['write_num']}/{row['write_den']}",
        f"workload.period={int(row['period_cycles']) * tck_ps}ps",
        f"until={int(row['cycles']) * tck_ps}ps", *settings)["results"]["memory"]


@pytest.mark.parametrize("row", HBM2_ROWS, ids=lambda row: row["id"])
def test_hbm2_matches_dramsim3(row):
    memory = simulate_row(row)
    assert memory["reads"] == int(row["reads_done"])
    # desim also counts the writes that are admitted in the last cycle.
    assert memory["writes"] == pytest.approx(int(row["writes_done"]), abs=8)
    assert memory["activates"] == int(row["activates"])
    assert memory["row_hits"] == int(row["row_hits"])
    assert memory["refreshes"] == int(row["refreshes"])
    assert memory["bandwidth_Bps"] / 1e9 == pytest.approx(float(row["bandwidth_GBps"]), rel=0.001)
    assert memory["energy_J"] * 1e12 == pytest.approx(float(row["energy_pJ"]), rel=0.001)
    if row["mean_read_latency_ns"]:
        assert memory["read_latency_ps"] / 1000 == pytest.approx(
            float(row["mean_read_latency_ns"]), rel=0.001)


@pytest.mark.parametrize("row", UNSATURATED_HMC_ROWS, ids=lambda row: row["id"])
def test_hmc_matches_dramsim3_below_crossbar_saturation(row):
    memory = simulate_row(row, "memory.preset=hmc", "memory.count=32", "workload.interleave=64B",
                          "clock=1.25GHz")
    assert memory["bandwidth_Bps"] / 1e9 == pytest.approx(float(row["bandwidth_GBps"]), rel=0.02)
    assert memory["energy_J"] * 1e12 == pytest.approx(float(row["energy_pJ"]), rel=0.01)
    assert memory["read_latency_ps"] / 1000 == pytest.approx(
        float(row["controller_read_latency_ns"]), rel=0.02)
