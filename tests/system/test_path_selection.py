"""Path selection balances the load over equal-cost paths, for any number of ranks and spines."""

import pytest

from fabric_fixtures import write_fabric_graph
from harness import run_graph

PS_PER_BYTE = 20  # at 50 GB/s
SHARD_BYTES = 6000


def run_alltoall(directory, topology, network, size_bytes, *settings):
    """Runs a direct all-to-all over links of 50 GB/s."""
    return run_graph(write_fabric_graph(directory, topology, network={"type": network}),
                     f"workload.size={size_bytes}B", *settings)


def write_edge_list(directory, edges, rank_count):
    """Returns a topology with a link in each direction of every edge."""
    path = directory / "edges.csv"
    path.write_text("src,dst\n" + "".join(f"{a},{b}\n{b},{a}\n" for a, b in edges))
    return {"type": "file", "path": str(path), "endpoints": rank_count}


@pytest.mark.parametrize("network", ["packet", "flow"])
@pytest.mark.parametrize("route", ["direct", "staged"])
@pytest.mark.parametrize("node_count,gpu_count,spine_count", [
    (12, 4, 2), (12, 4, 4), (12, 4, 5), (12, 4, 12), (9, 3, 3), (8, 6, 4)])
def test_alltoall_is_bound_by_the_nics(tmp_path, network, route, node_count, gpu_count,
                                       spine_count):
    topology = {"type": "cluster", "nodes": node_count, "gpus": gpu_count, "rail_size": 4,
                "spines": spine_count, "route": route}
    size_bytes = node_count * gpu_count * SHARD_BYTES
    time_ps = run_alltoall(tmp_path, topology, network, size_bytes)["time_ps"]
    nic_bytes = (node_count - 1) * gpu_count * SHARD_BYTES
    assert time_ps == pytest.approx(nic_bytes * PS_PER_BYTE, rel=0.01)


def test_spines_of_an_edge_list_are_balanced(tmp_path):
    """Rank r is on leaf r mod 4, so the ranks of a leaf share their lowest digit."""
    edges = [(rank, 16 + rank % 4) for rank in range(16)]
    spine_edges = [(leaf, spine) for leaf in range(16, 20) for spine in range(20, 24)]
    topology = write_edge_list(tmp_path, edges + spine_edges, 16)
    time_ps = run_alltoall(tmp_path, topology, "flow", 16 * SHARD_BYTES)["time_ps"]
    assert time_ps == pytest.approx(15 * SHARD_BYTES * PS_PER_BYTE, rel=0.01)


@pytest.mark.parametrize("network", ["packet", "flow", "flit"])
def test_global_links_of_a_dragonfly_are_balanced(tmp_path, network):
    """Four ranks of a group send to the next group over two global links."""
    topology = {"type": "dragonfly", "groups": 3, "routers": 4, "global_links": 1,
                "concentration": 1}
    result = run_alltoall(tmp_path, topology, network, 3 * SHARD_BYTES, "workload.group_size=3",
                          "workload.group_stride=4")
    busy_ps = result["results"]["network"]["busiest_link_use_fraction"] * result["time_ps"]
    assert busy_ps == pytest.approx(2 * SHARD_BYTES * PS_PER_BYTE)


@pytest.mark.parametrize("network", ["packet", "flow"])
@pytest.mark.parametrize("spine_count", [1, 2, 4, 8])
def test_shifts_do_not_collide_on_bundled_spine_links(tmp_path, network, spine_count):
    """With a window of 1 each step is a shift, which a full bisection carries at full rate."""
    topology = {"type": "cluster", "nodes": 16, "gpus": 2, "rail_size": 8, "spines": spine_count}
    result = run_alltoall(tmp_path, topology, network, 32 * SHARD_BYTES, "collective.window=1")
    assert result["time_ps"] == pytest.approx(31 * SHARD_BYTES * PS_PER_BYTE, rel=0.01)


@pytest.mark.parametrize("network", ["packet", "flow"])
@pytest.mark.parametrize("is_edge_list", [False, True])
def test_subgroup_of_a_fat_tree_is_bound_by_its_terminals(tmp_path, network, is_edge_list):
    topology = {"type": "fat-tree", "arity": 4, "levels": 3}
    if is_edge_list:
        edges = [(rank, 64 + rank // 4) for rank in range(64)]
        edges += [
            (64 + leaf, 80 + leaf // 4 * 4 + uplink) for leaf in range(16) for uplink in range(4)]
        edges += [(80 + middle_switch, 96 + middle_switch % 4 * 4 + uplink)
                  for middle_switch in range(16) for uplink in range(4)]
        topology = write_edge_list(tmp_path, edges, 64)
    result = run_alltoall(tmp_path, topology, network, 59 * SHARD_BYTES, "workload.group=0-58")
    assert result["time_ps"] == pytest.approx(58 * SHARD_BYTES * PS_PER_BYTE, rel=0.01)


def test_dead_rank_does_not_unbalance_the_nics_of_a_host(tmp_path):
    topology = {"type": "cluster", "nodes": 8, "gpus": 4, "route": "staged"}
    result = run_alltoall(tmp_path, topology, "flow", 31 * SHARD_BYTES,
                          "faults={type: faults, dead_nodes: [3]}")
    assert result["time_ps"] == pytest.approx(28 * SHARD_BYTES * PS_PER_BYTE, rel=0.01)


@pytest.mark.parametrize("network", ["packet", "flow"])
def test_skew_between_ranks_does_not_change_their_paths(tmp_path, network):
    """Some shards are one element longer, so the ranks' shifts drift apart by part of a message."""
    result = run_alltoall(tmp_path, {"type": "fat-tree", "arity": 5, "levels": 3}, network,
                          125 * 1200 + 62 * 4, "collective.window=1")
    assert result["time_ps"] == pytest.approx(124 * 1204 * PS_PER_BYTE, rel=0.1)
