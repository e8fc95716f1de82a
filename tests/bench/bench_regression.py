"""CPU time relative to another build of desim. PEERS='baseline=PATH_OF_ITS_COMMAND'"""

from statistics import median

from harness import DESIM
from measure import get_peer, report_result, time_command

PAIR_COUNT = 41
CASES = {
    "PHOLD, 1,024 pending": "-g phold.graph --set node.count=256 --until 4400us",
    "PHOLD, 65,536 pending": "-g phold.graph --set node.count=16384 --until 70us",
    "default example, 64 MiB": "-g supermesh64.graph",
    "default example, 512 MiB": "-g supermesh64.graph --set workload.size=512MiB",
    "default example on flit": "-g supermesh64.graph --set network=flit --set workload.size=4MiB",
    "flit, load 0.02": "-g synthetic.graph --set workload.rate=0.02 "
                       "--set workload.measure=400000cycles",
    "flit, load 0.2": "-g synthetic.graph --set workload.rate=0.2 "
                      "--set workload.measure=50000cycles",
}


def run_benchmarks(peers, directory):
    baseline = get_peer(peers, "baseline")
    for name, arguments in CASES.items() if baseline else []:
        # The runs alternate, so that other load on the machine affects both sides equally.
        pairs = [[time_command([program, *arguments.split()]).cpu_s
                  for program in (DESIM, baseline)] for _ in range(PAIR_COUNT)]
        report_result(f"{name}, relative to the baseline",
                      median(current_s / baseline_s for current_s, baseline_s in pairs), "x",
                      maximum=1.05)
