"""Other tools' schedule files, and the published times of the greedy algorithms."""

import pytest
from harness import run_desim, get_reference_path, run_for_json, run_graph, write_graph
from supermesh_reference import select_rows, compute_tacos_ratio, simulate_time_ns

SAMPLES = get_reference_path("schedules/samples")

# File name prefix: (operation, rank count, send count, number of pieces sent).
EXPECTED_COUNTS = {
    "msccl/astra": ("allreduce", 8, 112, 112),
    "msccl/azure_ncv4_ag": ("allgather", 4, 48, 48),
    "msccl/azure_ncv4_ar_hier": ("allreduce", 4, 144, 144),
    "msccl/azure_ncv4_ar_tree": ("allreduce", 4, 144, 144),
    "msccl/azure_ndv4_a2a": ("alltoall", 8, 112, 112),
    "msccl/azure_ndv4_ag": ("allgather", 8, 112, 112),
    "msccl/azure_ndv4_ap": ("allreduce", 8, 224, 1792),
    "msccl/azure_ndv4_r48": ("allreduce", 8, 896, 896),
    "msccl/gen_allgather": ("allgather", 8, 24, 56),
    "msccl/gen_allreduce": ("allreduce", 4, 24, 96),
    "msccl/gen_alltoall_ring": ("alltoall", 4, 22, 22),
    "msccl/gen_alltoall_two": ("alltoall", 4, 12, 16),
    "msccl/rccl_allreduce": ("allreduce", 8, 448, 3584),
    "msccl/rccl_alltoall": ("alltoall", 8, 56, 56),
    "sccl/taccl_alltoall_n4": ("alltoall", 4, 20, 20),
    "sccl/taccl_alltoall_n8": ("alltoall", 8, 95, 95),
    "sccl/gen_allgather_dgx1": ("allgather", 8, 112, 112),
    "sccl/gen_allgather_hub4": ("allgather", 4, 12, 12),
    "sccl/gen_alltoall": ("alltoall", 4, 22, 22),
    "sccl/gen_reducescatter": ("reducescatter", 4, 12, 12),
    "teccl/Mesh_9": ("allgather", 9, 72, 72),
    "teccl/Mesh_16": ("allgather", 16, 240, 240),
    "teccl/SM_Bi": ("allgather", 16, 240, 240),
    "teccl/SM_Alter": ("allgather", 16, 240, 240),
    "teccl/SM_Uni": ("allgather", 16, 240, 240),
    "teccl/mesh_4": ("allgather", 16, 240, 240),
    "teccl/NDv2_2_chassis_AllGather": ("allgather", 15, 210, 210),
    "teccl/NDv2_4_chassis_AllGather": ("allgather", 32, 992, 992),
    "teccl/DGX2_2_chassis_AllGather": ("allgather", 32, 992, 992),
    "teccl/NDv2_2_chassis_AlltoAll_Slow": ("alltoall", 15, 474, 474),
    "teccl/NDv2_2_chassis_AlltoAll_Fast": ("alltoall", 15, 1451, 1605),
    "teccl/DGX2_2_chassis_AlltoAll": ("alltoall", 32, 1693, None),
}


def find_sample(prefix):
    [path] = SAMPLES.glob(f"{prefix}*")
    return path


def write_sample_graph(directory, prefix, size):
    return write_graph(
        directory, topology={"type": "schedule", "path": str(find_sample(prefix))},
        link={"type": "wire", "bandwidth": "1GB/s", "latency": "0ns"},
        collective={"type": "file", "path": str(find_sample(prefix))},
        workload={"type": "collective", "op": EXPECTED_COUNTS[prefix][0], "size": f"{size}B"})


@pytest.mark.parametrize("prefix", EXPECTED_COUNTS)
def test_sample_verifies_and_keeps_its_time_after_export(tmp_path, prefix):
    op, rank_count, send_count, piece_count = EXPECTED_COUNTS[prefix]
    report = run_for_json("verify", find_sample(prefix))
    assert (report["op"], report["ranks"], report["sends"]) == (op, rank_count, send_count)
    assert piece_count in (None, report["pieces_sent"])
    graph = write_sample_graph(tmp_path, prefix, rank_count * 3 * 2**18)
    time = run_graph(graph)["time_ps"]
    for name in ("out.json", "out.xml"):
        assert run_desim("export", "-g", graph, "-o", tmp_path / name).returncode == 0
        assert run_graph(graph, f"collective.path={tmp_path / name}")["time_ps"] == time


@pytest.mark.parametrize("prefix, round_count, chunk_count", [
    ("sccl/gen_allgather_dgx1", 3, 16), ("sccl/gen_allgather_hub4", 3, 4),
    ("sccl/gen_reducescatter", 2, 4), ("teccl/Mesh_9", 4, 9), ("teccl/Mesh_16", 8, 16)])
def test_sample_time_matches_planned_round_count(tmp_path, prefix, round_count, chunk_count):
    graph = write_sample_graph(tmp_path, prefix, chunk_count * 1000)
    assert run_graph(graph)["time_ps"] == round_count * 10**6


def test_payload_equals_total_volume_of_teccl_paths(tmp_path):
    graph = write_sample_graph(tmp_path, "teccl/NDv2_2_chassis_AlltoAll_Fast", 15 * 16000)
    assert run_graph(graph)["results"]["network"]["payload_bytes"] == 478.5 * 16000


# desim fixes MultiTree's priority rule, which saves one step of eight on one topology, and follows
# TE-CCL's epochs, which saves two steps of ten on another.
@pytest.mark.parametrize("algorithm, faster_topology, expected_ratio", [
    ("multitree", "SM_Alter", 7 / 8), ("teccl", "SM_Bi", 0.802)])
def test_time_matches_published_value(tmp_path, algorithm, faster_topology, expected_ratio):
    for row in select_rows(algorithm):
        published, simulated = int(row["cycles"]), simulate_time_ns(row, tmp_path)
        if row["topology"] == faster_topology:
            assert simulated / published == pytest.approx(expected_ratio, abs=0.005), row
        else:
            assert abs(simulated - published) <= 0.002 * published + 40, row


def test_tacos_is_as_fast_as_published(tmp_path):
    for row in select_rows("tacos"):
        if int(row["nodes"]) <= 25 and int(row["bytes"]) < 4 * 2**20:
            assert compute_tacos_ratio(row, tmp_path, 1.03) <= 1.03, row
