"""Invariants of seeded random graphs. `make check-random` runs more seeds than CI's."""

import json
import math

import pytest
from harness import read_csv_rows, run_desim, make_graph_arguments
from invariants import Runner, assert_termination, get_type, replace_components
from random_graphs import generate_graph, get_seeds

SYNTHESIZED_ALGORITHMS = ("auto", "optimal", "tacos", "multitree")
REGRESSION_SEEDS = (
    3905,  # a Valiant route crosses a shared link twice
    4492,  # the run ends with writes queued in a vault
)
FLIT_ROUNDING_TOLERANCE_PS = 30_000


def scale_bandwidth(graph, factor):
    link = graph["components"]["link"]
    bandwidth_gbps = float(link["bandwidth"].removesuffix("GB/s")) * factor
    return replace_components(graph, link={**link, "bandwidth": f"{bandwidth_gbps:g}GB/s"})


def swap_network(graph, network_type):
    network = {**graph["components"]["network"], "type": network_type}
    network.pop("train", None)
    return replace_components(graph, network=network)


def check_reproducibility(runner, graph, baseline):
    assert runner.run(graph, "--threads", 2 if graph["seed"] % 8 == 0 else 1) == baseline
    assert runner.run(baseline) == baseline
    if "power" in graph["components"]:
        unobserved = runner.run(replace_components(graph, power=None))
        assert unobserved["time_ps"] == baseline["time_ps"]
        assert unobserved["fingerprint"] == baseline["fingerprint"]


def check_export_round_trip(runner, graph, baseline):
    workload = graph["components"]["workload"]
    if (workload["type"] != "collective" or workload["op"] == "send" or "also" in workload
            or baseline["results"]["runtime"]["schedules_verified"] != 1):
        return
    path = runner.directory / ("schedule.xml" if graph["seed"] % 3 == 0 else "schedule.json")
    exported = run_desim("export", "-g", runner.write_graph(graph), "-o", path)
    assert_termination(graph, exported)
    if exported.returncode == 0:
        imported = replace_components(graph, collective={"type": "file", "path": str(path)})
        assert runner.run(imported)["time_ps"] == baseline["time_ps"]


def check_auto_selection(runner, graph, baseline):
    """With one collective and no late rank, `auto` is no slower than a candidate's defaults."""
    workload = graph["components"]["workload"]
    if (get_type(graph, "collective") != "auto" or workload["type"] != "collective"
            or get_type(graph, "network") == "flit" or {"also", "pieces"} & workload.keys()
            or "lateness" in graph["components"].get("faults", {})):
        return
    for name in ("ring", "direct", "tree", "halving-doubling", "hierarchical", "optimal", "tacos"):
        candidate = runner.try_run(replace_components(graph, collective={"type": name}))
        assert not candidate or candidate["time_ps"] >= baseline["time_ps"], name


def check_bandwidth_scaling(runner, graph, baseline):
    """Where every delay is bytes over link.bandwidth, twice that halves a fixed schedule's time."""
    components = graph["components"]
    algorithm = json.dumps(components.get("collective", {}))
    if (components["link"].get("latency") != "0ns" or get_type(graph, "workload") != "collective"
            or {"router", "accelerator"} & components.keys() or "injection" in components["network"]
            or get_type(graph, "network") != "packet"
            or get_type(graph, "topology") in ("file", "cluster")
            or "bandwidth" in json.dumps(components["topology"])
            or "lateness" in components.get("faults", {})
            or any(name in algorithm for name in SYNTHESIZED_ALGORITHMS)):
        return
    faster = runner.run(scale_bandwidth(graph, 2))
    assert math.isclose(2 * faster["time_ps"], baseline["time_ps"], rel_tol=1e-3, abs_tol=100)


def check_single_message(runner, graph, baseline):
    """One message meets no contention: its time is monotonic, and equal on packet and flow."""
    components = graph["components"]
    workload = components["workload"]
    if (workload.get("op") != "send" or baseline["results"]["network"]["messages"] != 1
            or "routing" in components or get_type(graph, "collective") in SYNTHESIZED_ALGORITHMS):
        return
    larger_size = f"{2 * int(workload['size'].removesuffix('B'))}B"
    variants = [replace_components(graph, workload={**workload, "size": larger_size})]
    if "bandwidth" in components["link"] and get_type(graph, "network") != "flit":
        variants.append(scale_bandwidth(graph, 0.5))
    if "faults" not in components:
        variants.append(replace_components(
            graph, faults={"type": "faults", "late_ranks": [workload["root"]], "lateness": "1us"}))
    for variant in variants:
        slower = runner.try_run(variant)
        assert not slower or slower["time_ps"] >= baseline["time_ps"]
    packet, flow = (runner.try_run(swap_network(graph, name)) for name in ("packet", "flow"))
    if packet and flow:
        assert math.isclose(packet["time_ps"], flow["time_ps"], rel_tol=1e-4, abs_tol=10)


def check_flit_agreement(runner, graph, _baseline):
    """One message takes the same time on packet and flit, up to rounding to cycles."""
    components = graph["components"]
    if ("size" not in components["workload"] or "bandwidth" not in components["link"]
            or get_type(graph, "topology") in ("file", "cluster", "dims")
            or components["topology"].get("lanes") == "fused"):
        return
    single_message = scale_bandwidth({"components": {
        **{name: components[name] for name in ("topology", "link", "network")},
        "router": components.get("router", {"type": "vc"}),
        "workload": {"type": "collective", "op": "send", "size": components["workload"]["size"]},
    }}, 8 if graph["seed"] % 2 else 1)
    packet = runner.try_run(swap_network(single_message, "packet"))
    process = runner.run_process(swap_network(single_message, "flit"))
    # A router passes at most one packet a cycle, and desim says so where that limits a link.
    if not packet or process.returncode != 0 or "one packet a cycle" in process.stderr:
        return
    flit = json.loads(process.stdout)
    if packet["results"]["network"]["link_bytes"] == flit["results"]["network"]["link_bytes"]:
        assert math.isclose(packet["time_ps"], flit["time_ps"], rel_tol=0.05,
                            abs_tol=FLIT_ROUNDING_TOLERANCE_PS), json.dumps(single_message)


def check_concurrent_groups(runner, graph, _baseline):
    """Concurrent groups under `optimal` do not deadlock the flit network at its defaults."""
    components = graph["components"]
    if "group_size" in components["workload"]:
        runner.try_run({"components": {
            "topology": components["topology"], "network": {"type": "flit"},
            "collective": {"type": "optimal"}, "workload": components["workload"]}})


def check_other_networks(runner, graph, baseline):
    """Every network gives a valid result, and equal link bytes cost equal link energy."""
    others = [runner.try_run(swap_network(graph, name)) for name in ("packet", "flow", "flit")
              if name != get_type(graph, "network")]
    energy_by_link_bytes = {}
    for result in [baseline, *others] if get_type(graph, "power") == "table" else []:
        if result:
            energy = result["results"]["power"].get("link_energy_J", 0)
            link_bytes = result["results"]["network"]["link_bytes"]
            assert math.isclose(energy_by_link_bytes.setdefault(link_bytes, energy), energy,
                                rel_tol=1e-6)


def check_rejected_inputs_had_no_effect(runner, original, baseline):
    """In a stored result such settings reach the plugins, and only cause a note."""
    stored = runner.run({"results": {}, "graph": original})
    assert stored["time_ps"] == baseline["time_ps"], json.dumps(original)
    assert stored["fingerprint"] == baseline["fingerprint"], json.dumps(original)


@pytest.mark.parametrize("seed", sorted({*get_seeds(), *REGRESSION_SEEDS}))
def test_graph_invariants(tmp_path, seed):
    runner = Runner(tmp_path)
    original = generate_graph(seed, tmp_path)
    graph = runner.remove_ineffective_inputs(original)
    baseline = runner.try_run(graph)
    if not baseline:
        return
    if graph != original:
        check_rejected_inputs_had_no_effect(runner, original, baseline)
    for check in (check_reproducibility, check_export_round_trip, check_auto_selection,
                  check_bandwidth_scaling, check_single_message, check_flit_agreement,
                  check_concurrent_groups, check_other_networks):
        check(runner, graph, baseline)


def test_most_generated_graphs_are_valid(tmp_path):
    """A rejected graph checks nothing, so the generator must not drift into those."""
    runner = Runner(tmp_path)
    graphs = (runner.remove_ineffective_inputs(generate_graph(seed, tmp_path))
              for seed in range(30))
    assert sum(run_desim("check", "-g", runner.write_graph(graph)).returncode == 0
               for graph in graphs) >= 22


@pytest.mark.parametrize("seed", get_seeds(divisor=10))
def test_sweep_equals_single_runs(tmp_path, seed):
    runner = Runner(tmp_path)
    path = runner.write_graph(runner.remove_ineffective_inputs(generate_graph(seed, tmp_path)))
    variables = ["--vary", "network.type=packet,flow", "--vary", "link.latency=1ns,40ns"]
    tables = []
    for directory, worker_count in (("serial", 1), ("parallel", 2), ("parallel", 1)):
        run_desim("sweep", "-g", path, *variables, "-j", worker_count, "-o", tmp_path / directory)
        tables.append((tmp_path / directory / "results.csv").read_bytes())
    assert tables[0] == tables[1] == tables[2]
    rows = read_csv_rows(tmp_path / "serial" / "results.csv")
    assert len(rows) == 4
    for row in rows:
        settings = [f"{key}={row[key]}" for key in ("network.type", "link.latency")]
        single = run_desim(*make_graph_arguments(path, *settings), "--format", "json")
        assert row["status"] == {0: "ok", 2: "refused"}[single.returncode], row["reason"]
        if single.returncode == 0:
            assert int(row["time_ps"]) == json.loads(single.stdout)["time_ps"]
