"""The flit network's error and speed. PEERS='booksim=PATH cnsim=PATH'"""

import os
import re
import signal
import statistics
import subprocess

import booksim_reference as booksim
from harness import get_reference_path
from measure import measure_peak_mib, get_peer, report_result, time_command, time_desim

POINTS = [(8, 0.02), (8, 0.2), (8, 0.36), (16, 0.01), (16, 0.1), (16, 0.18),
          (32, 0.005), (32, 0.05), (32, 0.09)]
OTHER_CONFIGURATIONS = {"mesh8_sep": 0.25, "mesh4_spec": 0.5, "mesh4x4x4": 0.46, "torus8": 0.36,
                        "fattree4x3": 0.47, "anynet16": 0.24}
FIXED_LENGTH = ("--set", "workload.verdict_limit=0cycles")  # as long as BookSim2's run


def measure_accuracy():
    rows = [booksim.compute_errors(row, 10) for row in booksim.read_rows()
            if row["deterministic"] == "0"]
    for statistic in ("packet_latency", "accepted_flit_rate"):
        errors = [100 * row[statistic] for row in rows if statistic in row]
        report_result(f"{statistic}: bias", abs(statistics.mean(errors)), "%", maximum=1)
        report_result(f"{statistic}: mean error", statistics.mean(map(abs, errors)), "%",
                      maximum=1.5)
        report_result(f"{statistic}: worst row", max(map(abs, errors)), "%", maximum=10)


def measure_hop_rate(config, settings, period):
    """Returns flit-hops per CPU second of the process, and the flit-hop count."""
    timing = time_desim("booksim", config, *settings, f"sample_period={period}",
                        *FIXED_LENGTH, "--format", "json", runs=2)
    hops = timing.result["results"]["network"]["flit_hops"]
    return hops / timing.cpu_s, hops


def measure_speedup_over_booksim(path, config, settings, period):
    """BookSim2 runs a tenth as long; its flit-hop count is taken from desim at that length."""
    peer_run = time_command([path, config, *settings, f"sample_period={period}"], check=False,
                            cwd=config.parent)
    assert "Overall Traffic Statistics" in peer_run.output
    hops = measure_hop_rate(config, settings, period)[1]
    return measure_hop_rate(config, settings, 10 * period)[0] / (hops / peer_run.cpu_s)


def measure_cnsim_rate(path, directory, side, rate, cycles):
    """CNSim sweeps the load upwards; it is stopped after its first point."""
    ini = directory / "mesh.ini"
    ini.write_text(
        f"[Network]\ntopology=SingleChipMesh\nscale={side}\nvc_number=4\nbuffer_size=8\n"
        f"[Workload]\npacket_length=4\n[Simulation]\nthreads=1\ninjection_increment={rate}\n"
        f"simulation_time={cycles}\ntimeout_threshold=100000\n")
    child = subprocess.Popen([path, ini], cwd=directory, stdout=subprocess.PIPE, text=True)
    text = ""
    for line in child.stdout:
        text += line
        if "Internal Hops" in line:
            break
    os.kill(child.pid, signal.SIGKILL)
    usage = os.wait4(child.pid, 0)[2]
    arrived, hops = (float(re.findall(label + r": *([\d.e+-]+)", text)[0])
                     for label in ("Arrived", "Internal Hops"))
    # It counts only after a warm-up that is half as long again.
    return 1.5 * 4 * arrived * (hops + 1) / (usage.ru_utime + usage.ru_stime)


def measure_thread_scaling(mesh):
    """The runs alternate, so that other load on the machine affects both sides equally.

    The cores of a virtual machine share a cache only some of the time. Without a shared cache, two
    threads need more CPU time than one.
    """
    pairs = [[time_desim("booksim", mesh, "k=32", "injection_rate=0.09", "sample_period=4000",
                         *FIXED_LENGTH, "--threads", threads, runs=1) for threads in (1, 2)]
             for _ in range(5)]
    single_threaded, multithreaded = (min(runs, key=lambda timing: timing.wall_s)
                                      for runs in zip(*pairs))
    assert single_threaded.output == multithreaded.output
    report_result("32x32 on two threads", single_threaded.wall_s / multithreaded.wall_s, "x",
                  minimum=1.6)
    report_result("cores used by the two threads", multithreaded.cpu_s / multithreaded.wall_s, "")
    report_result("their CPU time over that of one thread",
                  multithreaded.cpu_s / single_threaded.cpu_s, "x")


def run_benchmarks(peers, directory):
    mesh = get_reference_path("noc/configs/mesh8.cfg")
    booksim_path, cnsim = get_peer(peers, "booksim"), get_peer(peers, "cnsim")
    ratios = []
    for side, rate in POINTS:
        name, settings = f"{side}x{side} at {rate}", [f"k={side}", f"injection_rate={rate}"]
        period = max(100, int(1e5 / (rate * side ** 3)))
        hop_rate = measure_hop_rate(mesh, settings, 10 * period)[0]
        report_result(name, hop_rate / 1e6, "Mhops/s")
        if booksim_path:
            ratios.append(measure_speedup_over_booksim(booksim_path, mesh, settings, period))
            report_result(f"{name}, against BookSim2", ratios[-1], "x",
                          minimum=35 if rate in (0.2, 0.1, 0.05) else None)
        if cnsim:
            peer_rate = measure_cnsim_rate(cnsim, directory, side, rate, 10 * period)
            report_result(f"{name}, against CNSim", hop_rate / peer_rate, "x", minimum=1)
    if booksim_path:
        report_result("geometric mean", statistics.geometric_mean(ratios), "x", minimum=60)
        for name, rate in OTHER_CONFIGURATIONS.items():
            ratio = measure_speedup_over_booksim(booksim_path, mesh.with_stem(name),
                                                 [f"injection_rate={rate}"], 1000)
            report_result(f"{name}, against BookSim2", ratio, "x",
                          minimum=35 if "mesh" in name else 25)
    measure_thread_scaling(mesh)
    report_result(
        "128x128",
        measure_peak_mib("booksim", mesh, "k=128", "injection_rate=0.01", "sample_period=200",
                         *FIXED_LENGTH), "MiB", maximum=256)
    measure_accuracy()
