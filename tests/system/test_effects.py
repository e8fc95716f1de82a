"""Every input has an effect or is rejected, and a stored result runs on its own inputs only."""

import json
import shutil

import pytest
from harness import (EXAMPLES, SOURCE, read_csv_rows, run_desim, make_graph_arguments,
                     get_rejection, run_for_json, run_graph, write_graph)

FIXTURES = SOURCE / "tests" / "fixtures" / "0.1.0"
MESH = {"type": "mesh", "rows": 2, "cols": 3}
ALLREDUCE = {"type": "collective", "size": "6KiB"}
CLUSTER = "{type: cluster, nodes: 2, gpus: 2, scale_up_bandwidth: 100GB/s, nic_bandwidth: 25GB/s}"


@pytest.fixture
def graph(tmp_path):
    return write_graph(tmp_path, topology=MESH, workload=ALLREDUCE)


@pytest.mark.parametrize("settings, name", [
    (["topology.sides=2x2", "topology.rows=3"], "topology.rows"),
    (["topology.lanes=fused"], "topology.lanes"),
    (["topology={type: flattened-butterfly, sides: 2x2, cols: 4}"], "topology.cols"),
    (["topology={type: cluster, nodes: 2, pcie_latency: 1us}"], "topology.pcie_latency"),
    ([f"topology={CLUSTER}", "link.bandwidth=1GB/s"], "link.bandwidth"),
    ([f"topology={CLUSTER}", "link.bandwidth=50GB/s"], "link.bandwidth"),
    (["network.total_bandwidth=1TB/s", "link.bandwidth=1GB/s"], "link.bandwidth"),
    (["topology={type: dims, levels: [{shape: ring, size: 4, latency: 1ns}]}", "link.latency=1us"],
     "link.latency"),
    (["link={type: wire, latency: 1us}", "other={type: link/wire, class: default}"], "link"),
    (["link={type: die-to-die, flit: 64B}"], "link.flit"),
    (["link={type: die-to-die, length: 3mm}", "topology.pitch=1mm"], "link.length"),
    (["faults={type: faults, slowdown: 4}"], "faults.slowdown"),
    (["faults={type: faults, lateness: 1us}"], "faults.lateness"),
    (["faults={type: faults, fail_at: 1us}"], "faults.fail_at"),
    (["faults={type: faults, slow_ranks: 1}"], "faults.slow_ranks"),
    (["faults={type: faults, slow_nodes: 1, seed: 4}"], "faults.seed"),
    (["faults={type: faults, slow_nodes: 1, drop_isolated: true}"], "faults.drop_isolated"),
    (["faults={type: faults, late_ranks: 1, lateness: 1us}", "workload={type: synthetic}"],
     "faults.late_ranks"),
    (["memory={type: plain}"], "memory"),
    (["accelerator=systolic", "memory={type: plain, count: 2}", "topology={type: ring, ranks: 1}",
      'connect=[{from: accelerator.memory, to: "memory[0].host"}]'], "memory.count"),
    (["extra={type: topology/ring}"], "extra"),
    (["extra={type: network/flow}", "network=packet"], "extra"),
    (["workload={type: synthetic}", "collective=direct"], "collective"),
    (["powr=none"], "powr"),
])
def test_ineffective_input_is_rejected(graph, settings, name):
    assert f"--set: {name}: has no effect: " in get_rejection(graph, *settings)


@pytest.mark.parametrize("settings", [
    ["accelerator=systolic", "workload.op=allgather"],
    ["accelerator=systolic", "workload={type: synthetic, measure: 100cycles}"],
    ["link.energy=1pJ/bit"],
    ["power=none"],
    ["faults={type: faults, random_slow_links: 0, slowdown: 4, seed: 3}"],
])
def test_unexercised_hardware_and_baselines_are_accepted(graph, settings):
    process = run_desim(*make_graph_arguments(graph, *settings))
    assert (process.returncode, process.stderr) == (0, "")


def test_unknown_key_set_to_null_is_rejected(graph):
    assert "did you mean bandwidth" in get_rejection(graph, "link.bandwith=null")


def test_setting_of_a_file_is_rejected_with_its_line_despite_other_overrides(tmp_path):
    path = tmp_path / "machine.graph"
    path.write_text("components:\n  workload: {type: collective}\n  topology:\n"
                    "    type: mesh\n    sides: 2x2\n    rows: 3\n")
    assert "machine.graph:6: topology.rows: has no effect" in get_rejection(path)
    for settings in (["workload.size=1KiB"], ["topology.sides=2x4"]):
        assert "machine.graph:6: topology.rows: has no effect" in get_rejection(path, *settings)


def test_overridden_setting_is_dropped_with_a_note(graph, tmp_path):
    expected = run_graph(graph, "topology={type: mesh, sides: 2x2}")
    including = tmp_path / "including.graph"
    including.write_text(f"include: {graph.name}\ncomponents: {{topology: {{sides: 2x2}}}}\n")
    for arguments in (make_graph_arguments(graph, "topology.sides=2x2"), ["-g", including]):
        process = run_desim(*arguments, "--format", "json")
        assert "note: topology: dropped rows, which has no effect" in process.stderr
        assert json.loads(process.stdout) == expected


def test_overridden_component_is_dropped_with_a_note(tmp_path):
    path = tmp_path / "machine.graph"
    path.write_text("include: systolic.graph\ncomponents: {memory: {type: plain}}\n"
                    "connect: [{from: accelerator.memory, to: memory.host}]\n")
    settings = ("accelerator=none", "topology={type: ring, ranks: 2}",
                "workload={type: collective}")
    process = run_desim(*make_graph_arguments(path, *settings), "--format", "json")
    assert process.stderr.count("note: memory: dropped this component") == 1
    assert json.loads(process.stdout) == run_graph("systolic.graph", *settings)


def test_printed_graph_omits_dropped_settings_and_runs(graph, tmp_path):
    printed = tmp_path / "printed.graph"
    arguments = make_graph_arguments(graph, "topology.sides=2x2")
    assert run_desim(*arguments, "--print-graph", "-o", printed).returncode == 0
    assert run_graph(printed) == run_for_json(*arguments)


def test_sweep_rejects_an_ineffective_variable(graph, tmp_path):
    run_desim("sweep", *make_graph_arguments(graph, f"topology={CLUSTER}"), "-o",
              tmp_path / "study", "--vary", "link.bandwidth=25GB/s,50GB/s")
    rows = read_csv_rows(tmp_path / "study" / "results.csv")
    assert [row["status"] for row in rows] == ["refused", "refused"]


@pytest.mark.parametrize("extension", ["json", "msgpack"])
def test_released_result_with_ineffective_inputs_runs(extension):
    stored = json.loads((FIXTURES / "ineffective-settings.result.json").read_text())
    process = run_desim("-g", FIXTURES / f"ineffective-settings.result.{extension}", "--format",
                        "json")
    assert "memory: dropped this component" in process.stderr
    assert "faults: dropped slowdown" in process.stderr
    assert json.loads(process.stdout)["time_ps"] == stored["time_ps"]


def test_released_printed_graph_runs_without_notes():
    process = run_desim("-g", FIXTURES / "printed.graph")
    assert (process.returncode, process.stderr) == (0, "")


def test_released_result_finds_examples_under_another_prefix():
    path = FIXTURES / "example-path.result.json"
    assert run_graph(path)["time_ps"] == json.loads(path.read_text())["time_ps"]


def test_result_names_examples_without_their_prefix(tmp_path):
    stored = tmp_path / "result.json"
    assert run_desim("-g", "systolic.graph", "-o", stored).returncode == 0
    assert str(EXAMPLES) not in stored.read_text()
    (tmp_path / "networks").mkdir()  # a different file of the same name must not be taken
    shutil.copy(EXAMPLES / "networks" / "mobilenet.yaml", tmp_path / "networks" / "alexnet.yaml")
    assert run_desim("-g", stored, "--format", "json", cwd=tmp_path).stdout == stored.read_text()


@pytest.fixture(params=["json", "msgpack", "yaml"])
def stored_result(tmp_path, request):
    directory = tmp_path / "original"
    directory.mkdir()
    (directory / "edges.csv").write_text("0,1,1GB/s\n1,0,1GB/s\n")
    source = write_graph(directory, topology={"type": "file", "path": "edges.csv"},
                         workload={"type": "collective", "size": "1MB"})
    path = directory / f"result.{request.param}"
    assert run_desim("-g", source, "-o", path).returncode == 0
    return path


def test_result_rejects_a_changed_input_file(stored_result):
    edges = stored_result.parent / "edges.csv"
    edges.write_text("0,1,2GB/s\n1,0,2GB/s\n")
    assert f"topology.path: {edges} has changed since" in get_rejection(stored_result)
    assert run_graph(stored_result, f"topology.path={edges}")["time_ps"] == 500 * 10**6


def test_result_runs_after_moving_with_its_input_file(stored_result, tmp_path):
    moved = stored_result.parent.rename(tmp_path / "moved") / stored_result.name
    assert run_graph(moved)["time_ps"] == 1000 * 10**6
    (moved.parent / "edges.csv").unlink()
    assert "has been removed" in get_rejection(moved)
