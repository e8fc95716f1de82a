"""Timing for the benchmarks.

A benchmark is a file bench_TOPIC.py with a function `run_benchmarks(peers, directory)`. `peers`
maps the name of each peer to its path, and `directory` is empty and temporary.
"""

import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass

from harness import DESIM

missed_targets = []


@dataclass
class Timing:
    cpu_s: float
    wall_s: float
    output: str

    @property
    def result(self):
        return json.loads(self.output)


def time_command_once(command, check, **options):
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, **options)
        _, status, usage = os.wait4(child.pid, 0)
        wall_s = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if check and child.returncode != 0:
            raise RuntimeError(f"{command} failed: {errors.read()}")
        return Timing(usage.ru_utime + usage.ru_stime, wall_s, output.read())


def time_command(command, runs=1, check=True, **options):
    """Returns the fastest of `runs` runs of the process."""
    return min((time_command_once(command, check, **options) for _ in range(runs)),
               key=lambda timing: timing.wall_s)


def time_desim(*arguments, runs=3):
    return time_command([DESIM, *arguments], runs)


def measure_peak_mib(*arguments):
    """Peak memory of the command. GNU time measures it, since a child inherits Python's."""
    with tempfile.NamedTemporaryFile("r") as output:
        time_command(["time", "-f", "%M", "-o", output.name, DESIM, *arguments])
        return int(output.read()) / 1024


def get_peer(peers, name):
    """The path given as NAME=PATH; without one, prints that the comparison is skipped."""
    if name not in peers:
        print(f"  skipped: give PEERS='{name}=PATH' to compare with {name}")
    return peers.get(name)


def report_result(label, value, unit, minimum=None, maximum=None):
    """Prints one measurement, with its target if it has one."""
    status = ""
    if minimum is not None or maximum is not None:
        is_met = (minimum is None or value >= minimum) and (maximum is None or value <= maximum)
        target = f">= {minimum:g}" if minimum is not None else f"<= {maximum:g}"
        status = f"target {target}: {'met' if is_met else 'MISSED'}"
        if not is_met:
            missed_targets.append(label)
    print(f"  {label:<66} {value:>10.4g} {unit:<8} {status}", flush=True)
