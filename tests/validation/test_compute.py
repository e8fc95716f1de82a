"""Systolic arrays against SCALE-Sim and against the SuperMesh paper's training runs."""

from collections import defaultdict
from itertools import accumulate

import pytest

from harness import (get_reference_path, make_grid_settings, needs_library, read_reference_rows,
                     run_graph)

SHAPE = ["ifmap_h", "ifmap_w", "filter_h", "filter_w", "channels", "filters", "stride"]
SCALESIM = read_reference_rows("compute/scalesim.csv") + read_reference_rows(
    "compute/scalesim-alexnet.csv")


def run_layers(rows, directory):
    """Runs rows that share an array and a kind as the layers of one file."""
    first = rows[0]
    columns = SHAPE if first["kind"] == "conv" else ["gemm_m", "gemm_n", "gemm_k"]
    path = directory / "layers.csv"
    path.write_text("".join(",".join(row[column] for column in ["id", *columns]) + ",\n"
                            for row in rows))
    keys = {"rows": "array_rows", "cols": "array_cols", "dataflow": "dataflow"}
    result = run_graph(
        "systolic.graph", f"workload.layers={path}", "accelerator.list_passes=true",
        *(f"accelerator.{key}={first[column]}" for key, column in keys.items()),
        *(f"accelerator.{key}_sram={first['sram_kib_each']}KiB" for key in ("input", "filter")))
    passes = result["results"]["accelerator"]["passes"]
    assert len(passes) == len(rows)
    return passes


@pytest.fixture(scope="module")
def scalesim_pairs(tmp_path_factory):
    groups = defaultdict(list)
    keys = ("kind", "dataflow", "array_rows", "array_cols", "sram_kib_each")
    for row in SCALESIM:
        groups[tuple(row[key] for key in keys)].append(row)
    directory = tmp_path_factory.mktemp("layers")
    return [pair for rows in groups.values() for pair in zip(rows, run_layers(rows, directory))]


def exceeds_sram(row):
    return row["sram_kib_each"] != "64" or row["id"].startswith("Conv")


def test_compute_cycles_equal_scalesim_last_cycle_index_plus_one(scalesim_pairs):
    assert len(scalesim_pairs) == 257
    for row, actual in scalesim_pairs:
        assert actual["compute_cycles"] == int(row["compute_cycles"]) + 1, row


def test_sram_counts_equal_scalesim_without_padding(scalesim_pairs):
    for row, actual in scalesim_pairs:
        assert actual["sram_input_reads"] == int(row["sram_ifmap_reads"]), row
        assert actual["sram_filter_reads"] == int(row["sram_filter_reads"]), row
        padding = 0
        if row["dataflow"] == "os":
            edges = int(row["array_rows"]) + int(row["array_cols"])
            steps = int(row["gemm_k"] or 0) or (
                int(row["filter_h"]) * int(row["filter_w"]) * int(row["channels"]))
            padding = actual["compute_cycles"] // (steps + edges - 2) * edges
        assert actual["sram_output_writes"] == int(row["sram_ofmap_writes"]) - padding, row


def test_dram_counts_match_scalesim(scalesim_pairs):
    names = {"input_reads": "ifmap_reads", "filter_reads": "filter_reads",
             "output_writes": "ofmap_writes"}
    for row, actual in scalesim_pairs:
        for name, scalesim_name in names.items():
            expected = pytest.approx(int(row[f"dram_{scalesim_name}"]),
                                     rel=0.04 if exceeds_sram(row) else 0)
            assert actual[f"dram_{name}"] == expected, (name, row)


@pytest.mark.parametrize("name, layers", {
    "alexnet": 5, "Googlenet": 58, "mobilenet": 27, "mobilnet_paper": 28, "dlrm_fwd": 8, "gpt2": 6,
    "vit_s": 5, "Resnet50": 54, "NCF_recommendation_short": 6, "UNet_maestro": 23}.items())
def test_scalesim_topology_files_are_read(name, layers):
    result = run_graph("systolic.graph",
                       f"workload.layers={get_reference_path(f'compute/samples/{name}.csv')}")
    assert result["results"]["workload"]["layer_count"] == layers


@pytest.mark.parametrize("name, rows, cols, dataflow, kib", [
    ("scale", 32, 32, "ws", 64), ("google", 256, 256, "os", 6144), ("eyeriss", 12, 14, "ws", 36)])
@needs_library("accelerator-systolic", "ini_parse_stream")
def test_scalesim_configurations_equal_explicit_settings(name, rows, cols, dataflow, kib):
    path = get_reference_path(f"compute/samples/{name}.cfg")
    from_file = run_graph("systolic.graph", f"accelerator.config={path}")["results"]
    from_settings = run_graph(
        "systolic.graph", f"accelerator={{type: systolic, rows: {rows}, cols: {cols}, "
        f"dataflow: {dataflow}, input_sram: {kib}KiB, filter_sram: {kib}KiB}}")["results"]
    if name == "google":  # 10 words per cycle: AlexNet's dense layers wait for their weights
        assert from_file["accelerator"]["stall_cycles"] > 0
        for key in ("compute_cycles", "dram_input_reads", "dram_filter_reads"):
            assert from_file["accelerator"][key] == from_settings["accelerator"][key]
    else:
        assert from_file == from_settings


def make_training_settings(row, samples):
    return [f"workload.layers={get_reference_path('compute/layers/' + row['layer_file'])}",
            "workload.mode=training", "workload.round=down", f"workload.samples={samples}",
            f"accelerator.rows={row['array']}", f"accelerator.cols={row['array']}",
            f"accelerator.arrays={row['vaults']}", "accelerator.overlap=true"]


def test_training_cycles_match_supermesh_paper():
    for row in read_reference_rows("compute/training-compute.csv"):
        samples = int(row["batch"]) // int(row["nodes"])
        results = run_graph("systolic.graph", *make_training_settings(row, samples))["results"]
        assert results["workload"]["parameters"] == int(row["parameters"])
        assert results["accelerator"]["compute_cycles"] == pytest.approx(
            int(row["compute_cycles"]), rel=0.001), row


def test_gradient_completion_cycles_match_supermesh_paper():
    expected = defaultdict(dict)
    for row in read_reference_rows("compute/training-layers.csv"):
        expected[row["model"], row["array"]][int(row["layer_index"])] = int(
            row["backward_done_cycle"])
    for (model, array), done_cycles in expected.items():
        row = {"layer_file": f"{model}.csv", "array": array, "vaults": "1"}
        result = run_graph("systolic.graph", *make_training_settings(row, 1),
                           "accelerator.list_passes=true")
        passes = result["results"]["accelerator"]["passes"]
        ends = list(accumulate(layer_pass["compute_cycles"] for layer_pass in passes))
        for layer, cycle in done_cycles.items():
            assert ends[-1 - 2 * layer] == pytest.approx(cycle, rel=0.002), (model, array, layer)


def run_figure_12_epoch(row):
    topology = {"mesh": "mesh", "SM_Bi": "supermesh-bi", "SM_Alter": "supermesh-alter"}
    result = run_graph("supermesh64.graph", "workload={type: dnn, dataset: 1281167}",
                       *make_training_settings(row, 16),
                       *make_grid_settings(topology[row["topology"]], 6),
                       f"collective.type={'tto' if row['topology'] == 'mesh' else 'supermesh'}")
    return float(result["results"]["workload"]["epoch_ps"]) / 1000


@pytest.mark.parametrize("row", [
    row for row in read_reference_rows("compute/training.csv")
    if row["figure"] == "12" and row["model"] == "densenet201"
], ids=lambda row: f"{row['topology']}-{row['array']}")
def test_epoch_cycles_match_supermesh_figure_12(row):
    """tests/bench/bench_compute.py runs the other three networks."""
    assert run_figure_12_epoch(row) == pytest.approx(int(row["total_cycles"]), rel=0.01)
