"""Collectives at scale, compared with ASTRA-sim and SimGrid.

astra=PATH is ASTRA-sim's congestion-aware analytical program. simgrid=PATH is a program that
takes `torus|fat-tree HOSTS ring|stepwise|at-once STEPS` and sends the traffic of
shift_traffic.c with one actor per host, under the CM02 model without cross traffic.
"""

import json
import math
import tempfile
from pathlib import Path

from chakra_traces import ALLREDUCE, COLLECTIVE, encode_node, encode_trace
from harness import SOURCE, compile_c, make_graph_arguments
from measure import measure_peak_mib, get_peer, report_result, time_command, time_desim

RANKS = 512
SIZE = 64 << 20
PIECES = 4
MIN_FLOW_COUNT = 250_000  # so that process start-up is negligible

# Topology, hosts, pattern, steps.
FLOW_ROWS = [
    ("torus", 64, "ring", 126), ("torus", 256, "ring", 510), ("torus", 1024, "ring", 256),
    ("torus", 64, "stepwise", 63), ("torus", 256, "stepwise", 255),
    ("torus", 1024, "stepwise", 32), ("torus", 64, "at-once", 63),
    ("fat-tree", 64, "ring", 126), ("fat-tree", 256, "ring", 510),
    ("fat-tree", 1024, "ring", 256), ("fat-tree", 64, "stepwise", 63),
    ("fat-tree", 256, "stepwise", 255), ("fat-tree", 1024, "stepwise", 128),
    ("fat-tree", 64, "at-once", 63), ("fat-tree", 256, "at-once", 32),
    ("fat-tree", 1024, "at-once", 8),
]


def make_arguments(*settings):
    return make_graph_arguments("collective.graph", *settings)


def measure_message_rate(*settings):
    timing = time_desim(*make_arguments(*settings), "--format", "json", runs=2)
    messages = int(json.loads(timing.output)["results"]["network"]["messages"])
    return messages, messages / timing.cpu_s


def measure_astra_cpu_s(program, topology, algorithm):
    trace = encode_trace([encode_node(0, COLLECTIVE, name="all_reduce", is_cpu_op=False,
                                      comm_type=ALLREDUCE, comm_size=SIZE)])
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for rank in range(RANKS):
            (directory / f"trace.{rank}.et").write_bytes(trace)
        inputs = {
            "system": {
                "scheduling-policy": "LIFO", "endpoint-delay": 10, "local-mem-bw": 1600,
                "active-chunks-per-dimension": 1, "preferred-dataset-splits": PIECES,
                "collective-optimization": "localBWAware",
                **{f"{op}-implementation": [algorithm]
                   for op in ("all-reduce", "all-gather", "reduce-scatter", "all-to-all")}},
            "network": {"topology": [topology.title()], "npus_count": [RANKS],
                        "bandwidth": [50.0], "latency": [500.0]},
            "remote-memory": {"memory-type": "NO_MEMORY_EXPANSION"},
        }
        for kind, content in inputs.items():
            (directory / kind).write_text(json.dumps(content))
        timing = time_command([
            program, "--workload-configuration=trace", *(f"--{kind}-configuration={kind}"
                                                         for kind in inputs)], cwd=directory)
        assert timing.output.count("finished") >= RANKS, timing.output
        return timing.cpu_s


def compare_with_astra(peers):
    program = get_peer(peers, "astra")
    for topology, algorithm in ("ring", "ring"), ("switch", "direct"):
        messages, rate = measure_message_rate(
            f"topology={{type: {topology}, ranks: {RANKS}}}", f"collective.type={algorithm}",
            "link={type: wire, bandwidth: 50GiB/s, latency: 500ns}", f"workload.size={SIZE}B",
            f"workload.pieces={PIECES}", "accelerator={type: systolic}")
        report_result(f"{algorithm} all-reduce on a {topology} of {RANKS}", rate / 1e6, "M msg/s")
        if program:
            report_result("  over ASTRA-sim",
                          rate * measure_astra_cpu_s(program, topology, algorithm) / messages, "x",
                          minimum=30)


def measure_flow_rate(plugin, topology, hosts, pattern, steps):
    side = math.isqrt(hosts)
    shape = f"rows: {side}, cols: {side}" if topology == "torus" else f"arity: {side}, levels: 2"
    repeats = math.ceil(MIN_FLOW_COUNT / (hosts * steps))
    return measure_message_rate(
        f"topology={{type: {topology}, {shape}}}", "network.type=flow", "collective=none",
        f"workload={{type: '{plugin}', pattern: {pattern}, steps: {steps}, repeats: {repeats}}}")[1]


def compare_with_simgrid(peers, directory):
    program = get_peer(peers, "simgrid")
    plugin = compile_c([SOURCE / "tests/bench/shift_traffic.c"], directory / "shifts.so", "-O2",
                       "-shared", "-fPIC")
    for topology, hosts, pattern, steps in FLOW_ROWS:
        rate = measure_flow_rate(plugin, topology, hosts, pattern, steps)
        report_result(f"flows: {pattern} on a {topology} of {hosts}", rate / 1e6, "M/s")
        if program:
            total_s, setup_s = (time_command([program, topology, hosts, pattern, count]).cpu_s
                                for count in (steps, 0))
            report_result("  over SimGrid",
                          rate * (total_s - setup_s) / (hosts * steps), "x", minimum=10)


def run_benchmarks(peers, directory):
    ring = make_arguments("topology={type: ring, ranks: 4096}", "workload.size=1GiB")
    report_result("ring all-reduce on 4,096 ranks",
                  time_desim(*ring, runs=1).wall_s, "s", maximum=10)
    report_result("  its memory", measure_peak_mib(*ring), "MiB", maximum=1024)
    compare_with_astra(peers)
    compare_with_simgrid(peers, directory)
