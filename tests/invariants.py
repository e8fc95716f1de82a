"""Runs a graph given as a dictionary, and asserts what must hold for every run."""

import copy
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path

from harness import run_desim

INEFFECTIVE_INPUT = re.compile(r": (\w+)(?:\.(\w+))?: has no effect")


def get_type(graph, component):
    return str(graph["components"].get(component, {}).get("type", ""))


def replace_components(graph, **components):
    """A copy of `graph` with the named components replaced, or removed where None."""
    merged = {**copy.deepcopy(graph["components"]), **components}
    return {**graph, "components": {name: spec for name, spec in merged.items() if spec}}


def assert_termination(graph, process):
    """A run gives a result or a rejection. Two routings promise no deadlock freedom on flit."""
    may_deadlock = (get_type(graph, "network") == "flit"
                    and get_type(graph, "routing") in ("shortest-path", "lowest-latency"))
    if not (may_deadlock and process.returncode == 1 and "deadlock" in process.stderr):
        assert process.returncode in (0, 2), (process.stderr, json.dumps(graph))
        assert process.returncode == 0 or process.stderr.strip()


def assert_statistics(result):
    statistics = result["results"]
    workload = statistics["workload"]
    assert workload.get("time_ps", 0) >= workload.get("bound_ps", 0), json.dumps(result["graph"])
    assert workload.get("verified", True)
    for component, values in statistics.items():
        for name, value in values.items():
            if isinstance(value, (int, float)):
                assert math.isfinite(value), (component, name)
                assert value >= 0 or name == "above_bound_fraction", (component, name)
                assert value <= 1 + 1e-9 or not name.endswith("use_fraction"), (component, name)
    if "power" in statistics:
        parts = [value for name, value in statistics["power"].items() if name.endswith("_energy_J")]
        assert math.isclose(sum(parts), statistics["power"]["energy_J"], rel_tol=1e-6)


@dataclass
class Runner:
    directory: Path

    def write_graph(self, graph):
        path = self.directory / "input.graph"
        path.write_text(json.dumps(graph))
        return path

    def run_process(self, graph, *arguments):
        process = run_desim("-g", self.write_graph(graph), "--format", "json", *arguments)
        assert_termination(graph.get("graph", graph), process)
        return process

    def try_run(self, graph, *arguments):
        """The result, with its statistics checked; None if the graph is rejected."""
        process = self.run_process(graph, *arguments)
        if process.returncode != 0:
            return None
        result = json.loads(process.stdout)
        assert_statistics(result)
        return result

    def run(self, graph, *arguments):
        result = self.try_run(graph, *arguments)
        assert result, (self.run_process(graph, *arguments).stderr, json.dumps(graph))
        return result

    def remove_ineffective_inputs(self, graph):
        """Removes each setting and component that desim rejects as having no effect."""
        graph = copy.deepcopy(graph)
        while match := INEFFECTIVE_INPUT.search(
                run_desim("check", "-g", self.write_graph(graph)).stderr):
            component, key = match.groups()
            if key:
                del graph["components"][component][key]
            else:
                del graph["components"][component]
        return graph
