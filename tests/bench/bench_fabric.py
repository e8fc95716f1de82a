"""Fabrics of 100,000 ranks: built, and routed for 1,000 messages between random ranks.

The ring gets 100 messages, which at 25,000 hops each is still ten times the hops of any other.
"""

import random

from harness import write_graph
from measure import measure_peak_mib, report_result, time_desim

FAMILIES = {
    "mesh 317x317": {"type": "mesh", "rows": 317, "cols": 317},
    "supermesh-bi 317x317": {"type": "supermesh-bi", "rows": 317, "cols": 317},
    "torus 47x47x47": {"type": "torus", "sides": "47x47x47"},
    "folded-torus 317x317": {"type": "folded-torus", "rows": 317, "cols": 317},
    "cmesh 318x318": {"type": "cmesh", "rows": 318, "cols": 318},
    "kite 318x318": {"type": "kite", "rows": 318, "cols": 318},
    "ring": {"type": "ring", "ranks": 100000},
    "switch": {"type": "switch", "ranks": 100000},
    "hypercube 2^17": {"type": "hypercube", "ranks": 2**17},
    "flattened-butterfly 19x19x19 of 16": {
        "type": "flattened-butterfly", "sides": "19x19x19", "concentration": 16},
    "fat-tree 47^3": {"type": "fat-tree", "arity": 47, "levels": 3},
    "dragonfly 242x26x16": {"type": "dragonfly", "groups": 242, "routers": 26,
                            "concentration": 16, "global_links": 13},
    "cluster 12500x8": {"type": "cluster", "nodes": 12500, "spines": 16},
    "dims 8x125x100": {"type": "dims", "levels": [
        {"shape": "fully-connected", "size": 8}, {"shape": "switch", "size": 125},
        {"shape": "ring", "size": 100}]},
}


def run_benchmarks(peers, directory):
    ranks = random.Random(1).sample(range(100000), 2000)
    tasks = [task for src, dst in zip(ranks[::2], ranks[1::2]) for task in (
        {"op": "send", "ranks": src, "peer": dst, "size": "4KiB"},
        {"op": "receive", "ranks": dst, "peer": src})]
    for name, topology in FAMILIES.items():
        workload = {"type": "tasks", "tasks": tasks[:200] if name == "ring" else tasks}
        graph = write_graph(directory, topology=topology, workload=workload)
        label = f"{name} ({measure_peak_mib('-g', graph):.0f} MiB)"
        report_result(label, time_desim("-g", graph, runs=1).cpu_s, "s", maximum=2)
