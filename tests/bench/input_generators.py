"""Seeded input files of any size, for bench_scaling.py. A writer returns the arguments of desim
that read its file."""

import json
import random

from chakra_traces import ALLREDUCE, COLLECTIVE, COMPUTE, encode_node, encode_trace
from harness import EXAMPLES, make_graph_arguments, write_graph
from measure import time_desim


def write_lines(path, lines):
    path.write_text("\n".join(lines) + "\n")
    return path


def generate_irregular_edges(nodes):
    """A random tree, and as many edges again."""
    rng = random.Random(nodes)
    tree = [(node, rng.randrange(node)) for node in range(1, nodes)]
    return tree + [(node, (node + rng.randrange(1, nodes)) % nodes) for node in range(nodes)]


def write_edge_list(directory, nodes):
    return write_lines(directory / f"edges{nodes}.csv", [
        f"{src},{dst},{25 * (1 + (a + b) % 3)}GB/s,{100 + 37 * (a * b % 11)}ns"
        for a, b in generate_irregular_edges(nodes) for src, dst in ((a, b), (b, a))])


def write_send_graph(directory, fabric):
    return ["-g", write_graph(directory, topology={"type": "file", "path": fabric.name},
                              workload={"type": "collective", "op": "send", "group": "0-1",
                                        "size": "1KB", "bound": False})]


def write_edge_list_input(directory, nodes):
    return write_send_graph(directory, write_edge_list(directory, nodes))


def write_anynet(directory, nodes):
    lines = [f"router {node} node {node}" for node in range(nodes)]
    for a, b in sorted({(min(edge), max(edge)) for edge in generate_irregular_edges(nodes)}):
        lines[a] += f" router {b} {1 + b % 3}"
    return write_send_graph(directory, write_lines(directory / "net.anynet", lines))


def write_task_graph(directory, count):
    tasks = [{"op": "compute", "time": "1us", "name": "task 0"}]
    tasks += [{"op": "compute", "time": f"{1 + i % 7}us", "name": f"task {i}", "stream": i % 3,
               "after": f"task {i // 2}"} for i in range(1, count)]
    return ["-g", write_graph(directory, topology={"type": "ring", "ranks": 2},
                              workload={"type": "tasks", "tasks": tasks})]


def write_component_graph(directory, count):
    links = {f"link{i}": {"type": "link/wire", "bandwidth": "1GB/s"} for i in range(count)}
    return ["check", "-g", write_graph(directory, **links)]


def write_layer_table(directory, count):
    header = "Layer,IFMAP Height,IFMAP Width,Filter Height,Filter Width,Channels,Num Filter,Strides"
    rows = [f"conv{i},{9 + i % 50},{9 + i % 43},3,3,{3 + i % 97},{5 + i % 89},1,"
            for i in range(count)]
    return make_graph_arguments(
        "systolic.graph",
        f"workload.layers={write_lines(directory / 'layers.csv', [header, *rows])}")


def write_layer_yaml(directory, count):
    rows = [f"  - {{name: fc{i}, gemm: [{1 + i % 61}, {9 + i % 997}, {9 + i % 499}]}}"
            for i in range(count)]
    path = write_lines(directory / "layers.yaml", ["desim: 1", "layers:", *rows])
    return make_graph_arguments("systolic.graph", f"workload.layers={path}")


def write_chakra_chain(directory, count):
    """A chain of compute nodes, in which every tenth is an all-reduce of one of 50 sizes."""
    def encode_operator(i):
        fields = {"name": f"operator {i}", "data": [i - 1, i // 2]}
        if i % 10:
            return encode_node(i, COMPUTE, 5, **fields)
        return encode_node(i, COLLECTIVE, comm_type=ALLREDUCE, comm_size=4096 * (1 + i // 10 % 50),
                           **fields)

    trace = encode_trace(map(encode_operator, range(2, count)))
    for rank in range(3):
        (directory / f"trace.{rank}.et").write_bytes(trace)
    return ["-g", write_graph(directory, topology={"type": "ring", "ranks": 3},
                              workload={"type": "chakra", "path": "trace"})]


def write_run_table(directory, count):
    rows = [f"run{i},{8 * (1 + i % 5)},4096,32,16384,51200,2048,4,{1 << i % 3},{8 * (1 + i % 7)}"
            for i in range(count)]
    path = write_lines(directory / "runs.csv",
                       ["id,layers,hidden,heads,ffn,vocab,seq,tp,pp,global_batch", *rows])
    return ["train", "--runs", path, "--hardware", EXAMPLES / "training/a100-cluster.yaml"]


def write_measured_runs(directory, count):
    rows = [f"lab{i % 23},{8 * (1 + i % 5)},4096,32,16384,51200,2048,4,{1 << i % 3},1,"
            f"{8 * (1 + i % 7)},{(1 + i % 5) * (1 + i % 7) * 300 >> i % 3}" for i in range(count)]
    path = write_lines(directory / "runs.csv", [
        "source,layers,hidden,heads,ffn,vocab,seq,tp,pp,micro_batch,global_batch,step_ms", *rows])
    return ["calibrate", path, "--hardware", EXAMPLES / "training/a100-cluster.yaml"]


def write_chakra_groups(directory, ranks):
    """Each rank alternates all-reduces in a group of three and in a pair of distant ranks."""
    half = ranks // 2
    for rank in range(ranks):
        (directory / f"trace.{rank}.et").write_bytes(encode_trace(
            encode_node(i, COLLECTIVE, data=[i - 1], comm_type=ALLREDUCE,
                        comm_size=4096 * (1 + i % 7),
                        pg_name=f"t{rank // 3}" if i % 2 else f"p{rank % half}")
            for i in range(1, 31)))
    groups = write_lines(directory / "groups.yaml", [
        *(f"t{i}: {list(range(3 * i, 3 * i + 3))}" for i in range(ranks // 3)),
        *(f"p{i}: {[i, i + half]}" for i in range(half))])
    return ["-g", write_graph(directory, topology={"type": "switch", "ranks": ranks},
                              workload={"type": "chakra", "path": "trace", "groups": str(groups)})]


def write_result_table(directory, count):
    rows = [f"{i // 5 + 1},series {i % 5},{1000 + i * 7 % 991}" for i in range(count)]
    path = write_lines(directory / "results.csv", ["size,kind,time_ps", *rows])
    return ["plot", path, "--x", "size", "--y", "time_ps", "--series", "kind",
            "-o", directory / "plot.svg"]


def list_ring_sends(ranks):
    """By step of a ring all-gather: chunk, source and destination."""
    return [[[(rank - step) % ranks, rank, (rank + 1) % ranks] for rank in range(ranks)]
            for step in range(ranks - 1)]


def write_json_schedule(directory, content):
    (directory / "schedule.json").write_text(json.dumps(content))
    return ["verify", directory / "schedule.json"]


def write_sccl(directory, ranks):
    all_ranks = list(range(ranks))
    return write_json_schedule(directory, {
        "msccl_type": "algorithm", "name": "Allgather",
        "instance": {"msccl_type": "instance", "steps": ranks - 1, "chunks": 1},
        "input_map": {rank: [rank] for rank in all_ranks},
        "output_map": {rank: all_ranks for rank in all_ranks},
        "steps": [{"msccl_type": "step", "rounds": 1, "sends": s} for s in list_ring_sends(ranks)],
        "collective": {"msccl_type": "collective", "name": f"Allgather(n={ranks})", "nodes": ranks,
                       "chunks": [{"pre": [r], "post": all_ranks, "addr": r} for r in all_ranks]},
        "topology": {"msccl_type": "topology", "name": "Ring", "switches": [], "links": [
            [int(dst == (src + 1) % ranks) for src in all_ranks] for dst in all_ranks]}})


def write_teccl(directory, ranks):
    return write_json_schedule(directory, {"1-Epoch_Duration": 1e-5, "7-Flows": [
        f"Chunk 0 from {chunk} traveled over {src}->{dst} in epoch {epoch}"
        for epoch, sends in enumerate(list_ring_sends(ranks)) for chunk, src, dst in sends]})


def create_export_writer(name, *flags):
    def write(directory, ranks):
        time_desim("export", *make_graph_arguments("collective.graph",
                                                   f"topology={{type: ring, ranks: {ranks}}}"),
                   *flags, "-o", directory / name, runs=1)
        return ["verify", directory / name]
    return write
