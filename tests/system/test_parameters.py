"""Every parameter of every plugin changes the output of some graph.

The parameters come from `desim info`, so a new one fails here until it changes a graph of
parameter_hosts.yaml. Candidate values follow from its type."""

import copy
import json
import re
import shutil
from fnmatch import fnmatch
from pathlib import Path

import pytest
import yaml
from chakra_traces import ALLREDUCE, COLLECTIVE, COMPUTE, encode_node, write_replay
from harness import build_plugin, make_plugin_environment, run_desim, run_for_json

CASES = yaml.safe_load(Path(__file__).with_name("parameter_hosts.yaml").read_text())
PLUGIN_TYPES = [
    row["type"] for row in run_for_json("list") if not row["type"].startswith("command/")]
RUN_KEYS = ("connect", "until")
VALUES_BY_TYPE = {
    "bool": [True, False], "integer": [1, 2, 3, 16, 64, 1000], "integers": [[2], [1, 2]],
    "number": [0.5, 0.01, 2], "size": ["64B", "8B", "4KiB", "1MiB"], "rate": ["10GB/s"],
    "time": ["100ns", "5ns", "1ms"]}
LAYERS = {"desim": 1, "layers": [{"input": [12, 12, 8], "filters": 40, "filter": 3, "stride": 2},
                                 {"input": [5, 5, 40], "filters": 8, "filter": 1}]}


def write_input_files(directory):
    for name, size, group in ((".", 4000, "1"), ("other", 8000, "1"), ("world", 4000, "0")):
        trace_directory = directory / name
        trace_directory.mkdir(exist_ok=True)
        write_replay(trace_directory, [[
            encode_node(1, COMPUTE, 5, num_ops=10**9, tensor_size=10**6),
            encode_node(2, COLLECTIVE, 7, data=[1], comm_type=ALLREDUCE, comm_size=size,
                        pg_name=group)]] * 4)
    (directory / "groups.json").write_text('{"1": [0, 1, 2, 3]}')
    (directory / "other" / "groups.json").write_text('{"1": [0, 2, 1, 3]}')
    (directory / "layers.yaml").write_text(json.dumps(LAYERS))
    (directory / "array.cfg").write_text(
        "[architecture_presets]\nArrayHeight: 8\nArrayWidth: 8\nDataflow: ws\n"
        "IfmapSramSzkB: 64\nFilterSramSzkB: 64\nOfmapSramSzkB: 64\n")
    (directory / "layers.csv").write_text("conv,12,12,3,3,8,40,2\n")
    (directory / "edges.csv").write_text("0,1\n1,0\n1,2\n2,1\n")
    (directory / "triangle.csv").write_text("0,1\n1,2\n2,0\n")
    exported = run_desim("export", "-g", "collective.graph", "--set", "workload.op=allgather",
                         "--set", "topology={type: ring, ranks: 4}", "-o", directory / "ring4.json")
    assert exported.returncode == 0, exported.stderr


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("parameters")
    write_input_files(path)
    build_plugin("broken_plan", path / "broken-plan.so")  # exceeds auto's plan_timeout
    return path


def list_parameters(parameters, prefix=""):
    """Each parameter by its dotted name, the keys of records included."""
    for parameter in parameters:
        yield prefix + parameter["name"], parameter
        yield from list_parameters(parameter.get("parameters", []), f"{parameter['name']}.")


def build_graph(plugin_type, host):
    kind = plugin_type.split("/")[0]
    components = {name: spec for name, spec in host.items() if name not in RUN_KEYS}
    components[kind] = {**components.get(kind, {}), "type": plugin_type}
    return {"components": components, **{key: host[key] for key in RUN_KEYS if key in host}}


def find_settings(graph, kind, name):
    """The map that holds a parameter: the component, or the first record of its list."""
    settings = graph["components"][kind]
    if "." not in name:
        return settings
    records = settings.get(name.split(".")[0])
    return records[0] if records else None


def generate_values(full_name, parameter, current):
    values = [value for pattern, pattern_values in CASES["values"].items()
              if fnmatch(full_name, pattern) for value in pattern_values]
    if "choices" in parameter:
        values += parameter["choices"].split("|")
    if number := re.fullmatch(r"([0-9.]+(?:e[-+]?[0-9]+)?)(.*)", str(current)):
        values += [f"{float(number[1]) * factor:g}{number[2]}" for factor in (2, 0.5)]
    if "unit" in parameter:
        values += [f"3{prefix}{parameter['unit']}" for prefix in ("p", "", "T")]
    return values + VALUES_BY_TYPE.get(parameter["type"], [])


def capture_output(directory, graph, command):
    """All that a command prints and writes, apart from its input; None if it gives no result."""
    shutil.rmtree(directory / "out", ignore_errors=True)
    (directory / "out").mkdir()
    (directory / "input.graph").write_text(json.dumps(graph))
    process = run_desim(command, "-g", "input.graph", "--format", "json", cwd=directory,
                        env=make_plugin_environment(directory))
    if process.returncode != 0:
        return None
    output = json.loads(process.stdout)
    output.pop("inputs", None)
    output["notes"] = process.stderr
    return {**output, "files": {path.name: path.read_text() for path in directory.glob("out/*")}}


class Host:
    def __init__(self, directory, plugin_type, host, command):
        self.directory, self.plugin_type, self.command = directory, plugin_type, command
        self.graph = build_graph(plugin_type, host)
        self.output = capture_output(directory, self.graph, command)
        self.resolved = (self.output or {}).get("graph", self.graph)

    def is_changed_by(self, name, parameter):
        kind, key = self.plugin_type.split("/")[0], parameter["name"]
        full_name = f"{self.plugin_type}.{name}"
        is_limit = any(fnmatch(full_name, pattern) for pattern in CASES["limits"])
        ignored_keys = {"graph"} if full_name in CASES["diagnostics"] else {"graph", "notes"}
        resolved = find_settings(self.resolved, kind, name)
        if self.output is None or resolved is None:
            return False
        for value in generate_values(full_name, parameter, resolved.get(key)):
            graph = copy.deepcopy(self.graph)
            settings = find_settings(graph, kind, name)
            if settings is None:
                return False
            settings[key] = value
            output = capture_output(self.directory, graph, self.command)
            if output is None and is_limit:
                return True
            if output and any(output.get(part) != self.output.get(part)
                              for part in {*output, *self.output} - ignored_keys):
                return True
        return False


@pytest.mark.parametrize("plugin_type", PLUGIN_TYPES)
def test_every_parameter_changes_some_graph(directory, plugin_type):
    remaining = dict(list_parameters(run_for_json("info", plugin_type)["parameters"]))
    hosts = CASES["hosts"].get(plugin_type) or CASES["hosts"].get(plugin_type.split("/")[0], [])
    for command in ("run", "check"):
        for spec in hosts:
            if remaining:
                host = Host(directory, plugin_type, spec, command)
                remaining = {name: parameter for name, parameter in remaining.items()
                             if not host.is_changed_by(name, parameter)}
    assert not remaining, f"without effect: {list(remaining)}"
