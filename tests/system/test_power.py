"""power/table and power/dsent against closed-form energy totals."""

import pytest

from harness import run_desim, get_rejection, run_graph, write_graph

TABLE = {"type": "table", "link_energy": "2pJ/bit", "router_energy": "1pJ/bit",
         "link_static": "10mW", "router_static": "100mW"}


def get_power_stats(graph, *settings):
    return run_graph(graph, *settings)["results"]["power"]


def write_alltoall_graph(directory, power):
    """4 KiB per pair on a 1x3 mesh: four messages of one hop, and two of two hops."""
    return write_graph(
        directory, topology={"type": "mesh", "rows": 1, "cols": 3},
        link={"type": "wire", "bandwidth": "32GB/s", "latency": "1ns"},
        network={"type": "packet", "flit": "32B", "payload": "256B"},
        collective={"type": "direct"},
        workload={"type": "collective", "op": "alltoall", "size": "12KiB"}, power=power)


def write_send_graph(directory, topology, power, peer=1):
    """One megabit from rank 0 to `peer`."""
    return write_graph(
        directory, topology=topology, collective={"type": "direct"}, power=power,
        workload={"type": "collective", "op": "send", "peer": peer, "size": "125kB"})


@pytest.mark.parametrize("network", ["packet", "flit", "flow"])
def test_k_hops_traverse_k_plus_one_routers_on_every_network(tmp_path, network):
    result = run_graph(write_alltoall_graph(tmp_path, TABLE), f"network.type={network}",
                       "power.interval=50ns")
    power, seconds = result["results"]["power"], result["time_ps"] / 1e12
    bits = 8 * 4096
    assert power["link_energy_J"] == pytest.approx(8 * bits * 2e-12 + 4 * 0.01 * seconds)
    assert power["router_energy_J"] == pytest.approx(14 * bits * 1e-12 + 3 * 0.1 * seconds)
    assert power["power_W"] * seconds == pytest.approx(power["energy_J"])
    windows_pJ = [window["power_W"] * min(50_000, result["time_ps"] - window["time_ps"])
                  for window in power["timeline"]]
    assert len(windows_pJ) > 3 and sum(windows_pJ) / 1e12 == pytest.approx(power["energy_J"])


@pytest.mark.parametrize("settings, port_counts", [
    ([], [2, 3, 2]), (["power.min_ports=5"], [5] * 3)])
def test_dsent_leakage_depends_on_port_count_and_min_ports(tmp_path, settings, port_counts):
    expected_mW = sum(0.0347 * ports**2 + 0.04432 * ports * 256 + 0.000488 * ports**2 * 256
                      for ports in port_counts)
    power = get_power_stats(write_alltoall_graph(tmp_path, {"type": "dsent"}), *settings)
    assert power["router_static_W"] == pytest.approx(expected_mW / 1000)


def test_link_energy_overrides_the_medium_preset(tmp_path):
    graph = write_alltoall_graph(tmp_path, {"type": "table", "medium": "ucie-standard"})
    for setting, pJ_per_bit in ("link.latency=1ns", 0.5), ("link.energy=3pJ/bit", 3):
        power = get_power_stats(graph, setting)
        assert power["energy_J"] == pytest.approx(8 * 8 * 4096 * pJ_per_bit * 1e-12)


def test_compute_and_sram_energy_match_the_accelerator_counters():
    results = run_graph("systolic.graph", "accelerator.element=2B",
                        "power={type: table, mac_energy: 1pJ, sram_energy: 0.1pJ/bit}")["results"]
    accelerator = results["accelerator"]
    word_count = sum(value for key, value in accelerator.items() if key.startswith("sram_"))
    assert results["power"]["compute_energy_J"] == pytest.approx(accelerator["macs"] * 1e-12)
    assert results["power"]["sram_energy_J"] == pytest.approx(word_count * 16 * 0.1e-12)


def test_vault_energy_applies_unless_parameters_override_it():
    results = run_graph("hbm.graph", "power={type: table}")["results"]
    assert results["power"]["energy_J"] == pytest.approx(results["memory"]["energy_J"])
    power = get_power_stats("hbm.graph", "workload.period=1us",
                            "power={type: table, access_energy: 1nJ, memory_static: 0W}")
    assert power["energy_J"] == pytest.approx(20e-9)


def test_timeline_has_dynamic_power_only_in_active_windows():
    power = get_power_stats("hbm.graph", "workload.period=10us",
                            "power={type: table, interval: 5us}")
    is_active = [window["memory_W"] > power["static_W"] for window in power["timeline"]]
    assert is_active == [True, False, True, False]


@pytest.mark.parametrize("power", [{"type": "dsent"}, {"type": "table", "medium": "serdes"}])
@pytest.mark.parametrize("topology, settings", [
    ({"type": "cluster", "nodes": 2, "gpus": 2}, []),
    ({"type": "dragonfly"}, []),
    ({"type": "dims", "levels": [{"shape": "ring", "size": 4}]}, []),
    ({"type": "switch", "ranks": 4}, ["link={type: wire, latency: 500ns}"]),
    ({"type": "mesh", "rows": 2, "cols": 2, "pitch": "2m"}, []),
])
def test_cables_have_serdes_energy(tmp_path, power, topology, settings):
    results = run_graph(write_send_graph(tmp_path, topology, power), *settings)["results"]
    assert results["power"]["link_energy_J"] == pytest.approx(
        8 * results["network"]["link_bytes"] * 5.5e-12)


def test_in_package_medium_does_not_apply_to_cables(tmp_path):
    (tmp_path / "links.csv").write_text("src,dst,class\n0,1,default\n1,2,optical\n")
    power = {"type": "table", "medium": "ucie-standard"}
    graph = write_send_graph(tmp_path, {"type": "file", "path": "links.csv"}, power, peer=2)
    assert get_power_stats(graph)["energy_J"] == pytest.approx(1e6 * (0.5 + 5.5) * 1e-12)
    graph = write_send_graph(tmp_path, {"type": "cluster"}, power)
    assert "medium: has no effect" in get_rejection(graph)


@pytest.mark.parametrize("port_count, flit_bits, leakage_mW, flit_pJ", [
    (24, 128, 204.8, 11.64), (32, 512, 1072.4, 50.55), (64, 128, 1185.8, 25.09)])
def test_high_radix_routers_match_dsent(tmp_path, port_count, flit_bits, leakage_mW, flit_pJ):
    """Twice the traffic in the same time isolates the energy per flit."""
    graph = write_send_graph(tmp_path, {"type": "switch", "ranks": port_count},
                             {"type": "dsent", "flit_bits": flit_bits})
    baseline = run_graph(graph)
    doubled = run_graph(graph, "workload.size=250kB", "link.bandwidth=100GB/s")
    assert baseline["time_ps"] == doubled["time_ps"]
    power = baseline["results"]["power"]
    assert power["router_static_W"] == pytest.approx(leakage_mW / 1000, rel=0.03)
    added_J = doubled["results"]["power"]["router_energy_J"] - power["router_energy_J"]
    assert added_J == pytest.approx(1e6 / flit_bits * flit_pJ * 1e-12, rel=0.04)


def test_dsent_rejects_a_router_of_more_than_64_ports(tmp_path):
    graph = write_send_graph(tmp_path, {"type": "switch", "ranks": 65}, {"type": "dsent"})
    assert "has 65 ports" in get_rejection(graph)


@pytest.mark.parametrize("topology, has_power_chart", [
    ({"type": "mesh", "rows": 2, "cols": 2}, True),
    ({"type": "cluster", "nodes": 2, "gpus": 2}, False), ({"type": "switch", "ranks": 65}, False)])
def test_report_adds_dsent_only_where_it_is_valid(tmp_path, topology, has_power_chart):
    graph = write_send_graph(tmp_path, topology, {"type": "dsent"})
    page = tmp_path / "report.html"
    assert run_desim("report", "-g", graph, "--set", "power=none", "-o", page).returncode == 0
    assert ("Power over time" in page.read_text()) == has_power_chart


def test_dram_traffic_consumes_energy_without_a_connected_memory():
    results = run_graph("systolic.graph", "power={type: table, dram: hbm2}")["results"]
    dram_bytes = sum(value for key, value in results["accelerator"].items() if "dram_" in key)
    assert results["power"]["memory_energy_J"] == pytest.approx(8 * dram_bytes * 3.9e-12)


@pytest.mark.parametrize("graph, power, message", [
    ("tasks.graph", "table", "no part of this graph has an energy or power value"),
    ("tasks.graph", "table, link_static: 1mW, logic: int8-45nm", "logic: has no effect"),
    ("tasks.graph", "table, link_energy: 1pJ/bit, medium: serdes", "medium: has no effect"),
    ("training.graph", "table, sram_energy: 1pJ/bit", "sram_energy: has no effect"),
    ("training.graph", "table, mac_energy: 1pJ, logic: int8-45nm", "logic: has no effect"),
    ("hbm.graph", "table, dram: hbm2", "dram: has no effect"),
    ("hbm.graph", "table, access: 32B", "access: has no effect"),
    ("hbm.graph", "table, router_energy: 1pJ/bit", "router_energy: has no effect"),
    ("supermesh64.graph", "dsent, length: 3mm", "length: has no effect"),
    ("hbm.graph", "dsent", "no network"),
    ("hbm.graph", "table, interval: 1ps", "power.interval"),
])
def test_ineffective_or_invalid_settings_are_rejected(graph, power, message):
    assert message in get_rejection(graph, f"power={{type: {power}}}")
