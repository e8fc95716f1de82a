"""Sweeps: the paper's study, the gain from a second worker, and the overhead of a point."""

from harness import DESIM, REFERENCE, read_csv_rows
from measure import report_result, time_command


def time_sweep(directory, *arguments):
    return time_command([DESIM, "sweep", *arguments, "-o", directory])


def measure_paper_study(directory):
    inputs = ["--inputs", REFERENCE / "supermesh"] if REFERENCE.is_dir() else []
    timing = time_sweep(directory, "paper.study", "-j", 2, *inputs)
    report_result("paper.study with its figures, -j 2", timing.wall_s, "s", maximum=60)
    report_result("paper.study, CPU time", timing.cpu_s, "s")
    statuses = [row["status"] for row in read_csv_rows(directory / "results.csv")]
    failure_count = sum(status not in ("ok", "skipped") for status in statuses)
    report_result("paper.study, points without a result", failure_count, "points", maximum=0)
    for path in sorted(directory.glob("figures/*.errors.csv")):
        total = read_csv_rows(path)[-1]
        for kind in ("mean", "worst"):
            report_result(f"{path.name.split('.')[0]}: {kind} error of {total['compared']} values",
                          100 * float(total[f"{kind}_error_fraction"]), "%")


def measure_worker_scaling(directory):
    points = ["-g", "supermesh64.graph", "--vary", "workload.size=32MiB..127MiB:+1MiB"]
    serial, parallel = (time_sweep(directory / str(jobs), *points, "-j", jobs) for jobs in (1, 2))
    assert (directory / "1/results.csv").read_bytes() == (directory / "2/results.csv").read_bytes()
    report_result("96 all-reduces: -j 2 over -j 1", serial.wall_s / parallel.wall_s, "x",
                  minimum=1.8)


def measure_point_overhead(directory):
    points = ["-g", "supermesh64.graph", "--set", "topology.rows=3", "--set", "topology.cols=3",
              "--vary", "workload.size=4B..40000B:+4B", "-j", "1"]
    report_result("10,000 tiny points on one worker, simulation included",
                  time_sweep(directory, *points).wall_s / 10, "ms/point", maximum=1)
    report_result("the same sweep resumed", time_sweep(directory, *points).wall_s / 10, "ms/point")


def run_benchmarks(peers, directory):
    measure_point_overhead(directory / "points")
    measure_worker_scaling(directory)
    measure_paper_study(directory / "paper")
