"""The topologies have the links of the SuperMesh paper's edge lists, in the same order."""

from math import isqrt

import pytest
from fabric_fixtures import list_links, make_send_workload
from harness import get_reference_path, read_reference_rows

TYPES = {
    "mesh": "mesh", "SM_Bi": "supermesh-bi", "SM_Alter": "supermesh-alter",
    "SM_Uni": "supermesh-uni", "Partial_SM_Bi": "supermesh-partial-bi",
    "Partial_SM_Alter": "supermesh-partial-alter", "folded_torus": "folded-torus",
    "cmesh": "cmesh", "kite": "kite", "kite_medium": "kite-medium",
    "dbutterfly": "double-butterfly",
}
CONCENTRATED = {"cmesh", "kite", "kite_medium", "dbutterfly"}
NAMES = sorted(path.stem for path in get_reference_path("supermesh/topologies").glob("*.csv"))


@pytest.mark.parametrize("name", NAMES)
def test_links_match_reference_edge_list(tmp_path, name):
    family, ranks = name.rsplit("_", 1)
    topology = {"type": TYPES[family], "rows": isqrt(int(ranks)), "cols": isqrt(int(ranks))}
    if family in CONCENTRATED:
        topology["concentration"] = 1
    links = list_links(tmp_path, topology, workload=make_send_workload(0, 1))
    expected_rows = read_reference_rows(f"supermesh/topologies/{name}.csv")
    keys = ("src", "dst", "lane")
    assert [[link[key] for key in keys] for link in links] == [
        [int(row[key]) for key in keys] for row in expected_rows]
    if family == "folded_torus":
        assert [link["class"] == "long" for link in links] == [
            row["cycles_per_flit"] == "33" for row in expected_rows]
