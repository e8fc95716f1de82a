"""power/dsent against DSENT's output, and against the results of the SuperMesh paper."""

import pytest

from harness import read_reference_rows, run_graph, write_graph

TOPOLOGIES = {"mesh": "mesh", "SM_Bi": "supermesh-bi", "SM_Alter": "supermesh-alter"}
FIGURE_14_ROWS = [
    row for row in read_reference_rows("compute/power.csv") if row["topology"] in TOPOLOGIES]


def run_two_routers(directory, flit_bits, **power):
    """Each of two routers sends the other 1,000 flits. Returns (power statistics, seconds)."""
    flit_bytes = int(flit_bits) // 8
    result = run_graph(write_graph(
        directory, topology={"type": "mesh", "rows": 1, "cols": 2},
        network={"type": "packet", "flit": f"{flit_bytes}B"}, collective={"type": "direct"},
        workload={"type": "collective", "op": "allgather", "size": f"{2000 * flit_bytes}B"},
        power={"type": "dsent", **power}))
    return result["results"]["power"], result["time_ps"] / 1e12


def test_router_power_matches_dsent(tmp_path):
    for row in read_reference_rows("compute/dsent-router.csv"):
        power, seconds = run_two_routers(tmp_path, row["flit_bits"], min_ports=row["ports"])
        expected_W = (4000e-12 * float(row["energy_per_flit_pJ"]) / seconds
                      + 2e-3 * float(row["clock_pJ_per_cycle"]))
        assert power["router_dynamic_W"] == pytest.approx(expected_W, rel=0.02), row
        assert power["router_static_W"] == pytest.approx(2e-3 * float(row["leakage_mW"]), rel=0.015)


def test_link_power_matches_dsent(tmp_path):
    for row in read_reference_rows("compute/dsent-link.csv"):
        power, seconds = run_two_routers(tmp_path, row["flit_bits"], length=f"{row['length_mm']}mm")
        assert power["link_dynamic_W"] * seconds == pytest.approx(
            2000e-12 * float(row["energy_per_flit_pJ"]), rel=1e-4), row
        assert power["link_static_W"] == pytest.approx(2e-3 * float(row["leakage_mW"]), rel=1e-4)


def run_paper_case(row, min_ports):
    tacos = ["collective.type=tacos", "collective.chunks=4"]
    algorithm = tacos if row["topology"] == "mesh" else []
    return run_graph("supermesh64.graph", f"topology.type={TOPOLOGIES[row['topology']]}",
                     *algorithm, f"workload.size={row['figure_size_MB']}MiB",
                     f"power.min_ports={min_ports}")["results"]["power"]


@pytest.mark.parametrize("size", ["2", "32", "128"])
def test_energy_matches_supermesh_figure_14(size):
    rows = [row for row in FIGURE_14_ROWS if row["figure_size_MB"] == size]
    energy = {row["topology"]: run_paper_case(row, 5)["energy_J"] for row in rows}
    for row in rows:
        assert energy[row["topology"]] / energy["mesh"] == pytest.approx(
            float(row["energy_vs_mesh"]), rel=0.02), row["topology"]
        assert run_paper_case(row, 6)["router_dynamic_W"] == pytest.approx(
            float(row["json_router_dynamic_W"]), rel=0.01), row["topology"]
