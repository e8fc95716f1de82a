"""The scaling of every feature through each interface, on a small and a large untuned input.

A case's cost is its CPU time, less process start-up, per unit of the work that it must do. An event
should cost at most three times as much as in the baseline, a ring all-reduce. A unit should cost at
most twice as much on the large input as on the small. DESIM_CASES=WORD selects cases by name.
"""

import json
import os
import shlex
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Callable

import input_generators as inputs
from harness import DESIM, SOURCE, compile_c, make_graph_arguments
from measure import missed_targets, time_command

MAX_RELATIVE_EVENT_COST = 3
MAX_GROWTH = 2
NOISE_S = 0.004  # a shorter time says nothing about growth


@dataclass
class Cost:
    work: float
    cpu_s: float
    memory_kib: int


@dataclass
class Case:
    name: str
    unit: str
    measure: Callable[[Path, int], Cost]  # takes an empty directory and a size
    small: int
    large: int


def measure_command(command):
    """Output, CPU time and peak memory."""
    with tempfile.NamedTemporaryFile("r") as peak:
        timing = time_command(["time", "-f", "%M", "-o", peak.name, *command])
        if timing.cpu_s < 0.1:
            timing.cpu_s = min(timing.cpu_s, time_command(command, runs=2).cpu_s)
        return timing.output, timing.cpu_s, int(peak.read())


def expand_template(template, directory, size):
    """<N> is the size, <M> is two more, and EDGES is an irregular fabric of that many ranks."""
    if "EDGES" in template:
        template = template.replace("EDGES", str(inputs.write_edge_list(directory, size)))
    for placeholder, value in ("<N>", size), ("<M>", size + 2), ("DIRECTORY", directory):
        template = template.replace(placeholder, str(value))
    return shlex.split(template)


def get_statistic(output, path):
    value = json.loads(output)
    for key in path.split("."):
        value = value[key]
    return float(value)


def make_case(name, template, small, large, unit="event", work=None, work_statistic="events",
              program=DESIM):
    """Its work is a function of the size, or else a statistic."""

    def measure(directory, size):
        output, cpu_s, kib = measure_command([
            program, *expand_template(template, directory, size),
            *([] if work else ["--format", "json"])])
        return Cost(work(size) if work else get_statistic(output, work_statistic), cpu_s, kib)

    return Case(name, unit, measure, small, large)


def format_settings(topology, *more):
    arguments = make_graph_arguments("collective.graph", f"topology={{type: {topology}}}",
                                     "workload.bound=false", *more)
    return shlex.join(map(str, arguments))


def make_flow_case(name, template, small, large):
    """A flow must visit each link of its path, as do the packet network's events."""

    def measure(directory, size):
        arguments = [DESIM, *expand_template(template, directory, size), "--format", "json"]
        events = get_statistic(time_command(arguments).output, "events")
        return Cost(events, *measure_command([*arguments, "--set", "network.type=flow"])[1:])

    return Case(name, "event", measure, small, large)


def make_reader_case(name, write, small, large):

    def measure(directory, size):
        arguments = write(directory, size)
        byte_count = sum(file.stat().st_size for file in directory.iterdir())
        return Cost(byte_count, *measure_command([DESIM, *arguments])[1:])

    return Case(f"read {name}", "byte", measure, small, large)


MESH = "mesh, rows: <N>, cols: <M>"
TORUS = "torus, rows: <N>, cols: <M>"
IRREGULAR = "file, path: EDGES"
FAULTS = "faults={type: faults, random_dead_links: 9, random_slow_links: 9, drop_isolated: true}"
ALLTOALL = ("workload.op=alltoall", "collective.type=direct")
RING = format_settings("ring, ranks: <N>")
TACOS = format_settings(MESH, "collective.type=tacos", "collective.chunks=1")
SWEEP = "sweep -g collective.graph --vary link.latency=1ns..<N>ns:1ns -j 1 -o DIRECTORY/sweep"


def count_mesh_ranks(size):
    return size * (size + 2)


def count_transfers(rank_count):
    return 2 * rank_count * (rank_count - 1)


def count_mesh_transfers(size):
    return count_transfers(count_mesh_ranks(size))


def list_algorithm_cases():
    for algorithm, topology, small, large in [
        ("ring", MESH, 15, 45), ("direct", "switch, ranks: <N>", 211, 701), ("tree", MESH, 61, 201),
        ("double-binary-tree", TORUS, 45, 141), ("halving-doubling", MESH, 21, 61),
        ("swing", TORUS, 15, 45), ("hierarchical", "cluster, nodes: <N>, gpus: 6", 53, 167),
        ("ring-2d", TORUS, 19, 45), ("alternate-ring-2d", MESH, 14, 44),
        ("supermesh", "supermesh-bi, rows: <N>, cols: <M>", 14, 44), ("tto", MESH, 15, 45),
            ("multitree", MESH, 11, 21), ("tacos", MESH, 9, 17)]:
        yield make_case(f"{algorithm} all-reduce on a {topology.split(',')[0]}",
                        format_settings(topology, f"collective.type={algorithm}"), small, large)
    for op in "allgather", "reducescatter":
        yield make_case(f"hierarchical {op} on a torus",
                        format_settings(TORUS, "collective.type=hierarchical", f"workload.op={op}"),
                        31, 91)
    for algorithm in "optimal", "auto":
        yield make_case(f"{algorithm} all-reduce on a mesh",
                        format_settings(MESH, f"collective.type={algorithm}"), 7, 23, "rank",
                        count_mesh_ranks)
    for op, small, large in ("allreduce", 45, 141), ("alltoall", 21, 67):
        yield make_case(
            f"check, with the bound of an {op}", "check " + format_settings(
                MESH, "workload.bound=true", f"workload.op={op}", "collective.type=direct", FAULTS),
            small, large, "rank", count_mesh_ranks)


def list_fabric_cases():
    yield make_case("ring on an irregular file", format_settings(IRREGULAR), 307, 1009)
    yield make_case("tree on an irregular file", format_settings(IRREGULAR, "collective.type=tree"),
                    1009, 10007)
    yield make_case("ring on a faulty mesh", format_settings(MESH, FAULTS), 15, 35)
    yield make_case("halving-doubling on a faulty torus",
                    format_settings(TORUS, FAULTS, "collective.type=halving-doubling"), 19, 55)
    yield make_case("all-gather on a dragonfly",
                    format_settings("dragonfly, groups: <N>, routers: 19", "workload.op=allgather"),
                    7, 23)
    yield make_case("all-to-all on a mesh", format_settings(MESH, *ALLTOALL), 9, 19)
    yield make_case("all-to-all on a fat tree",
                    format_settings("fat-tree, arity: <N>, levels: 3", *ALLTOALL), 5, 9)
    yield make_case("all-to-all on an irregular file", format_settings(IRREGULAR, *ALLTOALL), 151,
                    503)
    yield make_flow_case("flow: all-to-all on a torus", format_settings(TORUS, *ALLTOALL), 9, 17)
    yield make_flow_case("flow: all-to-all on an irregular file",
                         format_settings(IRREGULAR, *ALLTOALL), 67, 211)
    yield make_flow_case("flow: halving-doubling on a mesh",
                         format_settings(MESH, "collective.type=halving-doubling"), 19, 55)
    yield make_flow_case("flow: ring on a faulty mesh", format_settings(MESH, FAULTS), 11, 23)


def list_flit_cases():
    make_flit_case = partial(make_case, unit="flit hop", work_statistic="results.network.flit_hops")
    yield make_flit_case("booksim, a torus", "booksim torus4.cfg k=<N> injection_rate=0.02", 5, 13)
    yield make_flit_case(
        "flit: uniform traffic on a mesh", "-g synthetic.graph --set workload.rate=0.05 "
        "--set topology.rows=<N> --set topology.cols=<M>", 7, 17)
    yield make_flit_case(
        "flit: uniform traffic on an irregular file", "-g synthetic.graph --set "
        "workload.rate=0.02 --set 'topology={type: file, path: EDGES}'", 31, 307)
    yield make_flit_case(
        "flit: all-to-all on a mesh",
        format_settings(MESH, *ALLTOALL, "network.type=flit", "workload.size=64KB"), 5, 11)
    yield make_flit_case("flit: ring on a faulty mesh",
                         format_settings(MESH, FAULTS, "network.type=flit", "workload.size=256KB"),
                         7, 15)


def list_workload_cases():
    yield make_case("PHOLD", "-g phold.graph --set node.count=<N> --until 20us", 3001, 30011)
    yield make_case(
        "HBM, random traffic", "-g hbm.graph --set workload.pattern=random "
        "--set workload.writes=1/3 --until <N>us", 30, 300)
    yield make_case("DNN training on chiplets", "-g chiplets36.graph --set topology.rows=<N> "
                    "--set topology.cols=<N>", 2, 6)
    yield make_case("transformer on a wafer, every rank",
                    "-g training.graph --set workload.ranks=all"
                    " --set workload.global_batch=<N>", 8, 80)
    train = ("train training/llama3-70b.yaml --hardware training/h100-cluster.yaml --tp 8 --pp 5 "
             "--micro-batch 1 ")
    yield make_case("train", train + "--dp 3 --global-batch <N>", 30000, 300000, "sample", float)
    yield make_case("train --all-ranks", train + "--all-ranks --dp 7 --global-batch <N>", 105, 1050)


def list_training_cases():

    def make_train_case(name, model, gpu, flags, small, large):
        return make_case(
            f"train: {name}", f"train training/{model}.yaml --hardware "
            f"training/{gpu}-cluster.yaml --micro-batch 1 {flags}", small, large)

    yield make_train_case("experts, every rank", "mixtral-8x7b", "h100",
                          "--all-ranks --tp 2 --sp --ep 8 "
                          "--dp 72 --pp 4 --global-batch <N>", 792, 7992)
    yield make_train_case(
        "long sequences, every rank", "llama3-70b", "gh200", "--all-ranks --tp 4 --cp 8 "
        "--dp 3 --pp 2 --seq-length 131072 --sharding zero1 --dp-overlap "
        "--global-batch <N>", 33, 333)
    yield make_train_case(
        "interleaved, every rank", "llama3-70b", "h100", "--all-ranks --tp 8 --sp --dp 3 "
        "--pp 5 --vpp 8 --pp-overlap --tp-overlap --global-batch <N>", 90, 450)
    yield make_train_case("uneven groups", "llama3-70b", "h100",
                          "--tp 2 --pp 4 --dp <N> --global-batch <N>0", 45, 315)
    yield make_case(
        "train --search", "train training/llama3-70b.yaml --hardware "
        "training/h100-cluster.yaml --search --top 10 --gpus <N> --global-batch 4800", 120, 960,
        "layout", work_statistic="results.workload.fitting")


def list_command_cases(directory):
    yield make_case("check a mesh", "check " + format_settings(MESH, "workload.op=send"), 45, 141,
                    "rank", count_mesh_ranks)
    yield make_case("check an irregular file",
                    "check " + format_settings(IRREGULAR, "workload.op=send"), 307, 1009, "pair",
                    lambda size: size * size)
    yield make_case("verify an algorithm", "verify ring --ranks 2-<N> --topology mesh", 21, 67,
                    "pair", lambda size: size**3 / 3)
    for name in "trees.json", "trees.xml":
        yield make_case(f"export {name}", f"export {TACOS} -o DIRECTORY/{name}", 7, 13, "transfer",
                        count_mesh_transfers)
    yield make_case("report", f"report {RING} -o DIRECTORY/report.html", 151, 503, "transfer",
                    count_transfers)
    yield make_case("--trace", f"{RING} --trace DIRECTORY/trace.json", 67, 211, "transfer",
                    count_transfers)
    yield make_case("sweep", SWEEP, 1000, 10000, "point", float)
    library = compile_c([SOURCE / "tests/bench/library_run_loop.c"], directory / "runs", "-O2")
    yield make_case("ds_run() from C", "collective.graph <N>", 100, 1000, "run", float,
                    program=library)


def add_preparation(case, prepare):
    """The same case, in a directory where the desim command `prepare` has run."""

    def measure(directory, size):
        time_command([DESIM, *expand_template(prepare, directory, size)])
        return case.measure(directory, size)

    return replace(case, measure=measure)


def list_file_cases():

    def make_schedule_case(name, write, op):

        def measure(directory, size):
            path = write(directory, size)[1]
            graph = format_settings("ring, ranks: <N>", f"workload.op={op}",
                                    f"collective={{type: file, path: {path}}}")
            return Cost(size * (size - 1) * (2 if op == "allreduce" else 1),
                        *measure_command([DESIM, *expand_template(graph, directory, size)])[1:])

        return Case(f"run {name}", "transfer", measure, 67, 211)

    yield make_schedule_case("MSCCL XML", inputs.create_export_writer("ring.xml", "--plain"),
                             "allreduce")
    yield make_schedule_case("SCCL JSON", inputs.write_sccl, "allgather")
    yield make_schedule_case("TE-CCL JSON, reversed too", inputs.write_teccl, "allreduce")
    yield add_preparation(
        make_case("run a desim schedule",
                  format_settings(MESH, "collective={type: file, path: DIRECTORY/s.json}"), 7, 13,
                  "transfer", count_mesh_transfers), f"export {TACOS} -o DIRECTORY/s.json")
    yield add_preparation(make_case("resume a sweep", SWEEP, 1000, 10000, "point", float), SWEEP)
    yield make_case(
        "report on a large fabric", "report -o DIRECTORY/report.html " +
        format_settings("fully-connected, ranks: <N>", "collective.type=tree"), 211, 701, "link",
        lambda size: size * (size - 1))
    yield make_case(
        "--trace, merging", "-g supermesh64.graph --set workload.size=<N>MiB "
        "--trace DIRECTORY/trace.json", 27, 271, "slice", work_statistic="results.trace.activities")


def list_reader_cases():
    yield make_reader_case("an edge list", inputs.write_edge_list_input, 3001, 30011)
    yield make_reader_case("an anynet", inputs.write_anynet, 3001, 30011)
    yield make_reader_case("a graph of tasks", inputs.write_task_graph, 3000, 30000)
    yield make_reader_case("a graph of components", inputs.write_component_graph, 900, 9000)
    yield make_reader_case("layers in CSV", inputs.write_layer_table, 3000, 30000)
    yield make_reader_case("layers in YAML", inputs.write_layer_yaml, 3000, 30000)
    yield make_reader_case("a Chakra trace", inputs.write_chakra_chain, 10000, 100000)
    yield make_reader_case("a table of runs", inputs.write_run_table, 100, 1000)
    yield make_reader_case("runs to calibrate on", inputs.write_measured_runs, 40, 400)
    yield make_reader_case("Chakra traces with many groups", inputs.write_chakra_groups, 306, 3066)
    yield make_reader_case("a table to plot", inputs.write_result_table, 3000, 30000)
    yield make_reader_case("MSCCL XML", inputs.create_export_writer("ring.xml", "--plain"), 67, 211)
    yield make_reader_case("SCCL JSON", inputs.write_sccl, 131, 419)
    yield make_reader_case("TE-CCL JSON", inputs.write_teccl, 131, 419)
    yield make_reader_case("a desim schedule", inputs.create_export_writer("ring.json"), 3001,
                           30011)


def measure_net_cost(case, size, idle):
    with tempfile.TemporaryDirectory() as directory:
        cost = case.measure(Path(directory), size)
    return Cost(cost.work, max(cost.cpu_s - idle.cpu_s, 1e-4),
                max(cost.memory_kib - idle.memory_kib, 1024))


def report_scaling(case, idle, baseline_event_s):
    small, large = (measure_net_cost(case, size, idle) for size in (case.small, case.large))
    work_ratio = large.work / small.work
    growth = large.cpu_s / max(small.cpu_s, NOISE_S) / work_ratio
    memory_growth = large.memory_kib / small.memory_kib / work_ratio
    relative_cost = large.cpu_s / large.work / baseline_event_s
    is_missed = {"cost": case.unit == "event" and relative_cost > MAX_RELATIVE_EVENT_COST,
                 "time": growth > MAX_GROWTH, "memory": memory_growth > MAX_GROWTH}
    misses = [target for target in is_missed if is_missed[target]]
    missed_targets.extend(f"{case.name}: {target}" for target in misses)
    print(
        f"| {case.name} | {large.work:,.0f} {case.unit}s | {large.cpu_s:.3f} | "
        f"{large.cpu_s / large.work * 1e9:,.0f} | {work_ratio:.1f} | {growth:.1f} | "
        f"{memory_growth:.1f} | {', '.join(misses)} |", flush=True)


def run_benchmarks(peers, directory):
    ring = make_case("ring", RING, 2, 2048)
    idle = measure_net_cost(ring, ring.small, Cost(0, 0, 0))
    baseline = measure_net_cost(ring, ring.large, idle)
    print(f"A process starts in {idle.cpu_s * 1e3:.1f} ms. "
          f"The baseline costs {baseline.cpu_s / baseline.work * 1e9:.0f} ns per event.\n\n"
          "| Feature | Large input | CPU s | ns per unit | Work over small | "
          "Growth of time per unit | Of memory | Misses |\n|---|--:|--:|--:|--:|--:|--:|---|")
    for case in [
            *list_algorithm_cases(), *list_fabric_cases(), *list_flit_cases(),
            *list_workload_cases(), *list_training_cases(),
            *list_command_cases(directory), *list_file_cases(), *list_reader_cases()]:
        if os.environ.get("DESIM_CASES", "") in case.name:
            report_scaling(case, idle, baseline.cpu_s / baseline.work)
