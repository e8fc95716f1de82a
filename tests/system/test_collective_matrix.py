"""Every algorithm on every topology, for every operation, at sizes that do not divide evenly. Each
run is verified and no faster than its bound, or is rejected with the condition that it violates."""

import json

import pytest
from fabric_fixtures import OPS
from harness import ROOTED_OPS, run_desim, make_graph_arguments, run_for_json

FILE_BASED_TYPES = {"file", "schedule"}
# Small shapes for the families that have no `ranks`, or no 3x5 grid. Others keep their defaults.
SHAPES = {
    "cluster": "nodes: 3, gpus: 2",
    "dims": "levels: [{shape: ring, size: 3}, {shape: switch, size: 2}]",
    "dragonfly": "groups: 3, routers: 2, concentration: 1, global_links: 1",
    "fat-tree": "arity: 3, levels: 2",
    "hypercube": "ranks: 8",
    "cmesh": "rows: 2, cols: 4",
    "flattened-butterfly": "rows: 2, cols: 3, concentration: 1",
    **dict.fromkeys(["kite", "kite-medium", "double-butterfly"],
                    "rows: 4, cols: 4, concentration: 1"),
    **dict.fromkeys(["ring", "switch", "fully-connected"], "ranks: 7"),
    **dict.fromkeys(["mesh", "torus", "folded-torus", "supermesh-uni"], "rows: 3, cols: 5"),
    **dict.fromkeys(["supermesh-bi", "supermesh-alter"], "rows: 3, cols: 3"),
    **dict.fromkeys(["supermesh-partial-bi", "supermesh-partial-alter"], "rows: 4, cols: 4"),
}
IRREGULAR_TOPOLOGIES = [f"ring, ranks: {count}" for count in (2, 3, 5, 6, 12, 24)] + [
    "mesh, rows: 3, cols: 3", "mesh, rows: 1, cols: 7"]
UNIVERSAL_ALGORITHMS = {"ring", "direct", "hierarchical"}
SAMPLED_ALGORITHMS = {"auto"}  # it runs the others, so a sample of the cases is enough


def list_types(kind):
    names = (row["type"].partition("/")[2] for row in run_for_json("list", kind))
    return [name for name in names if name not in FILE_BASED_TYPES]


TOPOLOGIES = [
    f"{name}, {SHAPES[name]}" if name in SHAPES else name for name in list_types("topology")]
CASES = [(topology, op) for topology in TOPOLOGIES for op in OPS] + [
    (topology, "allreduce") for topology in IRREGULAR_TOPOLOGIES]


@pytest.mark.parametrize("algorithm", list_types("collective"))
def test_algorithm_is_verified_or_rejected(algorithm):
    success_count = 0
    cases = CASES[::13] if algorithm in SAMPLED_ALGORITHMS else CASES
    for index, (topology, op) in enumerate(cases):
        process = run_desim(*make_graph_arguments(
            "collective.graph", f"topology={{type: {topology}}}",
            f"collective={{type: {algorithm}}}", f"workload.op={op}",
            *(["workload.root=1"] if op in ROOTED_OPS else []),
            f"workload.size={4 * (100_003, 1_001, 3, 100_003, 17)[index % 5]}B",
            f"network.type={('packet', 'flow')[index // 7 % 2]}", "link.latency=1ns"),
            "--format", "json")
        case = topology, op, process.stderr
        if process.returncode == 0:
            workload = json.loads(process.stdout)["results"]["workload"]
            assert workload["verified"] and workload["time_ps"] >= workload["bound_ps"], case
            success_count += 1
        else:
            assert process.returncode == 2 and process.stdout == "", case
            assert algorithm not in UNIVERSAL_ALGORITHMS, case
            assert "collective" in process.stderr and "does not say why" not in process.stderr, case
    assert success_count > 0
