"""Invariants of seeded random training jobs and Chakra traces. DESIM_SEEDS selects the seeds."""

import json
import math
import random

import pytest
from chakra_traces import ALLGATHER, ALLREDUCE, COLLECTIVE, COMPUTE, encode_node, write_replay
from harness import US, run_for_json, run_graph
from invariants import Runner, assert_statistics, replace_components
from random_graphs import get_seeds


def generate_training_job(rng):
    """The options of `desim train`, and the model under the key "model"."""
    tp, pp, dp, cp = (rng.choice(choices) for choices in ([1, 2, 4], [1, 2, 4], [1, 2], [1, 1, 2]))
    vpp = rng.choice([1, 2]) if pp > 1 else 1
    model = {"num_layers": pp * vpp * rng.randint(1, 2), "hidden_size": rng.choice([1024, 4096]),
             "num_attention_heads": 16, "num_query_groups": rng.choice([4, 16]),
             "ffn_hidden_size": rng.choice([2048, 8192]), "vocab_size": 32768,
             "seq_length": rng.choice([1024, 4096])}
    micro_batch = rng.choice([1, 2])
    job = {"model": model, "tp": tp, "pp": pp, "dp": dp, "cp": cp, "micro-batch": micro_batch,
           "global-batch": micro_batch * dp * pp * rng.randint(1, 2),
           "sharding": rng.choice(["none", "zero1"] + ["zero3"] * (pp == 1))}
    if vpp > 1:
        job["vpp"] = vpp
    if rng.random() < 0.3:
        model.update(num_experts=4, moe_router_topk=2, moe_ffn_hidden_size=1024)
        job["ep"] = rng.choice([1, dp])
    if tp > 1 and ("ep" in job or rng.random() < 0.5):
        job.update({"sp": True, "tp-overlap": rng.random() < 0.5})
    job.update({"dp-overlap": rng.random() < 0.5, "pp-overlap": pp > 1 and rng.random() < 0.5})
    return job


def run_training(directory, job, network_gbps=50):
    (directory / "model.yaml").write_text(json.dumps(job["model"]))
    (directory / "hardware.yaml").write_text(json.dumps({
        "gpu": "h100", "gpus_per_node": 4,
        "topology": {"dims": ["switch", "switch"], "size": [4, 64],
                     "bandwidth": [450, network_gbps], "latency": [250, 1000]}}))
    options = [f"--{key}" if value is True else f"--{key}={value}"
               for key, value in job.items() if key != "model" and value is not False]
    answer = run_for_json("train", directory / "model.yaml", "--hardware",
                          directory / "hardware.yaml", *options)
    assert_statistics(answer)
    return answer


@pytest.mark.parametrize("seed", get_seeds(divisor=5))
def test_training_invariants(tmp_path, seed):
    job = generate_training_job(random.Random(seed))
    baseline = run_training(tmp_path, job)
    report = baseline["results"]["workload"]
    step_ms = report["step_time_ms"]
    assert Runner(tmp_path).run(baseline) == baseline

    peak_flops = report["gpus"] * report["peak_tflops"] * 1e12
    assert step_ms / 1e3 >= report["model_flops_per_step"] / peak_flops
    assert math.isclose(report["compute_ms"] + report["collective_exposed_ms"]
                        + report["bubble_ms"], step_ms, rel_tol=1e-6)
    assert math.isclose(sum(report["by_op_type_ms"].values()) + report["bubble_ms"], step_ms,
                        rel_tol=1e-6)

    # The tolerance is that between the analytic evaluator and the simulation of every rank.
    faster = run_training(tmp_path, job, network_gbps=200)["results"]["workload"]
    assert faster["step_time_ms"] <= step_ms * 1.02
    recomputed = run_training(tmp_path, {**job, "recompute": "full"})["results"]["workload"]
    assert recomputed["compute_ms"] >= report["compute_ms"]
    assert recomputed["model_flops_per_step"] == report["model_flops_per_step"]
    doubled = run_training(tmp_path, {**job, "global-batch": 2 * job["global-batch"]})
    assert step_ms < doubled["results"]["workload"]["step_time_ms"] <= 2 * step_ms * 1.02


@pytest.mark.parametrize("seed", get_seeds(divisor=5))
def test_chakra_time_follows_the_dependencies(tmp_path, seed):
    """A chain of compute nodes, some followed by a collective, under any numbering of the nodes.
    Collectives run one at a time, so they form a single-server queue."""
    rng = random.Random(seed)
    rank_count, layer_count = rng.randint(2, 5), rng.randint(1, 8)
    ids = rng.sample(range(1, 1000), 2 * layer_count)
    trace = []
    compute_end_us = communication_end_us = 0
    for layer in range(layer_count):
        duration_us = rng.randint(1, 400)
        compute_end_us += duration_us
        trace.append(
            encode_node(ids[layer], COMPUTE, duration_us, data=ids[max(layer - 1, 0):layer]))
        if rng.random() < 0.7:
            # At 1 GB/s on a fully connected fabric, each phase moves one shard on every link.
            shard_us, operation = rng.randint(1, 300), rng.choice([ALLREDUCE, ALLGATHER])
            size = 1000 * shard_us * (rank_count if operation == ALLREDUCE else 1)
            trace.append(encode_node(ids[layer_count + layer], COLLECTIVE, data=[ids[layer]],
                                     comm_type=operation, comm_size=size))
            communication_end_us = (max(communication_end_us, compute_end_us)
                                    + shard_us * (2 if operation == ALLREDUCE else 1))
    rng.shuffle(trace)
    baseline = run_graph(write_replay(tmp_path, [trace] * rank_count))
    assert baseline["time_ps"] == max(compute_end_us, communication_end_us) * US

    runner = Runner(tmp_path)
    assert runner.run(baseline) == baseline
    on_flow = runner.run(replace_components(baseline["graph"], network={"type": "flow"}))
    assert math.isclose(on_flow["time_ps"], baseline["time_ps"], rel_tol=1e-6)
