"""The cost of the bounds, and the run time and optimality gap of `optimal` and `auto`."""

from fabric_fixtures import write_edge_list_graph, generate_random_links
from harness import make_graph_arguments, make_grid_settings, run_graph
from measure import report_result, time_desim

OPTIMAL = "collective={type: optimal}"
IDEAL = ("link.latency=0ns", "network={type: packet}", "runtime={type: tasks}", "accelerator=none")


def time_example(*settings, runs=3):
    arguments = make_graph_arguments("supermesh64.graph", *settings)
    return time_desim(*arguments, "--format", "json", runs=runs)


def measure_bound_cost_ms(*settings, runs):
    unbounded_s = time_example(*settings, "workload.bound=false", runs=runs).wall_s
    return 1000 * (time_example(*settings, runs=runs).wall_s - unbounded_s)


def measure_random_gap(directory, op, seed, node_count, rank_count):
    """Nodes from index `rank_count` on are switches."""
    links = generate_random_links(seed, node_count, two_way=True)
    graph = write_edge_list_graph(directory, links, rank_count)
    result = run_graph(graph, f"workload.op={op}", "workload.size=512MiB")
    return result["results"]["workload"]["above_bound_fraction"]


def run_benchmarks(peers, directory):
    report_result("bound of the 8x8 all-reduce",
                  measure_bound_cost_ms("workload.size=1MiB", runs=40), "ms", maximum=1)
    report_result(
        "bound of a 64x64 all-reduce",
        measure_bound_cost_ms(*make_grid_settings("mesh", 64), "collective={type: tree}", runs=5),
        "ms")
    for side, target in ((8, 0.2), (16, 5)):
        for size in ("64MiB", "512MiB"):
            timing = time_example(OPTIMAL, *make_grid_settings("supermesh-bi", side),
                                  f"workload.size={size}")
            report_result(f"optimal all-reduce, {side}x{side}, {size}, whole run", timing.wall_s,
                          "s", maximum=target)
    report_result("auto all-reduce, 8x8, 64MiB",
                  time_example("collective={type: auto}").wall_s, "s")
    report_result(
        "auto all-reduce, 32x32, 64MiB",
        time_example("collective={type: auto}", *make_grid_settings("mesh", 32), runs=1).wall_s,
        "s")
    for op in ("allreduce", "allgather", "reducescatter", "alltoall"):
        gaps = [
            run_graph("supermesh64.graph", OPTIMAL, *IDEAL, *make_grid_settings(kind, side),
                      f"workload.op={op}",
                      "workload.size=512MiB")["results"]["workload"]["above_bound_fraction"]
            for kind in ("mesh", "supermesh-alter", "supermesh-bi") for side in (4, 8)]
        report_result(f"optimal {op} above its bound, worst of six fabrics", 100 * max(gaps), "%",
                      maximum=3)
        sizes = [(nodes, nodes) for nodes in (9, 16, 25, 36, 49, 64)]
        sizes += [(12, 8), (40, 27)] if op == "allgather" else []
        worst = max(
            measure_random_gap(directory, op, seed, *size) for size in sizes for seed in range(3))
        report_result(f"  worst of {3 * len(sizes)} random fabrics", 100 * worst, "%", maximum=3)
    for kind, side, paper, gain in (("supermesh-bi", 4, "supermesh", 1.20),
                                    ("supermesh-bi", 8, "supermesh", 1.11),
                                    ("mesh", 8, "tto", 1.18)):
        paper_ps, optimal_ps = (
            run_graph("supermesh64.graph", *make_grid_settings(kind, side), "workload.size=512MiB",
                      f"collective.type={name}")["time_ps"]
            for name in (paper, "optimal"))
        report_result(f"optimal over {paper}, {side}x{side} {kind}", paper_ps / optimal_ps, "x",
                      minimum=gain)
