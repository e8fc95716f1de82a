"""A seeded generator of graphs: any topology, network, algorithm, fault and power model."""

import json
import math
import os
import random

COLLECTIVE_OPERATIONS = ["allreduce", "reducescatter", "allgather", "alltoall", "broadcast",
                         "reduce"]
GRID_TYPES = ["mesh", "torus", "folded-torus", "supermesh-bi", "supermesh-alter", "supermesh-uni",
              "supermesh-partial-bi", "supermesh-partial-alter"]
CONCENTRATED_TYPES = ["cmesh", "flattened-butterfly", "kite", "kite-medium", "double-butterfly"]
OTHER_TYPES = ["ring", "switch", "fully-connected", "hypercube", "fat-tree", "dragonfly", "cluster",
               "dims", "file"]
# At these rates, and at twice these rates, one byte takes an integer number of picoseconds.
BANDWIDTHS_GBPS = [10, 20, 25, 50, 100]


def get_seeds(divisor=1):
    """The seeds in DESIM_SEEDS ("FIRST-LAST"), or one in every `divisor` of them."""
    first, last = map(int, os.environ.get("DESIM_SEEDS", "0-149").split("-"))
    return range(first, last + 1, divisor)


def generate_edge_list(rng, directory):
    """Write a strongly connected edge list; return its topology component and rank count."""
    node_count = rng.randint(2, 10)
    order = rng.sample(range(node_count), node_count)
    if rng.random() < 0.3:
        edges = [(order[index], order[(index + 1) % node_count]) for index in range(node_count)]
        is_bidirectional = False
    else:
        edges = [(order[index], rng.choice(order[:index])) for index in range(1, node_count)]
        is_bidirectional = True
    for _ in range(rng.randint(0, node_count)):
        source, destination = rng.sample(order, 2)
        edges.append((source, destination))
    if is_bidirectional:
        edges += [(destination, source) for source, destination in edges]
    rows = [f"{source},{destination}" for source, destination in edges]
    if rng.random() < 0.5:
        rows = [f"{row},{rng.choice(BANDWIDTHS_GBPS)}GB/s" for row in rows]
    path = directory / "edges.csv"
    path.write_text("\n".join(rows) + "\n")
    rank_count = rng.choice([node_count, rng.randint(2, node_count)])
    return {"type": "file", "path": str(path), "endpoints": rank_count}, rank_count


def generate_topology(rng, directory):
    """Return a topology component and its rank count."""
    kind = rng.choice(GRID_TYPES + CONCENTRATED_TYPES + OTHER_TYPES * 2 + ["mesh", "torus"] * 2)
    if kind in ("mesh", "torus") and rng.random() < 0.25:
        sides = [rng.randint(2, 3) for _ in range(3)]
        return {"type": kind, "sides": sides}, math.prod(sides)
    if kind in GRID_TYPES:
        minimum_side = 3 if kind.startswith("supermesh") else 2
        rows = rng.randint(minimum_side, 5)
        cols = rng.choice([rows, rng.randint(minimum_side, 5)])
        topology = {"type": kind, "rows": rows, "cols": cols}
        if kind.startswith("supermesh"):
            topology["lanes"] = rng.choice(["parallel", "fused"])
        return topology, rows * cols
    if kind in CONCENTRATED_TYPES:
        concentration = rng.choice([1, 4]) if kind in ("cmesh", "flattened-butterfly") else 1
        return {"type": kind, "rows": 4, "cols": 4, "concentration": concentration}, 16
    if kind == "ring":
        rank_count = rng.randint(2, 13)
        return {"type": kind, "ranks": rank_count, "one_way": rng.random() < 0.3}, rank_count
    if kind in ("switch", "fully-connected", "hypercube"):
        rank_count = rng.choice([2, 4, 8, 16]) if kind == "hypercube" else rng.randint(2, 13)
        return {"type": kind, "ranks": rank_count}, rank_count
    if kind == "fat-tree":
        arity, level_count = rng.choice([(2, 2), (2, 3), (2, 4), (3, 2), (4, 2), (4, 1)])
        return {"type": kind, "arity": arity, "levels": level_count}, arity**level_count
    if kind == "dragonfly":
        routers, concentration, global_links = (rng.randint(1, limit) for limit in (3, 2, 2))
        groups = rng.randint(2, min(4, routers * global_links + 1))
        topology = {"type": kind, "groups": groups, "routers": routers,
                    "concentration": concentration, "global_links": global_links}
        return topology, groups * routers * concentration
    if kind == "cluster":
        nodes, gpus = rng.randint(2, 5), rng.randint(1, 4)
        topology = {"type": kind, "nodes": nodes, "gpus": gpus, "rail_size": rng.choice([2, 32]),
                    "spines": rng.choice([1, 2]),
                    "route": rng.choice(["direct", "direct", "staged"])}
        if rng.random() < 0.5:
            topology["scale_up_bandwidth"] = "250GB/s"
        return topology, nodes * gpus
    if kind == "dims":
        level_count = rng.randint(1, 3)
        sizes = [rng.randint(2, 5 if level_count < 3 else 3) for _ in range(level_count)]
        shapes = ["switch", "ring", "fully-connected", "one-way-ring"]
        levels = [{"shape": rng.choice(shapes), "size": size} for size in sizes]
        if rng.random() < 0.5:
            levels[0]["link_bandwidth"] = f"{rng.choice(BANDWIDTHS_GBPS)}GB/s"
        return {"type": kind, "levels": levels}, math.prod(sizes)
    return generate_edge_list(rng, directory)


def generate_algorithm(rng, topology_type, operation):
    """Return a collective component that usually supports the topology and the operation."""
    candidates = ["ring", "direct", "hierarchical", "optimal", "optimal", "auto", "cluster"]
    if operation != "alltoall":
        candidates += ["tree", "double-binary-tree", "halving-doubling"]
    if operation in ("allreduce", "allgather", "reducescatter"):
        candidates += ["tacos", "multitree"]
        if topology_type.startswith("supermesh"):
            candidates += ["supermesh"] * 3
    if operation == "allreduce":
        candidates += ["swing"] + (["tto"] * 3 if topology_type == "mesh" else [])
    if topology_type in GRID_TYPES:
        candidates += ["ring-2d", "alternate-ring-2d"]
    kind = rng.choice(candidates)
    algorithm = {"type": kind}
    if rng.random() < 0.5:
        return algorithm
    if kind not in ("optimal", "auto", "cluster", "multitree", "supermesh", "tto"):
        algorithm["chunks"] = rng.choice([1, 2, 3, 7])
    if kind in ("ring", "ring-2d", "alternate-ring-2d"):
        algorithm["both_directions"] = rng.random() < 0.5
    if kind in ("multitree", "tacos", "supermesh", "tto"):
        algorithm.update(barrier=rng.random() < 0.5, pad=rng.random() < 0.5)
    if kind == "ring":
        algorithm["rings"] = rng.randint(1, 3)
    if kind == "direct":
        algorithm["window"] = rng.randint(0, 3)
    if kind == "hierarchical":
        algorithm["levels"] = [rng.choice(["ring", "direct", "optimal"])
                               for _ in range(rng.randint(1, 2))]
    return algorithm


def generate_faults(rng):
    kind = rng.choice(["dead_links", "dead_nodes", "slow_links", "slow_nodes", "slow_ranks",
                       "late_ranks"])
    faults = {"type": "faults", f"random_{kind}": rng.randint(1, 2)}
    if kind.startswith("dead"):
        faults["drop_isolated"] = True
    elif kind.startswith("slow"):
        faults["slowdown"] = rng.choice([2, 10])
    else:
        faults["lateness"] = "3us"
    return faults


def generate_collective_workload(rng, rank_count, maximum_bytes):
    operation = rng.choice(COLLECTIVE_OPERATIONS + ["allreduce", "allreduce", "send"])
    element_count = int(math.exp(rng.uniform(0, math.log(maximum_bytes / 4))))
    if rng.random() < 0.5:
        element_count = max(element_count, rng.randint(maximum_bytes // 40, maximum_bytes // 4))
    workload = {"type": "collective", "op": operation, "size": f"{4 * element_count}B"}
    member_count = rank_count
    variant = rng.random()
    if operation != "send":
        divisors = [size for size in range(2, rank_count) if rank_count % size == 0]
        if variant < 0.12:
            member_count = rng.randint(2, rank_count)
            workload["group"] = rng.sample(range(rank_count), member_count)
        elif variant < 0.22 and divisors:
            member_count = rng.choice(divisors)
            stride = rng.choice([1, rank_count // member_count])
            workload.update(group_size=member_count, group_stride=stride)
        elif variant < 0.28:
            workload["also"] = [{"op": workload["op"], "size": f"{4 * rng.randint(1, 4096)}B"}]
        elif variant < 0.34:
            workload.update(pieces=rng.randint(2, 5), pieces_in_flight=rng.randint(1, 3))
        elif variant < 0.6 and operation == "alltoall":
            del workload["size"]
            workload["sizes"] = [
                [f"{4 * rng.choice([0, rng.randint(1, 2048)])}B" for _ in range(rank_count)]
                for _ in range(rank_count)]
    if operation == "send":
        workload["root"], workload["peer"] = rng.sample(range(member_count), 2)
    elif operation in ("broadcast", "reduce"):
        workload["root"] = rng.randrange(member_count)
    return workload


def generate_dnn_workload(rng, directory):
    layers = [{"input": [side := rng.randint(5, 20), side, rng.randint(1, 16)],
               "filters": rng.randint(1, 32), "filter": rng.choice([1, 3, 5]),
               "stride": rng.randint(1, 2)} for _ in range(rng.randint(1, 3))]
    path = directory / "layers.json"
    path.write_text(json.dumps({"desim": 1, "layers": layers}))
    return {"type": "dnn", "layers": str(path),
            "mode": rng.choice(["inference", "training", "training"]),
            "samples": rng.randint(1, 3), "bucket": rng.choice(["0B", "4KiB"])}


def add_accelerator(rng, graph, rank_count):
    components = graph["components"]
    if rng.random() < 0.3:
        preset = rng.choice(["a100", "h100", "b200"])
        components["accelerator"] = {"type": "roofline", "preset": preset}
        return
    components["accelerator"] = {
        "type": "systolic", "rows": rng.choice([8, 32]), "cols": rng.choice([8, 32]),
        "dataflow": rng.choice(["os", "ws", "is"]), "overlap": rng.random() < 0.5}
    if rng.random() < 0.5:
        components["accelerator"]["reduce_in_memory"] = rng.random() < 0.7
        hbm = {"type": "hbm", "preset": rng.choice(["hbm2", "hbm3", "hmc"])}
        components["memory"] = {**rng.choice([{"type": "plain"}, hbm]), "count": rank_count}
        graph["connect"] = [
            {"from": "accelerator.memory", "to": "memory[*].host", "latency": "5ns"}]


def generate_routing(rng, topology_type):
    candidates = ["valiant", "minimal-adaptive", "shortest-path", "lowest-latency"]
    if topology_type in GRID_TYPES + ["ring", "hypercube", "dims", "cmesh", "flattened-butterfly"]:
        candidates += ["dimension-order", "xy-yx"]
    if topology_type in ("fat-tree", "cluster"):
        candidates += ["nearest-ancestor"] * 2
    return {"type": rng.choice(candidates)}


def generate_graph(seed, directory):
    """Return the graph of `seed`, writing any file that it refers to into `directory`."""
    rng = random.Random(seed)
    topology, rank_count = generate_topology(rng, directory)
    network = {"type": rng.choice(["packet", "packet", "flow", "flit"])}
    link = {"type": "wire", "bandwidth": f"{rng.choice(BANDWIDTHS_GBPS)}GB/s",
            "latency": rng.choice(["0ns", "0ns", "2ns", "30ns", "500ns"])}
    if rng.random() < 0.07:
        link = {"type": "die-to-die", "bit_error_rate": rng.choice([0, 1e-6])}
    components = {"topology": topology, "link": link, "network": network}
    graph = {"desim": 1, "seed": rng.randint(1, 1000), "components": components}
    if rng.random() < 0.35:
        network.update(payload=rng.choice(["256B", "4KiB"]), header=rng.choice(["0B", "32B"]))
    if rng.random() < 0.25:
        network["flit"] = rng.choice(["16B", "32B", "64B"])
    if rng.random() < 0.08:
        network["injection"] = f"{rng.choice(BANDWIDTHS_GBPS)}GB/s"
    if network["type"] == "packet" and rng.random() < 0.15:
        network["train"] = "16KiB"
    if rng.random() < 0.35:
        components["routing"] = generate_routing(rng, topology["type"])
    if rng.random() < 0.2:
        components["router"] = {"type": rng.choice(["vc", "vc", "output-queued"])}
    if rng.random() < 0.25:
        components["faults"] = generate_faults(rng)
    if rng.random() < 0.3:
        components["power"] = rng.choice([
            {"type": "dsent"}, {"type": "dsent", "interval": "5us"},
            {"type": "table", "link_energy": "1pJ/bit", "router_energy": "0.5pJ/bit"}])
    workload_draw = rng.random()
    if workload_draw < 0.07:
        components["workload"] = {
            "type": "synthetic", "rate": rng.choice([0.02, 0.1, 0.4, 0.9]),
            "pattern": rng.choice(["uniform", "hotspot", "permutation", "bit-complement"]),
            "measure": "1500cycles"}
        return graph
    if workload_draw < 0.14:
        components["workload"] = generate_dnn_workload(rng, directory)
    else:
        components["workload"] = generate_collective_workload(rng, rank_count, 2**18)
    operation = components["workload"].get("op", "allreduce")
    components["collective"] = generate_algorithm(rng, topology["type"], operation)
    if rng.random() < 0.15:
        components["runtime"] = {"type": "tasks", "in_flight": rng.randint(1, 3)}
    if components["workload"]["type"] == "dnn" or rng.random() < 0.15:
        add_accelerator(rng, graph, rank_count)
    return graph
