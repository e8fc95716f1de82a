"""LLM training: one configuration, the search, every rank of 16,384, and cross-validation.

The peer `calculon` is a checkout of it; `calculon-python` is a Python with its numpy, pandas and
psutil, by default this one.
"""

import json
import os
import random
import re
import sys
from functools import partial
from pathlib import Path

from harness import DESIM, REFERENCE, run_desim, run_for_json
from measure import measure_peak_mib, get_peer, report_result, time_command, time_desim

MEGATRON_2021_FLAGS = "--dtype fp16 --attention fused_softmax --dropout --grad-bytes 2".split()
A100 = ["--hardware", "training/a100-cluster.yaml"]
LLAMA_405B = ("train training/llama3-405b.yaml --hardware training/h100-cluster.yaml --tp 8 "
              "--pp 16 --dp 128 --balance-ends --sp --sharding zero1 --dp-overlap --tp-overlap "
              "--recompute full --micro-batch 1 --global-batch 2048 --format json").split()
UNEVEN_SEARCH = ("train training/mixtral-8x7b.yaml --hardware training/h100-cluster.yaml --search "
                 "--gpus 24 --global-batch 96 --top 10 --format json").split()
GPT_1T = {"num_layers": 128, "hidden_size": 25600, "ffn_hidden_size": 102400,
          "num_attention_heads": 160, "vocab_size": 51200, "seq_length": 2048, "swiglu": False,
          "rope": False, "tie_word_embeddings": True}


def time_calculon(peers, *arguments, runs=1):
    python = peers.get("calculon-python", Path(sys.executable))
    return time_command([python, "bin/calculon", *arguments], runs, cwd=peers["calculon"],
                        env={**os.environ, "PYTHONPATH": "."})


def measure_one_configuration(peers, directory):
    """Calculon's own example: a trillion parameters on 3,072 GPUs."""
    (directory / "1t.yaml").write_text(json.dumps(GPT_1T))
    desim_run = time_desim("train", directory / "1t.yaml", *A100, *MEGATRON_2021_FLAGS,
                           *"--tp 4 --pp 64 --dp 12 --recompute full --micro-batch 4".split(),
                           "--global-batch", 3072, runs=10)
    report_result("one configuration, 1T on 3,072 GPUs", desim_run.wall_s * 1e3, "ms", maximum=20)
    report_result("one configuration, Llama 405B on 16,384 GPUs",
                  time_desim(*LLAMA_405B, runs=10).wall_s * 1e3, "ms", maximum=20)
    if get_peer(peers, "calculon"):
        peer_run = time_calculon(peers, "llm", "models/megatron-1T.json",
                                 "examples/3072_t4_p64_d12_mbs4_full.json", "systems/a100_80g.json",
                                 "-", runs=3)
        report_result("  the first in Calculon", peer_run.wall_s * 1e3, "ms")
        report_result("  speedup", peer_run.wall_s / desim_run.wall_s, "x", minimum=2)


def measure_search(peers, directory):
    """Calculon runs its README's search, on 5,128 GPUs; on 2,520 it has too many candidates.

    desim takes the same model and batch on 2,520, since 5,128 = 8 * 641 leaves it no valid layout.
    Both count the layouts that overflow memory.
    """
    desim_run = time_desim(
        "train", "training/gpt-530b.yaml", *A100, *MEGATRON_2021_FLAGS,
        *"--search --gpus 2520 --global-batch 2520 --top 1 --format json".split())
    statistics = desim_run.result["results"]["workload"]
    report_result(f"search, {statistics['candidates']} candidates, {statistics['fitting']} fit",
                  statistics["candidates"] / desim_run.cpu_s, "/CPU s")
    uneven_run = time_desim(*UNEVEN_SEARCH)
    uneven = uneven_run.result["results"]["workload"]
    report_result(
        f"search with uneven layouts, {uneven['candidates']} candidates, "
        f"{uneven['simulated']} on every rank", uneven["candidates"] / uneven_run.cpu_s, "/CPU s")
    if get_peer(peers, "calculon"):
        peer_run = time_calculon(peers, "llm-optimal-execution", "models/turing-530B.json", 5128,
                                 2520, "float16", "systems/a100_80g.json", directory / "best.json",
                                 "-m", "-c", 1)
        total, feasible = map(int, re.findall(r"(?:Total|Good) executions: (\d+)", peer_run.output))
        report_result(f"  Calculon, {total} candidates, {feasible} fit", total / peer_run.cpu_s,
                      "/CPU s")
        speedup = peer_run.cpu_s / desim_run.cpu_s
        report_result("  speedup", speedup * statistics["candidates"] / total, "x", minimum=20)
        report_result("  speedup, with uneven layouts",
                      peer_run.cpu_s / uneven_run.cpu_s * uneven["candidates"] / total, "x",
                      minimum=20)
        report_result("  speedup, counting only those that fit",
                      speedup * statistics["fitting"] / feasible, "x")


def measure_all_ranks():
    representative_ps = time_desim(*LLAMA_405B, runs=1).result["time_ps"]
    timing = time_command([DESIM, *LLAMA_405B, "--all-ranks"])
    report_result("Llama 405B, every rank of 16,384", timing.wall_s, "s", maximum=60)
    report_result("  memory", measure_peak_mib(*LLAMA_405B, "--all-ranks"), "MiB", maximum=4096)
    report_result("  difference from one rank for each stage",
                  100 * abs(timing.result["time_ps"] / representative_ps - 1), "%", maximum=1)


def make_train_arguments(rng, model, options):
    flags = ["--sp", "--tp-overlap", "--dp-overlap", "--pp-overlap"]
    return ["train", str(model), *(flag for flag in flags if rng.random() < 0.5),
            *(argument for key, value in options.items() for argument in (f"--{key}", str(value)))]


def generate_configuration(rng):
    choose = rng.choice
    model = choose(["llama3-8b", "llama3-70b", "mixtral-8x7b"])
    tp, cp, dp, pp = choose([1, 2, 4, 8]), choose([1, 2]), choose([1, 2, 4, 8]), choose([1, 2, 4])
    options = {
        "hardware": f"training/{choose(['a100', 'h100', 'gh200', 'b200', 'mi300x'])}-cluster.yaml",
        "tp": tp, "cp": cp, "dp": dp, "pp": pp, "vpp": choose([1, 2, 4]) if pp > 1 else 1,
        "ep": choose([1, 2, 8]) if "mixtral" in model else 1, "micro-batch": 1,
        "global-batch": dp * pp * choose([1, 2, 4]), "recompute": choose(["none", "full"]),
        "sharding": choose(["none", "zero1"] + ["zero3"] * (pp == 1)),
        "cp-comm": choose(["ring", "a2a"]), "format": "json"}
    return make_train_arguments(rng, f"training/{model}.yaml", options)


def generate_irregular_configuration(directory, rng):
    """A small model with degrees of 3 and 6, on nodes of 4, 6 or 8."""
    choose = rng.choice
    node_size, experts = choose([4, 6, 8]), choose([0, 0, 12])
    dp, pp = choose([1, 2, 3, 4, 6]), choose([1, 2, 3, 4, 6])
    (directory / "model.yaml").write_text(json.dumps({
        "num_layers": choose([12, 24]), "hidden_size": 1536, "num_attention_heads": 24,
        "seq_length": 3072, "ffn_hidden_size": 6144, "vocab_size": 50257, "num_experts": experts,
        "tie_word_embeddings": choose([True, False])}))
    (directory / "hardware.yaml").write_text(
        json.dumps({
            "gpu": "h100", "gpus_per_node": node_size, "topology": {
                "dims": [choose(["switch", "fully_connected"]), "switch"], "size": [node_size, 512],
                "bandwidth": [450, choose([25, 50])], "latency": [250, 1000]}}))
    return make_train_arguments(rng, directory / "model.yaml", {
        "hardware": directory / "hardware.yaml", "tp": choose([1, 2, 3, 4, 6, 8]),
        "cp": choose([1, 1, 2, 3]), "dp": dp, "pp": pp, "vpp": choose([1, 1, 2]),
        "ep": choose([1, 2, 3, 4, 6]) if experts else 1, "micro-batch": 1,
        "global-batch": dp * pp * choose([1, 2, 4]), "cp-comm": choose(["ring", "a2a"]),
        "sharding": choose(["none", "zero1"] + ["zero3"] * (pp == 1)), "format": "json"})


def measure_evaluator_agreement(name, generate_arguments, sample_count=300):
    rng = random.Random(1)
    differences = []
    all_ranks_count = 0
    while len(differences) < sample_count:
        arguments = generate_arguments(rng)
        default = run_desim(*arguments)
        if default.returncode != 2:
            result = json.loads(default.stdout)
            all_ranks_ps = json.loads(run_desim(*arguments, "--all-ranks").stdout)["time_ps"]
            differences.append(100 * abs(all_ranks_ps / result["time_ps"] - 1))
            all_ranks_count += result["results"]["runtime"]["tasks"] > 0
    report_result(f"--all-ranks against the default, {sample_count} {name} ({all_ranks_count} run "
                  "on every rank by default): mean", sum(differences) / sample_count, "%")
    report_result(f"  worst ({sum(difference > 1 for difference in differences)} exceed 1%)",
                  max(differences), "%", maximum=1)


def measure_cross_validation():
    directory = REFERENCE / "llm"
    if not directory.is_dir():
        print(f"  skipped: no reference data in {directory}")
        return
    fit = run_for_json("calibrate", directory / "measured.csv", "--collectives",
                       directory / "nccl.csv", "--machines", directory / "hardware.csv",
                       "--from-scratch")
    for name, target in (("runs", 5.5), ("collectives", 12)):
        report_result(f"mean error of the defaults on {name}",
                      100 * fit[name]["default_error_fraction"], "%", maximum=target)
        report_result(f"  cross-validated: {fit[name]['cross_validation']}",
                      100 * fit[name]["cross_validated_error_fraction"], "%")


def run_benchmarks(peers, directory):
    measure_one_configuration(peers, directory)
    measure_search(peers, directory)
    measure_evaluator_agreement("layouts", generate_configuration)
    measure_evaluator_agreement("small irregular layouts",
                                partial(generate_irregular_configuration, directory))
    measure_all_ranks()
    measure_cross_validation()
