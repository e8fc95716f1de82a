"""TACOS synthesis against the TACOS program, and every published TACOS time.

PEERS='tacos=PATH' names a TACOS program that takes the side of a square mesh as its argument,
gathers one chunk per NPU, and prints "Time to solve: X ms".
"""

import re

from harness import REFERENCE, run_desim, write_graph
from measure import get_peer, report_result, time_command, time_desim
from supermesh_reference import select_rows, compute_tacos_ratio


def parse_milliseconds(text):
    [number] = re.findall(r"([\d.]+) ms", text)
    return float(number)


def measure_synthesis(directory, side, peers):
    graph = write_graph(
        directory, topology={"type": "mesh", "rows": side, "cols": side},
        link={"type": "wire", "bandwidth": "50GiB/s", "latency": "0.5us"},
        collective={"type": "tacos", "chunks": 1, "time_synthesis": True},
        workload={"type": "collective", "op": "allgather", "size": f"{side * side}MiB"})
    check = ["check", "-g", graph]
    name = f"TACOS {side}x{side}"
    synthesis_ms = min(parse_milliseconds(run_desim(*check).stderr) for _ in range(3))
    command_s = time_desim(*check).wall_s
    report_result(f"{name}: synthesis", synthesis_ms, "ms")
    report_result(f"{name}: the command, with schedule and verification", command_s * 1000, "ms")
    report_result(f"{name}: the command, simulated too",
                  time_desim("-g", graph).wall_s * 1000, "ms")
    if program := get_peer(peers, "tacos"):
        peer_run = time_command([program, side])
        report_result(f"{name}: the TACOS program's synthesis", parse_milliseconds(peer_run.output),
                      "ms")
        report_result(f"{name}: synthesis, speedup",
                      parse_milliseconds(peer_run.output) / synthesis_ms, "x", minimum=100)
        report_result(f"{name}: the command with verification, speedup",
                      peer_run.wall_s / command_s, "x")


def run_benchmarks(peers, directory):
    for side in (16, 32):
        measure_synthesis(directory, side, peers)
    if REFERENCE.is_dir():
        worst = max(
            compute_tacos_ratio(row, directory, 1.0) for row in select_rows("tacos"))
        report_result("TACOS, best of five seeds over published, worst row", worst, "x",
                      maximum=1.03)
