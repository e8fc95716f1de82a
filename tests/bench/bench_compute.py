"""Systolic arrays against SCALE-Sim, HBM against DRAMsim3, and a complete chiplet system.

PEERS: scalesim=CHECKOUT scalesim_python=A_PYTHON_WITH_ITS_PACKAGES dramsim3=BUILT_CHECKOUT
"""

import csv
import json
import os
import sys

from harness import REFERENCE, make_graph_arguments, read_reference_rows, run_graph
from measure import measure_peak_mib, get_peer, report_result, time_command, time_desim

ALEXNET = """\
Layer name,IFMAP Height,IFMAP Width,Filter Height,Filter Width,Channels,Num Filter,Strides,
Conv1,224,224,11,11,3,96,4,
Conv2,27,27,5,5,96,256,1,
Conv3,13,13,3,3,256,384,1,
Conv4,13,13,3,3,384,384,1,
Conv5,13,13,3,3,384,256,1,
"""
# Its own command always writes traces, which would slow it down.
SCALESIM = """import sys
from scalesim.scale_sim import scalesim
scalesim(save_disk_space=True, verbose=False, config=sys.argv[1], topology=sys.argv[2],
         layout=sys.argv[3]).run_scale(top_path=sys.argv[4])
"""


def compare_with_scalesim(peers, directory):
    layers = directory / "alexnet.csv"
    layers.write_text(ALEXNET)
    arguments = make_graph_arguments("systolic.graph", f"workload.layers={layers}",
                                     "accelerator.dataflow=ws")
    desim_run = time_desim(*arguments, "--format", "json", runs=20)
    report_result("AlexNet on 32x32, weight-stationary: wall time", 1000 * desim_run.wall_s, "ms")

    gemm_table = directory / "product.csv"
    gemm_table.write_text("Layer,M,N,K\nlarge,8192,8192,8192\n")
    arguments = make_graph_arguments("systolic.graph", f"workload.layers={gemm_table}")
    report_result("GEMM of 8,192 x 8,192 x 8,192", time_desim(*arguments).wall_s, "s", maximum=1)
    report_result("  its memory", measure_peak_mib(*arguments), "MiB", maximum=95)

    if checkout := get_peer(peers, "scalesim"):
        peer_run = time_command([peers.get("scalesim_python", sys.executable), "-c", SCALESIM,
                                 checkout / "configs/scale.cfg", layers,
                                 checkout / "layouts/conv_nets/test.csv", directory],
                                env={**os.environ, "PYTHONPATH": str(checkout)})
        with next(directory.glob("*/COMPUTE_REPORT.csv")).open() as file:
            cycles = sum(int(row[" Total Cycles"]) + 1 for row in csv.DictReader(file))
        desim_cycles = desim_run.result["results"]["accelerator"]["compute_cycles"]
        report_result("AlexNet in SCALE-Sim", peer_run.wall_s, "s")
        report_result("  cycles by which the two differ", abs(cycles - desim_cycles), "", maximum=0)
        report_result("  speedup over SCALE-Sim", peer_run.wall_s / desim_run.wall_s, "x",
                      minimum=10_000)


def measure_dramsim3_rate(checkout, pattern, directory):
    peer_run = time_command([checkout / "dramsim3main.out", checkout / "configs/HBM2_8Gb_x128.ini",
                             "-s", pattern, "-c", 500_000, "-o", directory], runs=3)
    channels = json.loads((directory / "dramsim3.json").read_text()).values()
    request_count = sum(channel["num_reads_done"] + channel["num_writes_done"]
                        for channel in channels)
    return request_count / peer_run.wall_s


def compare_with_dramsim3(peers, directory):
    """DRAMsim3's two generators both write one request in three."""
    checkout = get_peer(peers, "dramsim3")
    for pattern in ("stream", "random"):
        desim_run = time_desim(
            *make_graph_arguments("hbm.graph", f"workload.pattern={pattern}", "workload.writes=1/3",
                                  "until=1ms"), "--format", "json")
        memory = desim_run.result["results"]["memory"]
        rate = (memory["reads"] + memory["writes"]) / desim_run.wall_s
        report_result(f"HBM2 saturated, {pattern}", rate / 1e6, "M req/s")
        if checkout:
            peer_rate = measure_dramsim3_rate(checkout, pattern, directory)
            report_result("  DRAMsim3", peer_rate / 1e6, "M req/s")
            report_result("  speedup over DRAMsim3", rate / peer_rate, "x", minimum=10)
    short_s, long_s = (time_desim(
        *make_graph_arguments("hbm.graph", f"workload.period={period}us",
                              f"until={100_000 * period}us"), runs=10).wall_s
                       for period in (100, 100_000))
    report_result("100,000 requests over 10,000 s, against the same over 10 s", long_s / short_s,
                  "x", maximum=1.5)


def measure_figure_12_error():
    topologies = {"mesh": "mesh", "SM_Bi": "supermesh-bi", "SM_Alter": "supermesh-alter"}
    errors = []
    for row in read_reference_rows("compute/training.csv"):
        if row["figure"] != "12":
            continue
        workload = run_graph(
            "supermesh64.graph",
            "workload={type: dnn, mode: training, round: down, samples: 16, dataset: 1281167}",
            f"workload.layers={REFERENCE / 'compute/layers' / row['layer_file']}",
            f"accelerator.rows={row['array']}", f"accelerator.cols={row['array']}",
            "accelerator.overlap=true", f"topology.type={topologies[row['topology']]}",
            "topology.rows=6", "topology.cols=6",
            f"collective.type={'tto' if row['topology'] == 'mesh' else 'supermesh'}",
        )["results"]["workload"]
        errors.append(abs(workload["epoch_ps"] / 1000 / int(row["total_cycles"]) - 1))
    report_result(f"Figure 12: worst error of {len(errors)} bars", 100 * max(errors), "%",
                  maximum=1)


def run_benchmarks(peers, directory):
    report_result("chiplets36.graph", time_desim("-g", "chiplets36.graph").wall_s, "s", maximum=10)
    compare_with_dramsim3(peers, directory)
    compare_with_scalesim(peers, directory)
    if REFERENCE.is_dir():
        measure_figure_12_error()
