"""Hugging Face configurations, and the cost of windowed and expert layers."""

import json

import pytest

from harness import run_desim, run_for_error, write_graph
from training_fixtures import ONE_SEQUENCE, make_train_command, run_train, run_workload, write_text

FLAGS = f"{ONE_SEQUENCE} --seq-length 8192"
SMALL = {"num_hidden_layers": 6, "hidden_size": 64, "num_attention_heads": 4, "head_dim": 16,
         "num_key_value_heads": 2, "vocab_size": 100, "intermediate_size": 96}
ATTENTION = 2 * 64 * 16 * (4 + 2) + 2 * 64  # with the layer's norms
MLP = 3 * 64 * 96
EMBEDDING_AND_HEAD = 2 * 100 * 64 + 64


def write_config(directory, config):
    text = config if isinstance(config, str) else json.dumps(config)
    return write_text(directory / "config.json", text)


def train_config(directory, config, flags=""):
    return run_train(write_config(directory, config), f"{FLAGS} {flags}")


# The expected counts are from transformers. A size that is not given has the family default.
@pytest.mark.parametrize("config, expected", [
    ({"model_type": "llama"}, 6_738_415_616),
    ({"model_type": "mistral"}, 7_241_732_096),
    ({"model_type": "mixtral"}, 46_702_792_704),
    ({"model_type": "qwen2_moe"}, 14_315_784_192),
    ({"model_type": "qwen3_moe", "num_hidden_layers": 48, "head_dim": 128}, 30_532_122_624),
    ({"model_type": "qwen3", "num_hidden_layers": 28, "hidden_size": 1024,
      "num_attention_heads": 16, "num_key_value_heads": 8, "intermediate_size": 3072,
      "tie_word_embeddings": True}, 596_049_920),
    ({"model_type": "qwen2", "num_hidden_layers": 28, "hidden_size": 3584, "vocab_size": 152064,
      "num_attention_heads": 28, "num_key_value_heads": 4, "intermediate_size": 18944},
     7_615_616_512),
    ({"model_type": "phi3"}, 3_821_079_552),
    ({"model_type": "olmo2", "vocab_size": 100352}, 7_298_617_344),
    ({"model_type": "gemma"}, 8_537_680_896),
    ({"model_type": "gpt_oss"}, 116_829_156_672),
    ({"model_type": "gpt_neox"}, 20_554_567_680),
    ({"model_type": "gpt2"}, 124_439_808),
    ({"model_type": "gpt2", "hidden_size": 1024, "n_layer": 24, "n_head": 16}, 354_823_168),
])
def test_family_defaults_give_the_published_parameter_count(tmp_path, config, expected):
    assert train_config(tmp_path, config)["parameters"] == expected


@pytest.mark.parametrize("keys, layer_parameters", [
    ({"num_experts": 8, "num_experts_per_tok": 2, "n_layer": 1, "n_inner": 7, "qkv_bias": True},
     ATTENTION + MLP),
    ({"num_key_value_heads": None}, 4 * 64 * 64 + 2 * 64 + MLP),
    ({"attention_bias": True}, ATTENTION + MLP + (4 + 2 * 2) * 16 + 64),
    ({"mlp_bias": True}, ATTENTION + MLP + 2 * 96 + 64),
])
def test_llama_reads_only_its_own_keys(tmp_path, keys, layer_parameters):
    report = train_config(tmp_path, {"model_type": "llama", **SMALL, **keys})
    assert report["parameters"] == 6 * layer_parameters + EMBEDDING_AND_HEAD


@pytest.mark.parametrize("keys, moe_layers", [
    ({"decoder_sparse_step": 4}, [3]),
    ({"mlp_only_layers": [0, 1, 40]}, [2, 3, 4, 5]),
    ({"decoder_sparse_step": 2, "mlp_only_layers": [5]}, [1, 3]),
    ({"decoder_sparse_step": 7}, []),
    ({"num_local_experts": 0}, []),
])
def test_moe_layers_are_assigned_to_their_stages(tmp_path, keys, moe_layers):
    config = {"model_type": "qwen3_moe", **SMALL, "num_experts": 8, "num_experts_per_tok": 2,
              "moe_intermediate_size": 32, **keys}
    layers = [ATTENTION + 2 * 16 + (8 * (3 * 64 * 32 + 64) if i in moe_layers else MLP)
              for i in range(6)]
    report = train_config(tmp_path, config, "--pp 6")
    assert report["parameters"] == sum(layers) + EMBEDDING_AND_HEAD
    assert [stage["param_gb"] for stage in report["stage_memory"][1:5]] == pytest.approx(
        [2e-9 * count for count in layers[1:5]])


@pytest.mark.parametrize("entries", [
    '"hidden_size": 8', r'"name": "\ud83d\ude00 \ud800 \\ud800 \u0000 \" NaN \/"',
    '"limits": [NaN, Infinity, -Infinity, 123456789012345678901234567890]'])
def test_json_is_read_as_python_reads_it(tmp_path, entries):
    text = "{\t" + entries + ",\n" + json.dumps({"model_type": "llama", **SMALL})[1:]
    assert json.loads(text)["hidden_size"] == 64
    expected = 6 * (ATTENTION + MLP) + EMBEDDING_AND_HEAD
    assert train_config(tmp_path, text)["parameters"] == expected
    model = write_text(tmp_path / "model.yaml", "huggingface: config.json\n")
    assert run_train(model, FLAGS)["parameters"] == expected


@pytest.mark.parametrize("config, cause", [
    ({"model_type": "gpt2", "add_cross_attention": True}, "add_cross_attention"),
    ({"model_type": "llama", "hidden_size": None}, "hidden_size must not be null"),
    ({"model_type": "gpt_oss", "layer_types": ["full_attention"]}, "layer_types has 1"),
    ({"model_type": "qwen3", "layer_types": ["linear_attention"] * 32}, "'linear_attention'"),
    ({"architectures": ["LlamaForCausalLM"]}, "model_type is missing"),
])
def test_unsupported_config_is_rejected(tmp_path, config, cause):
    message = run_for_error(2, *make_train_command(write_config(tmp_path, config), FLAGS))
    assert cause in message and "config.json" in message


ENABLED = {"use_sliding_window": True, "max_window_layers": 4}
LAST_TWO = {"layer_types": ["full_attention"] * 4 + ["sliding_attention"] * 2}


@pytest.mark.parametrize("family, keys, windowed_count", [
    ("llama", {}, 0), ("mistral", {}, 6), ("mistral", {"sliding_window": None}, 0),
    ("mistral", {"sliding_window": 10_000}, 0), ("mistral", LAST_TWO, 2), ("mixtral", {}, 6),
    ("phi3", {}, 6), ("gpt_oss", {}, 3), ("gpt_oss", LAST_TWO, 2), ("qwen2", {}, 0),
    ("qwen2", ENABLED, 2), ("qwen2", {"use_sliding_window": True}, 0), ("qwen2_moe", ENABLED, 2),
    ("qwen3", {**ENABLED, "max_window_layers": 1}, 5), ("qwen3", {**ENABLED, **LAST_TWO}, 2),
    ("qwen3_moe", ENABLED, 6), ("qwen3_moe", {}, 0),
])
def test_each_family_selects_its_windowed_layers(tmp_path, family, keys, windowed_count):
    config = {"model_type": family, **SMALL, "sliding_window": 512, **keys}
    full = train_config(tmp_path, {**config, "sliding_window": 8192})
    command = make_train_command(write_config(tmp_path, config), f"{FLAGS} --print-graph")
    windowed = run_workload(write_text(tmp_path / "printed.graph", run_desim(*command).stdout))
    saved_flops = 12 * 8192 * windowed_count * (8192 - 512) * 64
    assert full["model_flops_per_step"] - windowed["model_flops_per_step"] == saved_flops


def test_overrides_extend_the_layer_pattern(tmp_path):
    layer_types = ["sliding_attention", "full_attention"] * 3
    config = {"model_type": "gpt_oss", **SMALL, "layer_types": layer_types}
    expected = train_config(tmp_path, {**config, "num_hidden_layers": 9, "layer_types": None})
    write_config(tmp_path, config)
    (tmp_path / "model.yaml").write_text("{huggingface: config.json, overrides: {num_layers: 9}}")
    assert run_train(tmp_path / "model.yaml", FLAGS) == expected


def run_two_stages(tmp_path, **workload):
    """Two stages of two layers, on a 1 TFLOP/s device with free memory."""
    return run_workload(write_graph(
        tmp_path, topology={"type": "fully-connected", "ranks": 2},
        accelerator={"type": "roofline", "peak": "1TFLOP/s", "bandwidth": "1e24B/s",
                     "efficiency": 1},
        workload={"type": "transformer", "num_layers": 4, "hidden_size": 256, "vocab_size": 8,
                  "ffn_hidden_size": 512, "num_attention_heads": 4, "seq_length": 4000, "pp": 2,
                  "micro_batch": 1, "global_batch": 1, **workload}))


@pytest.mark.parametrize("ranks", ["stages", "all"])
@pytest.mark.parametrize("pattern, windowed_count, extra", [
    ([1], 4, {}), ([1, 0], 2, {"recompute": "selective"}),
    ([0, 1, 1, 1], 3, {"num_experts": 2, "moe_layer_freq": 2})])
def test_window_skips_the_scores_outside_it(tmp_path, ranks, pattern, windowed_count, extra):
    full = run_two_stages(tmp_path, ranks=ranks, **extra)
    windowed = run_two_stages(tmp_path, ranks=ranks, sliding_window=1000,
                              window_layer_pattern=pattern, **extra)
    skipped_scores = sum(max(0, keys - 1000) for keys in range(1, 4001))
    forward_equivalents = 1 + 2.5 + (1 if "recompute" in extra else 0)
    saved_ms = windowed_count * skipped_scores * 4 * 256 * forward_equivalents / 1e9
    assert full["step_time_ms"] - windowed["step_time_ms"] == pytest.approx(saved_ms, rel=1e-3)
    assert windowed["pp_stage_memory_gb"] == full["pp_stage_memory_gb"]
