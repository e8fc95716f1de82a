"""The transformer workload, the roofline, `desim train` and `desim calibrate`."""

import json
from collections import Counter

import pytest

from harness import get_rejection, run_desim, run_for_error, run_for_json, run_graph, write_graph
from training_fixtures import (A100, H100, LLAMA, MIXTRAL, ONE_SEQUENCE, TRAINING, copy_with_line,
                               make_train_command, run_train, run_workload, write_text)


@pytest.fixture
def small_model(tmp_path):
    return write_text(tmp_path / "small.yaml",
                      "{num_layers: 12, hidden_size: 1536, num_attention_heads: 24, seq_length: "
                      "3072, ffn_hidden_size: 3072, vocab_size: 50257, tie_word_embeddings: true}")


def write_ideal_graph(directory, gpu_count, **workload):
    """Links and memory are free. A layer's forward pass takes 1 ms, and its backward pass 2 ms."""
    tokens, hidden = 5000, 1000
    forward_flops = tokens * (24 * hidden**2 + 4 * tokens * hidden)
    return write_graph(
        directory, topology={"type": "fully-connected", "ranks": gpu_count},
        link={"type": "wire", "bandwidth": "1e18B/s", "latency": "0ns"},
        collective={"type": "direct"},
        accelerator={"type": "roofline", "peak": f"{forward_flops * 1000}FLOP/s",
                     "vector_peak": "1e24FLOP/s", "bandwidth": "1e24B/s", "efficiency": 1},
        workload={"type": "transformer", "num_layers": 4, "hidden_size": hidden,
                  "ffn_hidden_size": 4 * hidden, "num_attention_heads": 8, "vocab_size": 1,
                  "seq_length": tokens, "swiglu": False, "attention": "unfused",
                  "micro_batch": 1, "global_batch": 8, **workload})


def count_collectives(report):
    counts = Counter()
    for row in report["traffic"]:
        counts[row["group"], row["op"]] += row["count"]
    return dict(counts)


@pytest.mark.parametrize("ranks", ["stages", "all"])
def test_1f1b_has_the_expected_time_bubble_and_activations(tmp_path, ranks):
    report = run_workload(write_ideal_graph(tmp_path, 4, pp=4, ranks=ranks))
    assert report["step_time_ms"] == pytest.approx(33, rel=1e-4)
    assert report["bubble_ms"] == pytest.approx(9, rel=1e-3)
    tokens, hidden, heads = 5000, 1000, 8
    layer_gb = tokens * (32 * hidden + 2 * heads * tokens) / 1e9
    working_gb = (4 * heads * tokens**2 + 2 * 12 * hidden**2) / 1e9  # gradients of scores, weights
    assert [stage["activation_gb"] for stage in report["stage_memory"]] == pytest.approx(
        [in_flight * layer_gb + working_gb for in_flight in (4, 3, 2, 1)], rel=1e-4)


def test_pipeline_transfers_use_the_network(tmp_path):
    for setting in ("accelerator.efficiency=1", "accelerator.peak=3TFLOP/s"):
        network = run_graph(write_ideal_graph(tmp_path, 4, pp=4), setting)["results"]["network"]
        assert (network["messages"], network["payload_bytes"]) == (48, 480_000_000)


@pytest.mark.parametrize("ranks", ["stages", "all"])
@pytest.mark.parametrize("pp, vpp, batch",
                         [(2, 2, 2), (4, 3, 8), (3, 2, 12), (6, 1, 2), (3, 2, 99)])
def test_interleaving_divides_the_bubble_by_vpp(tmp_path, ranks, pp, vpp, batch):
    graph = write_ideal_graph(tmp_path, pp, pp=pp, vpp=vpp, num_layers=12, global_batch=batch,
                              ranks=ranks)
    expected_ms = (batch + (pp - 1) / vpp) * 3 * 12 / pp
    assert run_graph(graph)["time_ps"] == pytest.approx(expected_ms * 1e9, rel=1e-4)


@pytest.mark.parametrize("config", [
    {"pp": 4}, {"pp": 4, "pp_overlap": True}, {"pp": 3, "vpp": 2, "pp_overlap": True},
    {"pp": 7, "balance_ends": True}, {"pp": 2, "dp": 2, "sharding": "zero1"}])
def test_steady_state_extrapolation_matches_full_simulation(tmp_path, config):
    graph = write_ideal_graph(tmp_path, 7, num_layers=12, global_batch=606, **config)
    analytic, simulated = (run_workload(graph, "link.latency=700us", f"workload.ranks={ranks}")
                           for ranks in ("stages", "all"))
    for key in ("step_time_ms", "bubble_ms"):
        assert analytic[key] == pytest.approx(simulated[key], rel=1e-6)


def test_tensor_parallel_layer_has_four_allreduces(tmp_path):
    results = run_graph(write_ideal_graph(tmp_path, 2, tp=2, ranks="all"))["results"]
    expected_count = 8 * (4 * 4 + 2)  # the embedding and the output layer have one each
    assert count_collectives(results["workload"]) == {("tp", "allreduce"): expected_count}
    assert results["network"]["payload_bytes"] == expected_count * 2 * 10_000_000


def test_collective_count_may_exceed_32_bits(tmp_path):
    graph = write_ideal_graph(tmp_path, 2, tp=2, num_layers=4096, global_batch=2**20, seq_length=2)
    assert count_collectives(run_workload(graph)) == {("tp", "allreduce"): 2**20 * (2**14 + 2)}


def test_expert_parallelism_has_alltoalls_without_tensor_parallelism(tmp_path):
    graph = write_ideal_graph(tmp_path, 4, dp=4, ep=4, num_experts=4, moe_router_topk=1,
                              grad_sync=False, ranks="all")
    results = run_graph(graph)["results"]
    expected_count = 2 * 4 * 4
    assert count_collectives(results["workload"]) == {("ep", "alltoall"): expected_count}
    assert results["network"]["payload_bytes"] == expected_count * 3 * 10_000_000


def test_single_rank_has_no_traffic():
    results = run_for_json(*make_train_command(LLAMA))["results"]
    report = results["workload"]
    assert results["network"]["payload_bytes"] == 0
    assert report["compute_ms"] == pytest.approx(report["step_time_ms"])
    assert report["parameters"] == 8_030_261_248
    assert report["param_bytes"] + report["grad_bytes"] + report["optimizer_state_bytes"] == (
        18 * report["parameters"])
    assert (report["verdict"], report["bottlenecks"]["oom"]) == ("out of memory", True)
    assert report["energy_J"] == pytest.approx(0.7 * report["step_time_ms"])


@pytest.mark.parametrize("model, gpu, flags", [
    (LLAMA, "h100", "--tp 8 --dp 2 --global-batch 4"),
    (LLAMA, "h100", "--tp 2 --pp 4 --vpp 2 --dp 4 --sp --sharding zero1 --dp-overlap "
                    "--tp-overlap --pp-overlap --global-batch 32"),
    (LLAMA, "b200", "--tp 2 --cp 2 --dp 4 --cp-comm a2a --sharding zero1 --dp-overlap "
                    "--global-batch 4"),
    (LLAMA, "gh200", "--tp 2 --cp 2 --dp 4 --pp 2 --sharding zero1 --global-batch 16"),
    (LLAMA, "a100", "--dp 16 --sharding zero3 --dp-overlap --recompute full --global-batch 16"),
    (LLAMA, "b200", "--cp 4 --cp-comm a2a --dp 2 --dtype fp8 --global-batch 4"),
    (MIXTRAL, "mi300x", "--tp 2 --sp --dp 8 --ep 8 --pp 2 --global-batch 32"),
])
def test_representative_ranks_match_all_ranks(model, gpu, flags):
    job = model, f"--micro-batch 1 {flags}", TRAINING / f"{gpu}-cluster.yaml"
    analytic = run_train(*job, ["workload.ranks=stages"])
    tolerance = 0.01 * analytic["step_time_ms"]
    for detail in ("layer", "pass"):
        simulated = run_train(*job, ["workload.ranks=all", f"workload.detail={detail}"])
        assert simulated["simulated_ranks"] == simulated["gpus"] > analytic["simulated_ranks"]
        for key in ("step_time_ms", "compute_ms", "collective_exposed_ms", "bubble_ms"):
            assert simulated[key] == pytest.approx(analytic[key], abs=tolerance), key


@pytest.mark.parametrize("config, gpu", [
    ("--tp 2 --dp 6 --pp 2", "h100"), ("--dp 3 --pp 8", "h100"),
    ("--tp 8 --pp 4 --vpp 4 --tp-overlap", "gh200"),
    ("--tp 4 --dp 8 --ep 8 --pp 2 --vpp 4 --sp --tp-overlap --global-batch 32", "b200"),
    ("--tp 8 --cp 2 --dp 2 --pp 2 --vpp 4 --cp-comm a2a --sharding zero1 --tp-overlap "
     "--dp-overlap --pp-overlap", "a100")])
def test_default_matches_all_ranks_with_unaligned_groups_or_contention(config, gpu):
    default, simulated = (run_train(MIXTRAL, f"--micro-batch 1 --global-batch 24 {config} {flag}",
                                    TRAINING / f"{gpu}-cluster.yaml")
                          for flag in ("", "--all-ranks"))
    assert default["step_time_ms"] == pytest.approx(simulated["step_time_ms"], rel=0.01)


def test_slicing_overlapped_traffic_adds_no_time(small_model):
    flags = ("--tp 8 --cp 3 --dp 4 --cp-comm a2a --sharding zero3 --sp --tp-overlap --dp-overlap "
             "--micro-batch 1 --global-batch 4")
    analytic, simulated = (run_train(small_model, flags + extra) for extra in ("", " --all-ranks"))
    assert simulated["simulated_ranks"] > analytic["simulated_ranks"]
    assert simulated["step_time_ms"] == pytest.approx(analytic["step_time_ms"], rel=0.01)


def test_tied_embedding_allreduce_waits_for_first_and_last_stage(small_model):
    flags = "--tp 2 --cp 2 --dp 4 --pp 2 --micro-batch 1 --global-batch 32"
    analytic, simulated = (run_train(small_model, flags, A100, [f"workload.ranks={ranks}"])
                           for ranks in ("stages", "all"))
    assert simulated["step_time_ms"] == pytest.approx(analytic["step_time_ms"], rel=0.002)


def test_pipeline_on_a_wafer_simulates_all_ranks():
    report = run_workload("training.graph", "workload.tp=4", "workload.dp=4", "workload.pp=4")
    assert report["simulated_ranks"] == 64


def test_result_reports_the_pass_limit():
    flags = "--tp 2 --dp 6 --pp 2 --micro-batch 1 --global-batch 6"
    exact = run_train(LLAMA, flags)
    limited = run_train(LLAMA, flags, settings=["workload.max_program_passes=8"])
    assert (exact["simulated_ranks"], exact.get("limit_reached")) == (24, None)
    assert (limited["simulated_ranks"], limited["limit_reached"]) == (2, "max_program_passes")


@pytest.mark.parametrize("tp, has_own_links", [(4, True), (8, False)])
def test_gradients_overlap_with_tp_traffic_only_on_their_own_links(tp, has_own_links):
    flags = f"--tp {tp} --dp 4 --global-batch 4 --micro-batch 1 --set workload.seq_length=1024"
    exposed, overlapped = (run_train(LLAMA, flags + extra, TRAINING / "gh200-cluster.yaml")
                           for extra in ("", " --dp-overlap"))
    excess_ms = exposed["step_time_ms"] - overlapped["step_time_ms"] - exposed["backward_ms"]
    assert excess_ms > 0 if has_own_links else excess_ms < 0


def test_wafer_step_time_depends_on_topology_and_bandwidth():
    def get_step_ps(*settings):
        return run_graph("training.graph", "workload.num_layers=2", *settings)["time_ps"]

    assert get_step_ps("workload.ranks=all") == pytest.approx(get_step_ps(), rel=0.01)
    assert get_step_ps("topology.type=torus") < get_step_ps("topology.type=mesh")
    assert get_step_ps("link.bandwidth=20GB/s") > 2 * get_step_ps()


def test_straggler_delays_every_rank():
    flags = "--dp 8 --micro-batch 1 --global-batch 8"
    for overhead in ("collective_launch", "node_hop", "rendezvous"):  # a straggler scales these too
        flags += f" --set workload.{overhead}=0s"
    healthy = run_train(LLAMA, flags)
    slow = run_train(LLAMA, flags, settings=["faults={type: faults, slow_ranks: 5, slowdown: 2}"])
    assert slow["simulated_ranks"] == 8
    delay_ms = slow["step_time_ms"] - healthy["step_time_ms"]
    assert delay_ms == pytest.approx(healthy["compute_ms"], rel=1e-3)


def test_resolved_graph_gives_the_same_result(tmp_path):
    flags = "--tp 4 --pp 2 --dp 2 --micro-batch 1 --global-batch 8"
    expected = run_for_json(*make_train_command(LLAMA, flags))
    assert run_graph(write_text(tmp_path / "result.json", json.dumps(expected))) == expected


def format_flags(config):
    keys = "tp cp pp dp ep vpp micro_batch recompute sharding".split()
    flags = [f"--{key.replace('_', '-')} {config[key]}" for key in keys]
    flags += [f"--{key.replace('_', '-')}" for key in ("sp", "balance_ends") if config[key]]
    return " ".join(flags)


def test_search_ranking_matches_single_runs():
    search = run_train(LLAMA, "--search --gpus 16 --global-batch 16")
    fitting = search["layouts"][:search["fitting"]]
    times = [config["step_time_ms"] for config in fitting]
    assert len(search["layouts"]) == search["candidates"] > len(times) > 100
    assert times == sorted(times)
    assert all(config["peak_memory_gb"] > 80 for config in search["layouts"][len(times):])
    reasons = {row["reason"]: row["layouts"] for row in search["rejected"]}
    assert reasons["out of memory"] == search["candidates"] - search["fitting"]
    assert any(reason.startswith("tp must divide") for reason in reasons)
    for config in (fitting[0], fitting[len(fitting) // 2], fitting[-1]):
        single = run_train(LLAMA, f"{format_flags(config)} --global-batch 16")
        assert single["step_time_ms"] == pytest.approx(config["step_time_ms"], rel=0.01)
        assert single["peak_memory_gb"] == pytest.approx(config["peak_memory_gb"])


def test_search_simulates_unaligned_configurations_on_all_ranks(tmp_path, small_model):
    hardware = write_text(tmp_path / "nodes.yaml",
                          H100.read_text().replace("node: 8", "node: 4").replace("[8,", "[4,"))
    flags = "--search --gpus 12 --global-batch 12 --micro-batch 1 --recompute none --no-sp --cp 1"
    exhaustive = run_train(small_model, f"{flags} --top 1000", hardware)
    assert exhaustive["simulated"] > 10 and len(exhaustive["layouts"]) == exhaustive["fitting"]
    for config in exhaustive["layouts"][::7]:
        single = run_train(small_model, f"--global-batch 12 {format_flags(config)}", hardware)
        assert single["step_time_ms"] == pytest.approx(config["step_time_ms"], rel=0.01)

    pruned = run_train(small_model, flags, hardware)
    assert 0 < pruned["simulated"] < exhaustive["simulated"]
    assert pruned["layouts"][:10] == exhaustive["layouts"][:10]
    for config in pruned["layouts"]:
        assert config in exhaustive["layouts"] or (config["step_time_ms"], config["verdict"]) == (
            None, "not among the best")


def test_search_on_a_wafer_matches_single_runs():
    wafer = "training.graph", "topology.rows=4", "topology.cols=4", "workload.num_layers=4"
    search = "workload.search_gpus=16", "workload.vary=[tp, pp, dp]"
    pruned, exhaustive = (run_workload(*wafer, *search, f"workload.top={top}") for top in (5, 100))
    assert pruned["layouts"] == exhaustive["layouts"][:5]
    assert pruned["simulated"] < exhaustive["simulated"]
    for config in exhaustive["layouts"]:
        degrees = (f"workload.{key}={config[key]}" for key in ("tp", "pp", "dp"))
        single = run_workload(*wafer, *degrees)
        assert single["step_time_ms"] == pytest.approx(config["step_time_ms"], rel=0.01)


def test_search_does_not_vary_given_options():
    search = run_train(LLAMA, "--search --gpus 8 --global-batch 8 --micro-batch 1 --cp 1 --vpp 1 "
                              "--no-sp --recompute full --sharding zero1")
    assert sorted((row["tp"], row["pp"], row["dp"]) for row in search["layouts"]) == [
        (tp, pp, 8 // (tp * pp)) for tp in (1, 2, 4, 8) for pp in (1, 2, 4, 8) if tp * pp <= 8]


@pytest.mark.parametrize("flags, cause", [
    ("--tp 16 --global-batch 1", "tp must divide num_attention_heads and num_query_groups"),
    ("--pp 3 --global-batch 1", "pp * vpp must divide num_layers"),
    ("--dp 4 --global-batch 6", "micro_batch * dp must divide global_batch"),
    ("--pp 4 --vpp 2 --global-batch 6", "pp must divide the micro-batches"),
    ("--dp 2 --ep 2 --global-batch 2", "ep must divide num_experts"),
    ("--dp 12 --global-batch 12", "does not fill whole nodes of 8"),
    ("--dp 32768 --global-batch 32768", "has only 16384"),
    ("--dp 65536 --cp 65536 --global-batch 65536", "past the limit"),
    ("--dp 0 --global-batch 1", "--dp"),
    ("", "global-batch"),
])
def test_invalid_configuration_is_rejected(flags, cause):
    assert cause in run_for_error(2, *make_train_command(LLAMA, f"--micro-batch 1 {flags}"))


def test_input_errors_name_their_location_and_cause(tmp_path):
    def get_error(*arguments, **keywords):
        return run_for_error(2, *make_train_command(*arguments, **keywords))

    message = get_error(copy_with_line(tmp_path, LLAMA, "swigloo: false"))
    assert "llama3-8b.yaml:9" in message and "did you mean swiglu" in message
    assert "overrides needs" in get_error(copy_with_line(tmp_path, LLAMA, "overrides: {rope: no}"))
    ragged = write_text(tmp_path / "ragged.yaml", H100.read_text().replace("[450, 50]", "[450]"))
    assert "ragged.yaml:7: topology.bandwidth" in get_error(LLAMA, hardware=ragged)
    assert "fp8" in get_error(LLAMA, f"{ONE_SEQUENCE} --dtype fp8", A100)
    assert "no effect" in get_error(LLAMA, settings=["accelerator.preset=b200"])
    assert "needs 128 ranks" in get_rejection("training.graph", "workload.dp=16")


def test_sparse_peak_is_replaced_by_the_dense_peak(tmp_path):
    def write_hardware(peak):
        return write_text(tmp_path / f"{peak}.yaml", H100.read_text().replace(
            "gpu: h100", f"peak_tflops_mm: {peak}\npeak_memory_bandwidth_GBps: 3350"))

    def get_step_ms(peak, flags=""):
        return run_train(LLAMA, f"{ONE_SEQUENCE} {flags}", write_hardware(peak))["step_time_ms"]

    assert "sparse" in run_desim(*make_train_command(LLAMA, hardware=write_hardware(1979))).stderr
    assert get_step_ms(1979) == get_step_ms(989)
    peaks = 200, 312, 330, 989, 1010, 1979, 2300
    times = [get_step_ms(peak, "--literal-peaks") for peak in peaks]
    assert times == sorted(times, reverse=True)


def test_calibration_recovers_known_efficiencies(tmp_path):
    hardware = copy_with_line(tmp_path, A100, "calibrated_model: data/mine")
    runs = tmp_path / "runs.csv"
    command = ["train", "--runs", runs, "--hardware", hardware]
    runs.write_text("layers,hidden,heads,ffn,vocab,seq,tp,micro_batch,global_batch\n" + "".join(
        f"8,{hidden},16,{4 * hidden},32000,{seq},{tp},2,4\n"
        for hidden in (2048, 8192) for seq in (1024, 16384) for tp in (1, 4)))
    assert "is not used" in run_desim(*command).stderr
    expected = [row["step_time_ms"] for row in run_for_json(
        *command, "--set", "accelerator.matrix_efficiency=0.55",
        "--set", "accelerator.attention_efficiency=0.5")]
    runs.write_text("".join(f"{line},{time}\n" for line, time in
                            zip(runs.read_text().splitlines(), ["step_ms", *expected])))

    fit = run_for_json("calibrate", runs, "--hardware", hardware)
    assert fit["runs"]["default_error_fraction"] > 0.1
    assert fit["runs"]["fitted_error_fraction"] < fit["runs"]["cross_validated_error_fraction"]
    assert fit["runs"]["cross_validated_error_fraction"] < 0.03
    assert fit["calibration"]["ampere"]["matrix_efficiency"] == pytest.approx(0.55, rel=0.05)
    assert run_desim(*command).stderr == ""
    times = [row["step_time_ms"] for row in run_for_json(*command)]
    assert times == pytest.approx(expected, rel=0.02)


def test_calibrate_and_train_agree_on_unaligned_groups(tmp_path):
    runs = write_text(tmp_path / "runs.csv",
                      "layers,hidden,heads,ffn,vocab,seq,dp,pp,micro_batch,global_batch,step_ms\n"
                      "8,2048,16,8192,32000,1024,6,4,1,24,1\n")
    expected = run_for_json("train", "--runs", runs, "--hardware", H100)[0]["step_error_fraction"]
    fit = run_for_json("calibrate", runs, "--hardware", H100)["runs"]
    assert fit["default_error_fraction"] == pytest.approx(expected)


def test_calibration_preserves_the_parameters_that_it_does_not_fit(tmp_path):
    def run_calibrate(hardware, *inputs):
        return run_for_json("calibrate", *inputs, "--hardware", hardware, "--save",
                            tmp_path / "mine.yaml")["calibration"]

    times = write_text(tmp_path / "nccl.csv",
                       "ranks,op,bytes,time_us\n8,all_reduce,1024,50\n8,all_reduce,1e9,20000\n")
    first = run_calibrate(A100, TRAINING / "runs.csv")
    second = run_calibrate(A100, "--collectives", times)
    assert second["ampere"]["matrix_efficiency"] == first["ampere"]["matrix_efficiency"] != 0.853
    assert second["all"]["link_efficiency"] < first["all"]["link_efficiency"]
    third = run_calibrate(H100, TRAINING / "runs.csv")
    assert third["all"]["link_efficiency"] == second["all"]["link_efficiency"]
    assert float(third["ampere"]["matrix_efficiency"]) == second["ampere"]["matrix_efficiency"]


def test_foreign_calibration_is_neither_used_nor_overwritten(tmp_path):
    hardware = copy_with_line(tmp_path, A100, "calibrated_model: foreign")
    foreign = write_text(tmp_path / "foreign", "families: [gemm]\n")
    assert "is not used" in run_desim(*make_train_command(LLAMA, hardware=hardware)).stderr
    message = run_for_error(2, "calibrate", TRAINING / "runs.csv", "--hardware", hardware)
    assert "left as it is" in message
    assert foreign.read_text() == "families: [gemm]\n"


def test_malformed_calibration_is_rejected(tmp_path):
    hardware = copy_with_line(tmp_path, A100, "calibrated_model: mine")
    (tmp_path / "mine").write_text("desim_calibration: 1\nall: {ramp: 100\n")
    assert "mine:" in run_for_error(2, *make_train_command(LLAMA, hardware=hardware))


def test_source_names_ignore_case_and_unicode_normalization(tmp_path):
    times = write_text(tmp_path / "nccl.csv", "source,ranks,op,bytes,time_us\n" + "".join(
        f"{source},8,all_reduce,1024,50\n" for source in ("Café", "cafe\u0301", "CAFÉ", "lab")))
    fit = run_for_json("calibrate", "--collectives", times, "--hardware", A100)["collectives"]
    assert [(row["source"], row["rows"]) for row in fit["sources"]] == [("Café", 3), ("lab", 1)]


def test_run_table_accepts_spreadsheet_exports_and_locates_errors(tmp_path):
    def make_command(text):
        return ["train", "--runs", write_text(tmp_path / "runs.csv", text), "--hardware", A100]

    clean = (TRAINING / "runs.csv").read_text()
    exported = "My runs\r\n\r\n" + clean.replace(",", ";").replace(";full;", ";Full;").replace(
        "layers", "Layers").replace(";1;1;", ";1.0;1.0;").replace("\n", "\r\n")
    assert run_for_json(*make_command(exported)) == run_for_json(*make_command(clean))
    message = run_for_error(2, *make_command(clean.replace("pute", "ptue")))
    assert "did you mean recompute" in message
    message = run_for_error(2, *make_command(clean.replace("16,8,", "16,7,")))
    assert "runs.csv:3: tp must divide" in message
