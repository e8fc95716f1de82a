"""Every column, key and option of `train` and `calibrate` takes effect or is rejected."""

import pytest

from harness import SOURCE, get_rejection, run_desim, run_for_error, run_for_json, run_graph
from training_fixtures import (A100, LLAMA, MIXTRAL, ONE_SEQUENCE, copy_with_line,
                               make_train_command, run_train, write_text)

FIRST_RELEASE = SOURCE / "tests/fixtures/0.1.0"
TWO_NODES = "--tp 8 --dp 2 --micro-batch 1 --global-batch 2"
ONE_NODE = "topology: {dims: [switch], size: [8], bandwidth: [300]}\ngpus_per_node: 8\n"
RUN = {"layers": 4, "hidden": 1024, "heads": 8, "ffn": 4096, "vocab": 1000, "seq": 512,
       "tp": 2, "pp": 2, "dp": 2, "sp": 1, "recompute": "full", "micro_batch": 2,
       "global_batch": 8, "step_ms": 20}


def write_table(path, *rows):
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    return write_text(path, "".join(",".join(map(str, line)) + "\n" for line in lines))


def make_runs_command(tmp_path, *rows):
    return ["train", "--runs", write_table(tmp_path / "runs.csv", *rows), "--hardware", A100]


def make_two_node_command(*settings, flags="", model=LLAMA, hardware=A100):
    return make_train_command(model, f"{TWO_NODES} {flags}", hardware, settings)


def get_step_ms(*settings, model=LLAMA, hardware=A100):
    return run_train(model, TWO_NODES, hardware, settings)["step_time_ms"]


@pytest.mark.parametrize("synonyms", [
    {"tp": "tp_size", "pp": "PP degree", "recompute": "ac", "layers": "n_layers"},
    {"tp": "tensor_parallel_size", "dp": "Data Parallel", "micro_batch": "mbs",
     "recompute": "activation_checkpointing", "step_ms": "Step time (ms)"},
    {"tp": "tensor-model-parallel-size", "sp": "sequence_parallel", "layers": "num_layers",
     "micro_batch": "micro_batch_size", "seq": "seq_len"},
])
def test_column_synonyms_give_the_same_result(tmp_path, synonyms):
    expected = run_for_json(*make_runs_command(tmp_path, RUN))
    renamed = {synonyms.get(title, title): cell for title, cell in RUN.items()}
    annotated = {**renamed, "model": "tiny", "Notes": "warm", "note_optimizer": "adam", "x": ""}
    assert run_for_json(*make_runs_command(tmp_path, annotated)) == expected


@pytest.mark.parametrize("cells, cause", [
    ({"zero_stage": 3}, "'zero_stage' is not known"),
    ({"offload": "cpu"}, "'offload' is not known"),
    ({"tp_size": 4}, "'tp' and 'tp_size' both give tp"),
    ({"topk": 2}, "topk: has no effect"),
    ({"rope": 1, "position": "learned"}, "contradict"),
    ({"experts": 4, "etp": 1}, "expert_tensor_parallel is 1"),
    ({"id": "a,b"}, "the row has 16 cells"),
])
def test_ineffective_column_is_rejected(tmp_path, cells, cause):
    command = make_runs_command(tmp_path, {**RUN, **cells})
    assert cause in run_for_error(2, *command)
    assert cause in run_for_error(2, "calibrate", *command[1:])


def test_table_without_header_is_rejected(tmp_path):
    command = make_runs_command(tmp_path, {"depth": 4})
    assert "with the column 'layers'" in run_for_error(2, *command)


def test_several_machines_need_a_table_of_machines(tmp_path):
    command = make_runs_command(tmp_path, *({**RUN, "hardware": name} for name in "ab"))
    assert "runs.csv:3: the column hardware has no effect" in run_for_error(2, *command)


def test_machine_and_collective_columns_are_validated(tmp_path):
    def make_calibrate_command(machine, timing):
        machines = write_table(tmp_path / "machines.csv", {
            "machine": "m", "gpu": "a100", "gpus_per_node": 8, "nvlink_GBps": 300, **machine})
        times = write_table(tmp_path / "times.csv", {
            "gpu": "a100", "num_gpus": 8, "op": "all_reduce", "size": 1024, "time (us)": 30,
            **timing})
        return ["calibrate", "--machines", machines, "--collectives", times]

    assert run_for_json(*make_calibrate_command({}, {}))["collectives"]["rows"] == 1
    assert "'rails' is not known" in run_for_error(2, *make_calibrate_command({"rails": 2}, {}))
    assert "gigabits" in run_for_error(2, *make_calibrate_command({"inter_Gbps": 200}, {}))
    assert "'hosts' is not known" in run_for_error(2, *make_calibrate_command({}, {"hosts": 2}))


@pytest.mark.parametrize("values, expected_peak", [
    ((1979, 3350, 989, 80), 989), ((1979, 3350, 989, 96), 989), ((653, 5200, 326.5, 192), 1307),
    ((1979, 8000, 989, 80), 1979), ((1979, 3350, 120, 80), 1979), ((1979, 3350, 989, 288), 1979),
    ((653, 2000, 326.5, 192), 653)])
def test_only_the_peaks_of_sample_gpus_are_corrected(tmp_path, values, expected_peak):
    keys = "peak_tflops_mm", "peak_memory_bandwidth_GBps", "peak_tflops_math", "gpu_memory_GB"
    hardware = write_text(tmp_path / "hardware.yaml", ONE_NODE + "".join(
        f"{key}: {value}\n" for key, value in zip(keys, values)))
    assert run_train(LLAMA, hardware=hardware)["peak_tflops"] == expected_peak


def test_inter_node_keys_add_a_switch_dimension(tmp_path):
    with_keys = write_text(tmp_path / "keys.yaml", ONE_NODE + "gpu: a100\n"
                           "inter_node_bandwidth_GBps: 80\ninter_node_latency_us: 7\n")
    with_topology = write_text(tmp_path / "topology.yaml",
                               "gpu: a100\ngpus_per_node: 8\ntopology: {dims: [switch, switch], "
                               "size: [8, 2], bandwidth: [300, 10], latency: [0, 7000]}")
    assert get_step_ms(hardware=with_keys) == get_step_ms(hardware=with_topology)


@pytest.mark.parametrize("original, line", [
    (A100, "inter_node_bandwidth_GBps: 1"), (A100, "inter_node_latency_us: 9"),
    (A100, "sfu_peak: 5"), (LLAMA, "moe_ffn_hidden_size: 64"), (LLAMA, "moe_layer_freq: 2"),
    (LLAMA, "window_layer_pattern: [1, 0]")])
def test_ineffective_key_is_rejected(tmp_path, original, line):
    path = copy_with_line(tmp_path, original, line)
    role = "hardware" if original == A100 else "model"
    message = run_for_error(2, *make_two_node_command(**{role: path}))
    assert f"{path.name}:9: " in message and f"{line.split(':')[0]}: has no effect" in message


def test_unknown_calibration_section_is_rejected(tmp_path):
    path = write_text(tmp_path / "mine.yaml", "desim_calibration: 1\namper: {ramp: 1}\n")
    message = run_for_error(2, *make_two_node_command(), "--calibration", path)
    assert "mine.yaml:2: 'amper' has no effect" in message


@pytest.mark.parametrize("settings", [
    ["topology={type: cluster, nodes: 2}"], ["topology.type=cluster"], ["topology={type: dims}"],
    ["topology.levels=[{shape: switch, size: 8}, {shape: switch, size: 4}]"],
    ["accelerator={type: roofline}"], ["workload={type: transformer}"]])
def test_replaced_component_inherits_the_rates(settings):
    assert get_step_ms(*settings) == pytest.approx(get_step_ms(), rel=1e-3)


def test_replaced_component_keeps_its_own_rates():
    assert get_step_ms("topology={type: cluster, nic_bandwidth: 1GB/s}") > 2 * get_step_ms()
    assert get_step_ms("accelerator={type: roofline, preset: b200}") < 0.7 * get_step_ms()
    slow, fast = (get_step_ms("topology={type: switch, ranks: 16}", f"link.bandwidth={rate}GB/s")
                  for rate in (10, 1000))
    assert slow > get_step_ms() > fast


@pytest.mark.parametrize("settings", [
    ["topology=torus"], ["topology={type: switch, ranks: 16}", "link.latency=1us"],
    ["topology={type: cluster, route: staged}"], ["topology=none"], ["accelerator=none"],
    ["accelerator={type: systolic}"], ["topology=fat-tree"]])
def test_component_with_default_rates_is_rejected(settings):
    assert "a100-cluster.yaml" in run_for_error(2, *make_two_node_command(*settings))


def test_topology_errors_name_the_component():
    command = make_two_node_command("topology.rows=3")
    assert "topology.rows: unknown key" in run_for_error(2, *command)


def test_derived_sizes_follow_a_setting(tmp_path):
    model = write_text(tmp_path / "model.yaml", LLAMA.read_text().replace("4096", "2048"))
    assert get_step_ms("workload.hidden_size=2048") == get_step_ms(model=model)


@pytest.mark.parametrize("flags, key", [
    ("--top 3", "--top"), ("--literal-peaks", "--literal-peaks"),
    ("--use-distributed-optimizer --sharding zero3", "--use-distributed-optimizer"),
    ("--set workload.tp=4", "--tp"), ("--all-ranks --set workload.ranks=stages", "--all-ranks"),
    ("--search --gpus 16 --set workload.pp=2", "workload.pp")])
def test_ineffective_option_is_rejected(flags, key):
    assert f"{key}: has no effect" in run_for_error(2, *make_two_node_command(flags=flags))


def test_search_without_a_valid_configuration_is_rejected():
    command = make_train_command(LLAMA, "--search --gpus 8 --global-batch 8 --ep 2", A100)
    assert "no layer has experts" in run_for_error(2, *command)


@pytest.mark.parametrize("setting, key", [("workload.num_experts=0", "moe_router_topk"),
                                          ("workload.rendezvous=0s", "eager_efficiency")])
def test_setting_drops_the_keys_that_it_disables(tmp_path, setting, key):
    command = make_two_node_command(setting, model=MIXTRAL)
    assert f"dropped {key}" in run_desim(*command).stderr
    printed = write_text(tmp_path / "printed.graph", run_desim(*command, "--print-graph").stdout)
    assert run_graph(printed)["time_ps"] == run_for_json(*command)["time_ps"]


def test_run_table_rejects_training_options(tmp_path):
    command = make_runs_command(tmp_path, RUN)
    assert "--tp: has no effect" in run_for_error(2, *command, "--tp", 1)
    assert "--trace" in run_for_error(2, *command, "--trace", tmp_path / "trace.json")


def test_unexercised_software_switches_are_accepted():
    switches = "--sp --sharding zero1 --tp-overlap --dp-overlap --pp-overlap --cp-comm a2a"
    process = run_desim(*make_train_command(LLAMA, f"{ONE_SEQUENCE} {switches}", A100))
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize("settings", [
    ["workload.top=3"], ["workload.vary=[tp]"], ["workload.moe_router_topk=2"],
    ["workload.detail=layer", "workload.ranks=stages"], ["workload.network_hop=1us"],
    ["workload.node_ranks=8"], ["workload.rendezvous=1us"], ["workload.eager_efficiency=0.5"],
    ["workload.moe_layer_freq=2", "workload.num_experts=2", "workload.moe_layer_pattern=[0, 1]"]])
def test_ineffective_parameter_is_rejected(settings):
    assert f"{settings[0].split('=')[0]}: has no effect" in get_rejection(
        "training.graph", *settings)


def test_exchange_parameters_depend_on_hop():
    exchange = "workload={type: exchange, size: 1KiB, members: 2, stride: 2}"
    assert run_graph("training.graph", exchange, "workload.hop=true",
                     "workload.first=1")["time_ps"] > 0
    assert "first: has no effect" in get_rejection("training.graph", exchange, "workload.first=1")
    assert "op: has no effect" in get_rejection("training.graph", exchange, "workload.hop=true",
                                                "workload.op=alltoall")


def test_graph_printed_by_the_first_release_gives_its_time():
    graph = FIRST_RELEASE / "printed-training.graph"
    assert run_graph(graph)["time_ps"] == pytest.approx(553508514247, rel=1e-6)


def test_totals_row_is_skipped(tmp_path):
    row = {"id": "small", **RUN}
    expected = run_for_json(*make_runs_command(tmp_path, row))
    assert run_for_json(*make_runs_command(tmp_path, row, {**row, "id": "Total"})) == expected


def test_calibration_of_the_first_release_gives_its_time():
    calibration = FIRST_RELEASE / "calibration.yaml"
    result = run_for_json(*make_two_node_command(), "--calibration", calibration)
    assert result["time_ps"] == pytest.approx(661925734842, rel=1e-6)
