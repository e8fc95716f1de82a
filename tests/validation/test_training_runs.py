"""`desim train` against measured training runs and collectives, and on SysSim's own files."""

import csv
import io
import json
import os
import shutil
from statistics import mean

import pytest

from harness import run_desim, get_reference_path, read_reference_rows, run_for_json
from training_fixtures import make_train_command, run_train

MACHINES = get_reference_path("llm/hardware.csv")
SAMPLES = get_reference_path("llm/samples")


def predict_reference_runs(name):
    """Each row of a reference table, with its prediction."""
    process = run_desim("train", "--runs", get_reference_path(name), "--machines", MACHINES,
                        "--format", "csv")
    assert process.returncode == 0, process.stderr
    predicted = {row["id"]: row for row in csv.DictReader(io.StringIO(process.stdout))}
    return [(row, predicted[row["id"]]) for row in read_reference_rows(name)]


def test_measured_runs_are_within_the_error_limits():
    pairs = predict_reference_runs("llm/measured.csv")
    time_errors = [abs(float(prediction["step_time_ms"]) / float(row["step_ms"]) - 1)
                   for row, prediction in pairs]
    memory_errors = [abs(float(prediction["peak_memory_gb"]) / float(row["peak_mem_GB"]) - 1)
                     for row, prediction in pairs if row["peak_mem_GB"]]
    assert (len(time_errors), len(memory_errors)) == (80, 24)
    assert mean(time_errors) <= 0.055
    assert mean(error <= 0.15 for error in time_errors) >= 0.9
    assert mean(memory_errors) <= 0.03
    assert [prediction["oom"] for row, prediction in pairs if row["peak_mem_GB"]] == ["false"] * 24

    # The fit evaluates the same model without a graph.
    fit = run_for_json("calibrate", get_reference_path("llm/measured.csv"), "--machines", MACHINES,
                       "--no-cross-validate")["runs"]
    assert fit["default_error_fraction"] == pytest.approx(mean(time_errors), rel=1e-4)
    assert fit["fitted_constants"] + 2 <= 20  # two more are fixed in layer_operators.c


def test_out_of_memory_runs_are_predicted():
    pairs = predict_reference_runs("llm/oom.csv")
    assert [prediction["oom"] for _, prediction in pairs] == ["true"] * 11


def test_intra_node_collectives_are_within_the_error_limit():
    fit = run_for_json("calibrate", "--collectives", get_reference_path("llm/nccl.csv"),
                       "--machines", MACHINES, "--no-cross-validate")["collectives"]
    assert fit["rows"] == sum(row["nodes"] == "1" for row in read_reference_rows("llm/nccl.csv"))
    assert fit["default_error_fraction"] <= 0.12
    assert fit["fitted_constants"] <= 8


def run_offline(model, hardware, cache):
    environment = {**os.environ, "HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}
    return run_train(model, hardware=hardware, env=environment)


def test_every_sample_file_runs(tmp_path):
    cached = tmp_path / "models--Qwen--Qwen3-8B"
    shutil.copytree(SAMPLES / "huggingface/Qwen/Qwen3-8B", cached / "snapshots/abc")
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("abc")
    models = {path.stem: run_offline(path, SAMPLES / "hardware/dgx_h100.yaml", tmp_path)
              for path in (SAMPLES / "models").glob("*.yaml")}
    assert len(models) == 6
    # SysSim's file omits the query and key norms of the 36 layers.
    assert models["qwen3-8b_hf"]["parameters"] == models["qwen3-8b"]["parameters"] + 36 * 2 * 128
    assert models["qwen3-8b_hf"]["forward_ms"] == pytest.approx(models["qwen3-8b"]["forward_ms"])
    assert models["llama3-8b"]["model_flops_per_step"] == pytest.approx(4.744e14, rel=1e-3)
    for hardware in (SAMPLES / "hardware").glob("*.yaml"):
        report = run_offline(SAMPLES / "models/llama3-8b.yaml", hardware, tmp_path)
        assert 0.3 < report["mfu"] < 0.65


@pytest.mark.parametrize("name, billions", [
    ("meta-llama/Meta-Llama-3.1-8B", 8.03), ("meta-llama/Meta-Llama-3.1-70B", 70.55),
    ("Qwen/Qwen3-1.7B", 1.72), ("Qwen/Qwen3-8B", 8.19), ("Qwen/Qwen3-30B-A3B", 30.53),
    ("mistralai/Mixtral-8x7B-v0.1", 46.70), ("openai-community/gpt2-large", 0.774),
    ("meta-llama/Meta-Llama-3.1-405B", 405.85)])
def test_configs_have_their_published_sizes(name, billions, tmp_path):
    report = run_offline(SAMPLES / "huggingface" / name / "config.json",
                         SAMPLES / "hardware/single_h100.yaml", tmp_path)
    assert report["parameters"] == pytest.approx(billions * 1e9, rel=2e-3)


def test_configs_have_the_counts_of_transformers_or_are_rejected_by_name():
    accepted_count = 0
    for row in read_reference_rows("llm/huggingface/expected.csv"):
        config = get_reference_path(f"llm/huggingface/{row['model']}/config.json")
        process = run_desim(*make_train_command(config), "--format", "json")
        if process.returncode == 0:
            accepted_count += 1
            parameters = json.loads(process.stdout)["results"]["workload"]["parameters"]
            assert parameters == int(row["transformers_5_17_parameters"]), row["model"]
        else:
            assert process.returncode == 2
            assert f"model_type is '{row['model_type']}'" in process.stderr
    assert accepted_count >= 25
