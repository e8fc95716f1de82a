"""Settings of collective workloads, algorithms and schedule commands that cannot take effect."""

import json

import pytest
from harness import (EXAMPLES, run_desim, run_for_error, make_graph_arguments, get_rejection,
                     run_graph)

GRAPH = "collective.graph"
PAIR = "topology={type: switch, ranks: 2}"
SIZES = "workload.sizes=[[0B, 4B], [8B, 0B]]"
SEND = "workload.op=send"
SCHEDULES = EXAMPLES / "schedules"


@pytest.mark.parametrize("setting, without_effect, with_effect", [
    ("workload.root=2", [], ["workload.op=reduce"]),
    ("workload.peer=2", ["workload.op=broadcast"], [SEND]),
    ("workload.element=8B", [SEND], []),
    ("workload.group_stride=2", [], ["workload.group_size=2"]),
    ("workload.pieces_in_flight=2", [], ["workload.pieces=2"]),
    (SIZES, [PAIR], [PAIR, "workload.op=alltoall"]),
    ("workload.size=8B", [PAIR, "workload.op=alltoall", SIZES], [PAIR]),
    ("collective.rings=2", ["topology={type: switch, ranks: 4}"], []),
    ("collective.rings=2", ["topology={type: ring, ranks: 5}"],
     ["topology={type: cluster, nodes: 2, gpus: 2}"]),
    ("collective.chunks=2", [SEND], []),
    ("collective.window=3", ["collective=direct", "workload.group=0-3"], ["collective=direct"]),
    ("collective.barrier=true", ["collective=multitree", "workload.op=allgather"],
     ["collective=multitree"]),
    ("runtime.in_flight=1", ["runtime=tasks", SEND], ["runtime=tasks"]),
])
def test_setting_is_rejected_only_without_effect(setting, without_effect, with_effect):
    assert f"{setting.partition('=')[0]}: has no effect" in get_rejection(
        GRAPH, *without_effect, setting)
    assert run_graph(GRAPH, *with_effect, setting)["time_ps"] > 0


@pytest.mark.parametrize("task, key", [
    ({"op": "allreduce", "peer": 1}, "peer"), ({"op": "allreduce", "tag": 1}, "tag"),
    ({"op": "allreduce", "flops": 5}, "flops"), ({"op": "allreduce", "time": "1us"}, "time"),
    ({"op": "compute", "group": [0, 1]}, "group"), ({"op": "send", "element": "2B"}, "element")])
def test_task_key_without_effect_is_rejected(task, key):
    workload = json.dumps({"type": "tasks", "tasks": [{"op": "compute", "time": "1us"}, task]})
    assert f"tasks[1].{key}: has no effect" in get_rejection(GRAPH, f"workload={workload}")


def test_nested_key_without_effect_is_rejected():
    assert "also[0].root: has no effect" in get_rejection(GRAPH, "workload.also=[{root: 1}]")
    levels = "collective={type: hierarchical, levels: {type: direct, window: 9}}"
    assert "window: has no effect" in get_rejection(GRAPH, levels)


def test_dropped_setting_gives_the_default_result(tmp_path):
    graph = tmp_path / "rings.graph"
    graph.write_text(
        run_desim(*make_graph_arguments(GRAPH, "collective.rings=2"), "--print-graph").stdout)
    switch = "topology={type: switch, ranks: 4}"
    process = run_desim(*make_graph_arguments(graph, switch), "--format", "json")
    assert "dropped rings" in process.stderr
    assert json.loads(process.stdout)["results"] == run_graph(GRAPH, switch)["results"]


def test_schedule_file_setting_without_effect_is_rejected(tmp_path):
    barrier = "schedule-teccl.graph", "collective.barrier=true"
    assert "has only one phase" in get_rejection(*barrier, "workload.op=allgather")
    assert run_graph(*barrier, "workload.op=allreduce")["time_ps"] > 0
    assert "names no links" in get_rejection("schedule-msccl.graph", "collective.reroute=true")
    path = tmp_path / "ring.json"
    assert run_desim("export", "-g", GRAPH, "-o", path).returncode == 0
    for key in "barrier", "pad":
        assert "states its own" in get_rejection(
            GRAPH, f"collective={{type: file, path: {path}, {key}: true}}")


@pytest.mark.parametrize("arguments", [
    ["export", "-g", GRAPH, "--plain"],
    ["verify", str(SCHEDULES / "ring4.teccl.json"), "--size", "4MB"],
    ["verify", str(SCHEDULES / "ring4.teccl.json"), "--op", "allgather"],
    ["verify", "ring", "--topology", "{type: cluster}", "--ranks", "4"]])
def test_command_option_without_effect_is_rejected(arguments):
    assert "has no effect" in run_for_error(2, *arguments)
