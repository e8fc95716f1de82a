"""Memory stalls by operator, several workloads on one machine, and ranks that only relay."""

import json

import pytest

from harness import US, get_rejection, run_graph, write_graph

TRANSFORMER = {"type": "workload/transformer", "num_layers": 2, "hidden_size": 512,
               "ffn_hidden_size": 2048, "num_attention_heads": 8, "vocab_size": 4096,
               "seq_length": 256, "dp": 4, "micro_batch": 1, "global_batch": 4}
MESH = {"type": "mesh", "rows": 2, "cols": 2}
MEMORY_BANDWIDTH = 20e9


def write_graph_with_memories(directory, workload):
    path = write_graph(
        directory, topology=MESH, collective={"type": "ring"}, workload=workload,
        accelerator={"type": "systolic", "rows": 128, "cols": 128, "arrays": 4, "element": "2B"},
        memory={"type": "plain", "count": 4, "bandwidth": f"{MEMORY_BANDWIDTH:.0f}B/s"},
        power={"type": "table", "logic": "int8-45nm", "dram": "hbm2"})
    connection = {"from": "accelerator.memory", "to": "memory[*].host"}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"connect": [connection]}))
    return path


def test_each_operator_is_charged_its_own_memory_stalls(tmp_path):
    graph = write_graph_with_memories(tmp_path, TRANSFORMER)
    unsharded = run_graph(graph)["results"]["workload"]
    sharded = run_graph(graph, "workload.sharding=zero1")["results"]["workload"]
    # Adam moves 40 bytes per updated parameter, and clears a 4-byte gradient of every parameter.
    for report, bytes_per_parameter in ((unsharded, 44), (sharded, 14)):
        expected_ms = 1e3 * bytes_per_parameter * report["parameters"] / MEMORY_BANDWIDTH
        assert expected_ms <= report["optimizer_ms"] <= 1.02 * expected_ms
        assert report["by_op_type_ms"]["optimizer"] == pytest.approx(report["optimizer_ms"])
    assert sharded["forward_ms"] == pytest.approx(unsharded["forward_ms"])
    assert sharded["backward_ms"] == pytest.approx(unsharded["backward_ms"])


@pytest.mark.parametrize("settings", [
    [], ["workload.attention=unfused", "workload.dp_overlap=true"],
    ["faults={type: faults, slow_ranks: [1], slowdown: 3}"]])
@pytest.mark.parametrize("has_memory", [False, True])
def test_times_by_operator_type_add_up_to_the_step(tmp_path, settings, has_memory):
    graph = (write_graph_with_memories(tmp_path, TRANSFORMER) if has_memory
             else write_graph(tmp_path, topology=MESH, workload=TRANSFORMER))
    report = run_graph(graph, *settings)["results"]["workload"]
    assert sum(report["by_op_type_ms"].values()) + report["bubble_ms"] == pytest.approx(
        report["step_time_ms"])


def test_memory_stalls_hide_host_time(tmp_path):
    graph = write_graph_with_memories(tmp_path, TRANSFORMER)
    report = run_graph(graph, "workload.attention=unfused",
                       "workload.host_layer=800us")["results"]["workload"]
    assert report["by_op_type_ms"]["host"] == 0


def test_power_model_rejects_simulating_one_rank_per_stage(tmp_path):
    graph = write_graph(tmp_path, topology=MESH, workload=TRANSFORMER,
                        power={"type": "table", "link_energy": "1pJ/bit"})
    assert run_graph(graph)["results"]["power"]["energy_J"] > 0
    assert "power models" in get_rejection(graph, "workload.ranks=stages")


def write_two_workloads(directory, first, second, **components):
    return write_graph(directory, topology=MESH, runtime={"type": "tasks"},
                       second_runtime={"type": "runtime/tasks"}, workload=first,
                       second=second | {"runtime": "second_runtime"}, **components)


def create_compute_workload(ranks, **cost):
    return {"type": "workload/tasks", "tasks": [{"op": "compute", "ranks": ranks, **cost}]}


def test_two_transformers_on_one_runtime_are_rejected(tmp_path):
    graph = write_graph(tmp_path, topology=MESH, workload=TRANSFORMER, second=TRANSFORMER)
    assert "a runtime of its own" in get_rejection(graph)
    assert "other workloads" in get_rejection(graph, "workload.ranks=stages", "second.ranks=stages")


def test_a_transformer_shares_links_with_another_workload(tmp_path):
    network = {"type": "flow"}
    alone = run_graph(write_graph(tmp_path, topology=MESH, workload=TRANSFORMER, network=network))
    background = {"type": "workload/collective", "op": "allreduce", "size": "1GB"}
    shared = run_graph(write_two_workloads(tmp_path, TRANSFORMER, background, network=network))
    assert (shared["results"]["workload"]["collective_exposed_ms"]
            > 1.5 * alone["results"]["workload"]["collective_exposed_ms"])


def test_workloads_queue_for_a_shared_accelerator(tmp_path):
    workload = create_compute_workload([0, 1], flops=1e6)
    accelerator = {"type": "roofline", "peak": "1TFLOP/s", "efficiency": 1}
    graph = write_two_workloads(tmp_path, workload, workload, accelerator=accelerator)
    assert run_graph(graph)["time_ps"] == pytest.approx(2 * US, abs=2)


def test_fixed_duration_compute_cannot_share_a_rank(tmp_path):
    first = create_compute_workload([0, 1], time="1us")
    disjoint = create_compute_workload([2, 3], time="1us")
    assert run_graph(write_two_workloads(tmp_path, first, disjoint))["time_ps"] == US
    overlapping = create_compute_workload([1, 2], time="1us")
    assert "rank 1 also computes" in get_rejection(write_two_workloads(
        tmp_path, first, overlapping))


def test_accepted_rate_counts_only_the_workloads_own_packets(tmp_path):
    traffic = {"type": "workload/synthetic", "rate": 0.05}
    results = run_graph(
        write_graph(tmp_path, topology=MESH, network={"type": "flit"}, workload=traffic,
                    second=traffic))["results"]
    assert results["workload"]["accepted_flit_rate"] == pytest.approx(0.05, rel=0.15)


@pytest.mark.parametrize("workload", [
    {"type": "dnn", "layers": "networks/vgg19-cifar.yaml", "mode": "training", "gradient": "1B"},
    {"type": "tasks", "tasks": [{"op": "compute", "flops": 1e9, "size": "1MB"},
                                {"op": "allreduce", "size": "1MB"}]}])
def test_an_excluded_rank_does_not_compute(tmp_path, workload):
    graph = write_graph_with_memories(tmp_path, workload)
    all_ranks = run_graph(graph)["results"]
    three_ranks = run_graph(graph, "collective={type: tto, chunk: 1MB}")["results"]
    assert three_ranks["accelerator"]["macs"] == all_ranks["accelerator"]["macs"] * 3 / 4
    assert three_ranks["memory"]["read_bytes"] == all_ranks["memory"]["read_bytes"] * 3 // 4
    assert three_ranks["power"]["memory_energy_J"] == pytest.approx(
        all_ranks["power"]["memory_energy_J"] * 3 / 4)
    assert three_ranks["workload"]["compute_ps"] == all_ranks["workload"]["compute_ps"]


def test_an_excluded_rank_whose_results_are_needed_is_rejected(tmp_path):
    tasks = [{"op": "compute", "time": "1us"}, {"op": "allreduce", "size": "1MB"},
             {"op": "send", "ranks": [2], "peer": 0, "size": "1kB"},
             {"op": "receive", "ranks": [0], "peer": 2, "size": "1kB"}]
    workloads = [TRANSFORMER, {"type": "tasks", "tasks": tasks}]
    for workload in workloads:
        graph = write_graph(tmp_path, topology=MESH, collective={"type": "tto"}, workload=workload)
        assert "excludes rank 2" in get_rejection(graph)
