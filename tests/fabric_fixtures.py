"""Graphs and queries that the tests of topologies, routing, faults and collectives share."""

import random

from harness import make_graph_arguments, run_for_json, run_graph, write_graph

OPS = ["allreduce", "reducescatter", "allgather", "alltoall", "broadcast", "reduce"]
PAIR_BYTES = 10**6


def write_fabric_graph(directory, topology, **components):
    """A direct all-to-all over links of 50 GB/s, unless `components` overrides that."""
    defaults = {
        "link": {"type": "wire", "bandwidth": "50GB/s", "latency": "0ns"},
        "network": {"type": "packet", "list_links": True},
        "collective": {"type": "direct"},
        "workload": {"type": "collective", "op": "alltoall", "size": "8MB", "bound": False},
    }
    return write_graph(directory, topology=topology, **{**defaults, **components})


def write_collective_graph(directory, topology, collective, op, size="4MB"):
    """One collective over links of 50 GB/s."""
    return write_graph(directory, topology=topology, collective=collective,
                       link={"type": "wire", "bandwidth": "50GB/s", "latency": "0ns"},
                       workload={"type": "collective", "op": op, "size": size})


def make_send_workload(src, dst, size="1MB"):
    return {"type": "tasks", "tasks": [{"op": "send", "ranks": src, "peer": dst, "size": size},
                                       {"op": "receive", "ranks": dst, "peer": src}]}


def check_network(graph, *settings):
    """Returns the network's report from `desim check`."""
    return run_for_json("check", *make_graph_arguments(graph, *settings))["network"]


def run_workload(graph, *settings):
    """Returns the statistics of the component `workload`."""
    return run_graph(graph, *settings)["results"]["workload"]


def list_links(directory, topology, **components):
    return check_network(write_fabric_graph(directory, topology, **components))["link_list"]


def count_hops(directory, topology, src, dst, **components):
    graph = write_fabric_graph(directory, topology, workload=make_send_workload(src, dst),
                               **components)
    return run_graph(graph)["results"]["network"]["link_bytes"] / PAIR_BYTES


def generate_random_links(seed, node_count, two_way):
    """Returns {(src, dst): GB/s} for a Hamiltonian cycle plus node_count random links."""
    generator = random.Random(seed)
    cycle = generator.sample(range(node_count), node_count)
    pairs = list(zip(cycle, cycle[1:] + cycle[:1]))
    pairs += generator.sample([
        (a, b) for a in range(node_count) for b in range(node_count) if a != b], node_count)
    links = {}
    for a, b in pairs:
        links[a, b] = generator.choice([5, 12.5, 33, 40, 100])
        if two_way:
            links[b, a] = links[a, b]
    return links


def write_edge_list_graph(directory, links, rank_count, algorithm="optimal"):
    rows = "".join(f"{a},{b},{rate}GB/s\n" for (a, b), rate in links.items())
    (directory / "links.csv").write_text("src,dst,bandwidth\n" + rows)
    return write_graph(directory,
                       topology={"type": "file", "path": "links.csv", "endpoints": rank_count},
                       collective={"type": algorithm}, workload={"type": "collective"})
