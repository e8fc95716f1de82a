"""PHOLD and the default example, compared with ns-3.

The peer `ns3` is a PHOLD program on ns-3's priority-queue scheduler, by the rules of
workloads/phold. It takes NODES DELAY END_PS, and prints its event count and checksum.
"""

from measure import measure_peak_mib, get_peer, report_result, time_command, time_desim

CASES = {
    "exponential": {1024: 4400 * 10**6, 65536: 70 * 10**6, 1048576: 5 * 10**6},
    "clocked": {1024: 18 * 10**6, 65536: 288000, 1048576: 20000},
    "skewed": {1024: 190 * 10**12, 65536: 25 * 10**11, 1048576: 10**10},
}
EXAMPLE_ARGUMENTS = ("-g", "supermesh64.graph", "--format", "json", "--set")


def run_benchmarks(peers, directory):
    ns3 = get_peer(peers, "ns3")
    peer_rates = {}
    for delay, cases in CASES.items():
        for pending, end in cases.items():
            desim_run = time_desim("-g", "phold.graph", "--set", f"node.count={pending // 4}",
                                   "--set", f"node.delay={delay}", "--until", f"{end}ps",
                                   "--format", "json")
            result = desim_run.result
            name = f"PHOLD {delay}, {pending} pending"
            report_result(name, result["events"] / desim_run.cpu_s / 1e6, "M/s")
            if ns3:
                peer_run = time_command([ns3, pending // 4, delay, end], runs=3)
                assert peer_run.output.split() == [str(result["events"]),
                                                   result["results"]["node"]["checksum"]]
                peer_rates[delay, pending] = result["events"] / peer_run.cpu_s
                report_result(f"{name}, over ns-3", peer_run.cpu_s / desim_run.cpu_s, "x",
                              minimum=3 if pending == 1024 else 8)

    large = time_desim(*EXAMPLE_ARGUMENTS, "workload.size=512MiB")
    rate = large.result["results"]["runtime"]["transfers"] / large.cpu_s
    report_result("8x8 all-reduce of 512 MiB, transfers", rate / 1e6, "M/s")
    if ns3:
        report_result("the same, over ns-3's events at 1024 pending",
                      rate / peer_rates["exponential", 1024], "x", minimum=1.5)
    for size in ("512MiB", "4GiB"):
        report_result(f"8x8 all-reduce of {size}, memory",
                      measure_peak_mib(*EXAMPLE_ARGUMENTS, f"workload.size={size}"), "MiB",
                      maximum=32)
    report_result("8x8 all-reduce of 1 MiB, whole process",
                  1000 * time_desim(*EXAMPLE_ARGUMENTS, "workload.size=1MiB", runs=20).wall_s, "ms",
                  maximum=10)
