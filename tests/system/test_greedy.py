"""The greedy synthesizers MultiTree and TACOS."""

import pytest
from fabric_fixtures import run_workload, write_collective_graph
from harness import US, run_desim, run_graph

ONE_WAY_RING = "src,dst\n0,1\n1,2\n2,3\n3,0\n"


@pytest.mark.parametrize("algorithm", ["multitree", "tacos"])
@pytest.mark.parametrize("op, phase_count", [("allgather", 1), ("reducescatter", 1),
                                             ("allreduce", 2)])
def test_greedy_trees_saturate_switch_ports(algorithm, op, phase_count):
    settings = ("collective.graph", f"collective.type={algorithm}", f"workload.op={op}",
                "workload.size=6MB", "link.latency=0ns")
    time_ps = run_graph(*settings, "topology={type: switch, ranks: 6}")["time_ps"]
    assert 1 <= time_ps / (phase_count * 100 * US) <= (1.1 if algorithm == "tacos" else 1)
    for disconnecting_setting in ("topology={type: cluster, nodes: 3, gpus: 4}",
                                  "topology={type: fat-tree}", "workload.group=[0, 2, 9]"):
        assert "as a ring" in run_workload(*settings, disconnecting_setting)["remark"]


@pytest.mark.parametrize("algorithm", ["multitree", "tacos"])
def test_greedy_trees_cross_a_switch_on_one_way_links(tmp_path, algorithm):
    edges = tmp_path / "links.csv"
    edges.write_text(ONE_WAY_RING)
    result = run_graph("collective.graph", f"topology={{type: file, path: {edges}, endpoints: 3}}",
                       f"collective.type={algorithm}", "workload.size=3MB")
    assert result["results"]["network"]["payload_bytes"] == 12 * 10**6


@pytest.mark.parametrize("algorithm", [{"type": "multitree"}, {"type": "tacos", "chunks": 1}])
def test_greedy_trees_follow_one_way_links(tmp_path, algorithm):
    (tmp_path / "links.csv").write_text(ONE_WAY_RING)
    graph = write_collective_graph(tmp_path, {"type": "file", "path": "links.csv"},
                                   {**algorithm, "barrier": True}, "allreduce")
    result = run_graph(graph)
    assert result["results"]["network"]["link_bytes"] == 24 * 10**6
    assert result["time_ps"] == 120 * US


def test_tacos_meets_corner_bound_and_depends_on_seed(tmp_path):
    graph = write_collective_graph(tmp_path, {"type": "mesh", "rows": 6, "cols": 6},
                                   {"type": "tacos", "chunks": 1}, "allgather", "36MB")
    assert run_graph(graph)["time_ps"] == 18 * 20 * US
    schedules = [run_desim("export", "-g", graph, "--seed", seed).stdout for seed in (1, 1, 2)]
    assert schedules[0] == schedules[1] != schedules[2]


def test_tacos_avoids_very_slow_link(tmp_path):
    (tmp_path / "links.csv").write_text("src,dst,bandwidth\n0,2,1MB/s\n2,0,1MB/s\n" + "".join(
        f"{a},{b},50GB/s\n" for a, b in ((0, 1), (1, 0), (1, 2), (2, 1))))
    graph = write_collective_graph(tmp_path, {"type": "file", "path": "links.csv"},
                                   {"type": "tacos"}, "allgather", "3MB")
    assert run_graph(graph)["time_ps"] == 40 * US
