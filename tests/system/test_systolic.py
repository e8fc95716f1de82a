"""Systolic arrays, their memory, and the dnn workload with its YAML files."""

import itertools
import json
import random
from unittest.mock import ANY

import pytest

from harness import get_rejection, needs_library, run_for_json, run_graph, write_graph

CONFIG = ("[architecture_presets]\nArrayHeight: 8\nArrayWidth: 16\nDataflow: ws\n"
          "IfmapSramSzkB: 4\nFilterSramSzkB: 4\nOfmapSramSzkB: 4\n")
needs_inih = needs_library("accelerator-systolic", "ini_parse_stream")


def write_config(directory, text):
    (directory / "a.cfg").write_text(text)
    return f"accelerator.config={directory / 'a.cfg'}"


def write_network(directory, *layers):
    (directory / "network.yaml").write_text(json.dumps({"desim": 1, "layers": layers}))
    return f"workload.layers={directory / 'network.yaml'}"


def run_accelerator(*settings):
    return run_graph("systolic.graph", *settings)["results"]["accelerator"]


def write_system_graph(directory, ranks=1, **components):
    """Ranks on 1 GB/s links, with the memory connected if there is one."""
    defaults = {
        "topology": {"type": "fully-connected", "ranks": ranks},
        "link": {"type": "wire", "bandwidth": "1GB/s"}, "collective": {"type": "ring"},
        "accelerator": {"type": "systolic"},
        "workload": {"type": "dnn", "layers": "networks/alexnet.yaml"}}
    path = write_graph(directory, **(defaults | components))
    if "memory" in components:
        connection = {"from": "accelerator[*].memory", "to": "memory[*].host"}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"connect": [connection]}))
    return path


@pytest.mark.parametrize("layer, output, macs", [
    ({"input": "224x224x3", "filters": 64, "filter": 7, "stride": 2, "padding": 3},
     "112x112x64", 118_013_952),
    ({"input": "112x112x64", "filters": 64, "filter": 3, "stride": 2, "padding": 1, "groups": 64},
     "56x56x64", 1_806_336),
    ({"input": "32x32x8", "filters": 16, "filter": 3, "stride": [1, 2], "padding": 1},
     "32x16x16", 589_824),
])
def test_layer_output_shape_and_macs(tmp_path, layer, output, macs):
    layers = write_network(tmp_path, layer)
    assert f'"{output}"' in json.dumps(
        run_for_json("check", "-g", "systolic.graph", "--set", layers))
    assert run_accelerator(layers)["macs"] == macs


def test_cycles_of_a_single_fold(tmp_path):
    settings = [
        write_network(tmp_path, {"gemm": "4x4x4"}), "accelerator.rows=4", "accelerator.cols=4"]
    assert run_accelerator(*settings)["compute_cycles"] == 10
    assert run_accelerator(*settings, "accelerator.overlap=true")["compute_cycles"] == 11


@pytest.mark.parametrize("dataflow, fold_cycles, fill_cycles",
                         [("os", 8192 + 62, 0), ("ws", 8192 + 94, 94)])
def test_cycles_of_a_large_gemm(tmp_path, dataflow, fold_cycles, fill_cycles):
    settings = [
        write_network(tmp_path, {"gemm": "8192x8192x8192"}), f"accelerator.dataflow={dataflow}"]
    assert run_accelerator(*settings)["compute_cycles"] == 256 * 256 * fold_cycles
    overlapped = run_accelerator(*settings, "accelerator.overlap=true")
    assert 0 <= overlapped["compute_cycles"] - 256 * 256 * 8192 - fill_cycles <= 64
    assert 0.9999 < overlapped["use_fraction"] <= 1


@pytest.mark.parametrize("name, parameters", [
    ("alexnet", 60_954_656), ("resnet50", 25_502_912), ("resnet152", 60_040_384),
    ("mobilenet", 4_209_088), ("vgg19-cifar", 38_934_208), ("densenet201-cifar", 17_875_392),
    ("inception4-cifar", 41_095_008)])
def test_example_networks_have_published_parameter_counts(name, parameters):
    results = run_graph("systolic.graph", f"workload.layers=networks/{name}.yaml")["results"]
    assert results["workload"]["parameters"] == parameters


def test_only_inputs_covered_by_a_filter_window_are_read(tmp_path):
    shapes = list(itertools.product((5, 8), (1, 2, 3), (1, 2, 4), (0, 1, 2)))
    layers = [{"input": [size, size, 1], "filters": 1, "filter": taps, "stride": stride,
               "padding": padding} for size, taps, stride, padding in shapes]
    passes = run_accelerator(write_network(tmp_path, *layers),
                             "accelerator.list_passes=true")["passes"]
    for (size, taps, stride, padding), actual in zip(shapes, passes, strict=True):
        starts = range(-padding, size + padding - taps + 1, stride)
        covered = {start + tap for start in starts for tap in range(taps)} & set(range(size))
        assert actual["dram_input_reads"] == len(covered) ** 2, (size, taps, stride, padding)


def simulate_input_reads(shape, pass_name, dataflow, array_size, buffer):
    """SCALE-Sim's rule, word by word: lane i is skewed by i cycles; a full buffer is discarded."""
    size, _, channel_count = shape["input"]
    taps, stride, padding = shape["filter"], shape["stride"], shape["padding"]
    output_count = (size + 2 * padding - taps) // stride + 1
    filter_count = shape["filters"]
    # On one axis: the stored pixel at each coordinate, and the first coordinate of each window.
    stored = {x: x for x in range(size)}
    starts = [output * stride - padding for output in range(output_count)]
    if pass_name == "input gradient":
        channel_count, filter_count = filter_count, channel_count
        stored = {start + taps - 1: output for output, start in enumerate(starts)}
        starts = range(size)
    pixels = [[stored.get(start + tap) for tap in range(taps)] for start in starts]
    matrix = [[(y, x, channel) for y in ys for x in xs for channel in range(channel_count)]
              for ys in pixels for xs in pixels]
    if (dataflow == "ws") != (pass_name == "weight gradient"):
        matrix = [list(column) for column in zip(*matrix)]
    buffered = set()
    reads, length = 0, len(matrix[0])
    for _ in range(1 if dataflow == "is" else -(-filter_count // array_size)):
        for first in range(0, len(matrix), array_size):
            lanes = list(enumerate(matrix[first:first + array_size]))
            skew = 0 if dataflow == "is" else 1
            for word in (lane[cycle - i * skew] for cycle in range(length + array_size)
                         for i, lane in lanes if 0 <= cycle - i * skew < length):
                if None not in word and word not in buffered:
                    buffered = set() if len(buffered) == buffer else buffered
                    buffered.add(word)
                    reads += 1
    return reads


@pytest.mark.parametrize("seed", range(12))
def test_input_reads_match_word_level_sram_simulation(tmp_path, seed):
    choose = random.Random(seed).choice
    size, dataflow, buffer = choose([9, 12]), ["os", "ws", "is"][seed % 3], choose([150, 400, 900])
    shape = {
        "input": [size, size, choose([7, 16, 80])], "filters": choose([9, 20]),
        "filter": choose([2, 3]), "stride": choose([1, 1, 2]), "padding": choose([0, 1])}
    passes = run_accelerator(
        write_network(tmp_path, shape), "workload.mode=training", "accelerator.list_passes=true",
        f"accelerator.dataflow={dataflow}", "accelerator.rows=8", "accelerator.cols=8",
        f"accelerator.input_sram={2 * buffer}B")["passes"]
    for actual in passes:
        assert actual["dram_input_reads"] == pytest.approx(
            simulate_input_reads(shape, actual["pass"], dataflow, 8, buffer),
            rel=0.1), actual["pass"]


@pytest.mark.parametrize("sram", ["2B", "16GiB"])
@pytest.mark.parametrize("dataflow", ["os", "ws"])
def test_sram_simulation_of_a_large_layer_is_extrapolated(tmp_path, dataflow, sram):
    layers = write_network(tmp_path, {"input": "500000x500000x3", "filters": 40, "filter": 3})
    actual = run_accelerator(layers, f"accelerator.dataflow={dataflow}",
                             f"accelerator.input_sram={sram}")
    assert 2 * 3 * 500_000**2 - 2**33 <= actual["dram_input_reads"] <= actual["sram_input_reads"]


def test_cycle_count_overflow_is_rejected(tmp_path):
    layers = write_network(tmp_path, {"input": [2 ** 25, 2 ** 25, 1], "filters": 1})
    assert "past the limit" in get_rejection("systolic.graph", layers, "accelerator.rows=1",
                                             "accelerator.cols=65536")


def test_each_array_processes_one_sample_at_a_time():
    one = run_accelerator()
    five = run_accelerator("accelerator.arrays=4", "workload.samples=5")
    assert five["compute_cycles"] == 2 * one["compute_cycles"]
    assert five["macs"] == 5 * one["macs"]


@pytest.mark.parametrize("layer, message", [
    ({"input": "8x8", "filters": 1}, "input: expected a shape such as 224x224x3"),
    ({"input": "8x8x6", "filters": 4, "groups": 3}, "3 groups do not divide"),
    ({"input": "8x8x6", "filters": 4, "strides": 3}, "stride"),
    ({"input": "8x8x6", "filters": 4, "repeat": 2, "growth": 3}, "growth: has no effect"),
    ({"repeat": 1000, "layers": [{"gemm": "1x1x1", "repeat": 1000}]}, "more than 100000 layers"),
])
def test_invalid_yaml_layer_is_rejected(tmp_path, layer, message):
    text = get_rejection("systolic.graph", write_network(tmp_path, layer))
    assert "network.yaml:1" in text and message in text


@needs_inih
def test_a_setting_overrides_the_configuration_file(tmp_path):
    config = write_config(tmp_path, CONFIG.lower().replace(":", " =").replace("\n", "\r\n  "))
    assert run_accelerator(config, "accelerator.rows=4") == run_accelerator(
        "accelerator.rows=4", "accelerator.cols=16", "accelerator.dataflow=ws",
        "accelerator.input_sram=4KiB", "accelerator.filter_sram=4KiB")


@pytest.mark.parametrize("text, message", [
    (CONFIG.replace("ws", "rs"), "a.cfg:4: Dataflow: expected os, ws or is"),
    (CONFIG.replace(": 8", ": 0"), "a.cfg:2: ArrayHeight: expected 1 to"),
    (CONFIG.replace("ArrayWidth", "ArrayWdth"), "a.cfg:3: ArrayWdth: the key is unknown"),
    (CONFIG.replace("ArrayWidth", "; ArrayWidth"), "ArrayWidth is missing"),
    (CONFIG + "IfmapCustomLayout: True\n", "a.cfg:8: IfmapCustomLayout: conflicts"),
    (CONFIG + "InterfaceBandwidth: USER\n", "Bandwidth is missing"),
    (CONFIG + "ArrayHeight: 9\n", "a.cfg:8: ArrayHeight: line 2 gives another value"),
    (CONFIG + "SparsitySupport: true\n", "not modelled"),
    (CONFIG + "nonsense\n", "a.cfg:8: expected"),
])
@needs_inih
def test_invalid_configuration_file_is_rejected(tmp_path, text, message):
    assert message in get_rejection("systolic.graph", write_config(tmp_path, text))


def test_low_memory_bandwidth_causes_stalls(tmp_path):
    graph = write_system_graph(tmp_path, memory={"type": "plain"})
    baseline = run_accelerator()
    dram_bytes = sum(baseline[key] for key in baseline if key.startswith("dram_"))
    assert baseline["stall_cycles"] == 0
    for bytes_per_cycle in (1, 4, 100_000):
        result = run_graph(graph, f"memory.bandwidth={bytes_per_cycle}GB/s")
        actual, memory = result["results"]["accelerator"], result["results"]["memory"]
        cycles = actual["compute_cycles"] + actual["stall_cycles"]
        assert actual["compute_cycles"] == baseline["compute_cycles"]
        assert memory["read_bytes"] + memory["written_bytes"] == dram_bytes
        assert cycles == pytest.approx(result["time_ps"] / 1000, abs=1)
        bound = max(baseline["compute_cycles"], dram_bytes / bytes_per_cycle)
        assert bound <= cycles <= 1.02 * bound


def test_hbm_is_close_to_plain_memory_of_equal_bandwidth(tmp_path):
    settings = [write_network(tmp_path, {"gemm": "1x2048x2048"}), "accelerator.cols=2048"]
    vaults = run_graph(write_system_graph(tmp_path, memory={"type": "hbm", "count": 8}), *settings)
    plain = run_graph(
        write_system_graph(tmp_path, memory={"type": "plain", "bandwidth": "256GB/s"}), *settings)
    assert plain["results"]["accelerator"]["stall_cycles"] > 10_000
    assert 1 < vaults["time_ps"] / plain["time_ps"] < 1.25


def run_training(directory, *settings, **components):
    layers = write_network(directory, {"gemm": "512x64x64", "repeat": 8})
    result = run_graph(write_system_graph(directory, 4, **components), layers,
                       "workload.mode=training", *settings)
    return {**result["results"], "time_ps": result["time_ps"]}


def test_buckets_overlap_the_allreduce_with_the_backward_pass(tmp_path):
    unbucketed = run_training(tmp_path, "link.bandwidth=10GB/s")["workload"]
    bucketed = run_training(tmp_path, "link.bandwidth=10GB/s", "workload.bucket=16KiB")["workload"]
    transfer_ps, reduction_ps = 6 * 8 * 64 * 64 * 100, 3 * 8 * 64 * 64 // 4 // 32 * 1000
    exposed_ps = unbucketed["exposed_communication_ps"]
    assert exposed_ps == unbucketed["allreduce_ps"] == transfer_ps + reduction_ps
    assert unbucketed["iteration_ps"] == unbucketed["compute_ps"] + exposed_ps
    assert (unbucketed["buckets"], bucketed["buckets"]) == (1, 8)
    assert bucketed["compute_ps"] == unbucketed["compute_ps"]
    assert bucketed["exposed_communication_ps"] == exposed_ps // 8


def test_iteration_count_and_dataset_scale_the_time(tmp_path):
    one = run_training(tmp_path)
    three = run_training(tmp_path, "workload.iterations=3", "workload.dataset=9")
    assert three["time_ps"] == three["workload"]["epoch_ps"] == 3 * one["time_ps"]


def test_reduce_in_memory_adds_memory_traffic(tmp_path):
    memory = {"type": "plain", "count": 8}
    baseline = run_training(tmp_path, memory=memory)
    in_memory = run_training(tmp_path, "accelerator.reduce_in_memory=true", memory=memory)
    for key in ("read_bytes", "written_bytes"):
        assert in_memory["memory"][key] - baseline["memory"][key] == 3 * 8 * 64 * 64 * 4
    assert in_memory["time_ps"] > baseline["time_ps"]


def test_accelerator_per_rank_equals_shared_accelerator(tmp_path):
    memory = {"type": "hbm", "count": 8}
    shared = run_training(tmp_path, memory=memory)
    assert run_training(tmp_path, "accelerator.count=4", memory=memory) == shared


def test_indivisible_or_missing_memories_are_rejected(tmp_path):
    assert "a multiple of 4" in get_rejection(
        write_system_graph(tmp_path, 4, memory={"type": "plain", "count": 6}))
    assert "not connected" in get_rejection("systolic.graph", "accelerator.reduce_in_memory=true")


@pytest.mark.parametrize("dataflow, kib, bandwidth, scalesim_cycles", [
    ("os", 4, 2, 31940), ("os", 64, 10, 5434), ("ws", 64, 2, 22381), ("ws", 64, 10, 12032)])
@needs_inih
def test_configured_bandwidth_stalls_as_in_scalesim(
        tmp_path, dataflow, kib, bandwidth, scalesim_cycles):
    text = (CONFIG.replace(": 8", ": 16").replace(": 4", f": {kib}").replace("ws", dataflow)
            + f"Bandwidth: {bandwidth}\nInterfaceBandwidth: USER\n")
    layers = write_network(tmp_path, {"gemm": "1x128x512"})
    limited = run_accelerator(layers, write_config(tmp_path, text))
    assert limited["compute_cycles"] + limited["stall_cycles"] == pytest.approx(
        scalesim_cycles, rel=0.01)
    unlimited = run_accelerator(layers, write_config(tmp_path, text.replace("USER", "CALC")))
    assert unlimited == limited | {"stall_cycles": 0, "use_fraction": ANY}


@pytest.mark.parametrize("setting", [
    "accelerator.interleave=64B", "accelerator.output_sram=1MiB", "workload.bucket=1MiB",
    "workload.gradient=2B", "workload.round=down"])
def test_settings_without_effect_are_rejected(setting):
    assert f"{setting.split('=')[0]}: has no effect" in get_rejection("systolic.graph", setting)


def test_operator_energy_includes_sram_and_capacity_misses(tmp_path):
    workload = {"type": "transformer", "num_layers": 1, "hidden_size": 1024, "vocab_size": 1024,
                "ffn_hidden_size": 1024, "num_attention_heads": 8, "seq_length": 1024,
                "micro_batch": 1, "global_batch": 1}
    graph = write_system_graph(tmp_path, workload=workload, power={
        "type": "table", "sram_energy": "1pJ/bit", "memory_energy": "1pJ/bit"})
    small, large = (run_graph(graph, f"accelerator.input_sram={size}")["results"]
                    for size in ("2KiB", "16MiB"))
    # A 32 x 32 array reads two operands for every 32 MACs.
    assert large["power"]["sram_energy_J"] > 8e-12 * large["accelerator"]["macs"] / 16
    assert small["power"]["memory_energy_J"] > large["power"]["memory_energy_J"]


def test_transformer_cycles_scale_with_array_count():
    def run_transformer(arrays):
        return run_graph("training.graph", "workload.num_layers=1", "workload.ranks=all",
                         "accelerator={type: systolic, overlap: true}",
                         f"accelerator.arrays={arrays}")["results"]["accelerator"]

    one, four = run_transformer(1), run_transformer(4)
    assert 0.5 < one["use_fraction"] <= 1
    assert one["compute_cycles"] / four["compute_cycles"] == pytest.approx(4, rel=0.01)
