"""Schedule files: importing, verifying and exporting them."""

import json
import re
from itertools import permutations

import pytest
from fabric_fixtures import write_collective_graph
from harness import (EXAMPLES, SOURCE, US, compile_c, get_rejection, run_desim, run_for_error,
                     run_for_json, run_graph, write_graph)

SCHEDULES = EXAMPLES / "schedules"
TECCL, SCCL, TACCL = "ring4.teccl.json", "ring4.sccl.json", "line3.taccl.json"
MSCCL, NATIVE = "ring4.msccl.xml", "line3.desim.json"


def write_ring_graph(directory, schedule, op="allgather", rank_count=4):
    return write_collective_graph(directory, {"type": "ring", "ranks": rank_count},
                                  {"type": "file", "path": str(schedule)}, op)


def write_edited_example(directory, name, old, new):
    text = (SCHEDULES / name).read_text()
    assert old in text
    return write_schedule(directory, text.replace(old, new, 1))


def write_schedule(directory, content):
    path = directory / "schedule"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.mark.parametrize("name, time_ps", [
    ("teccl", 6 * 21 * US), ("sccl", 3 * 21 * US), ("msccl", 6 * 21 * US),
    ("taccl", 2 * 21 * US), ("desim", (9 * 7.5 + 2) * US)])
def test_example_time_matches_closed_form(name, time_ps):
    graph = f"schedule-{name}.graph"
    assert run_graph(graph)["time_ps"] == pytest.approx(time_ps, rel=1e-4)
    result_on_own_links = run_graph(graph, "topology={type: schedule, two_way: true}")
    assert result_on_own_links["time_ps"] == pytest.approx(time_ps, rel=1e-4)
    assert run_graph(graph, "collective.type=ring")["results"]["workload"]["verified"]


@pytest.mark.parametrize("name", [TECCL, SCCL])
@pytest.mark.parametrize("op, hop_count", [("allgather", 3), ("reducescatter", 3),
                                           ("allreduce", 6)])
def test_allgather_scales_with_size_and_reverses(tmp_path, name, op, hop_count):
    graph = write_ring_graph(tmp_path, SCHEDULES / name, op)
    assert run_graph(graph, "workload.size=1MB")["time_ps"] == hop_count * 5 * US
    assert run_graph(graph, "workload.size=64MB")["time_ps"] == 64 * hop_count * 5 * US


def test_msccl_ll_protocol_warns_about_flag_overhead(tmp_path):
    graph = write_ring_graph(tmp_path,
                             write_edited_example(tmp_path, MSCCL, 'proto="Simple"', 'proto="LL"'),
                             "allreduce")
    assert "payload: 4B and header: 4B" in run_desim("-g", graph).stderr
    result_with_flags = run_graph(graph, "network={type: packet, payload: 4B, header: 4B}")
    assert result_with_flags["time_ps"] == 2 * run_graph(graph)["time_ps"]


def create_unsplit_alltoall(rank_count):
    """A TE-CCL fork's all-to-all on a unidirectional ring, without the "0-Collective" key."""
    def list_hops(src, dst):
        return [f"{(src + hop) % rank_count}->{(src + hop + 1) % rank_count} in epoch {hop}"
                for hop in range((dst - src) % rank_count)]

    paths = {pair: list_hops(*pair) for pair in permutations(range(rank_count), 2)}
    return {"7-Flows": [f"Chunk {dst} from {src} traveled over {hop}"
                        for (src, dst), hops in paths.items() for hop in hops],
            "8-Chunk paths": {f"Demand at {dst} for chunk {dst} from {src} met by epoch 9": hops
                              for (src, dst), hops in paths.items()}}


@pytest.mark.parametrize("rank_count", [2, 4])
@pytest.mark.parametrize("op_key", [{}, {"0-Collective": "All_To_All"}])
def test_teccl_alltoall_of_unsplit_chunks_runs(tmp_path, rank_count, op_key):
    path = write_schedule(tmp_path, {**op_key, **create_unsplit_alltoall(rank_count)})
    result = run_graph(write_ring_graph(tmp_path, path, "alltoall", rank_count),
                       f"workload.size={rank_count}MB")
    assert result["time_ps"] == rank_count * (rank_count - 1) // 2 * 20 * US


def test_teccl_flows_demands_and_operation_are_validated(tmp_path):
    def verify_changed(status, changes):
        return run_for_error(status, "verify", write_schedule(tmp_path, {**schedule, **changes}))

    schedule = {"0-Collective": "alltoall", **create_unsplit_alltoall(3)}
    flows, demands = schedule["7-Flows"], schedule["8-Chunk paths"]
    assert "no flow carries the chunk over 0->1" in verify_changed(1, {"7-Flows": flows[1:]})
    assert "carry 0 of their 1" in verify_changed(1, {
        "8-Chunk paths": dict(list(demands.items())[1:])})
    assert "needs its demands" in verify_changed(2, {"8-Chunk paths": {}})
    assert "not 'scatter'" in verify_changed(2, {"0-Collective": "scatter"})


@pytest.mark.parametrize("name, old, new, expected_message", [
    (TECCL, '"Chunk 0 from 0 traveled over 2->3 in epoch 2",', "", "GPU 3 (rank 3) never gets"),
    (TECCL, "0 traveled over 1->2 in epoch 1", "0 traveled over 1->2 in epoch 0", "flow 5"),
    (SCCL, "[0, 2, 3], ", "", "rank 3 never gets chunk 0"),
    (SCCL, "[0, 0, 1], ", "[0, 0, 1], [0, 1, 2], ", "sends[1]: rank 1 sends chunk 0 before"),
    (SCCL, "[0, 1, 2]", "[0, 0, 2]", "no link from rank 0 to rank 2"),
    (TACCL, "[6, 1, 2, 100, 0], ", "", "rank 2 never gets chunk 6"),
    (MSCCL, 'type="s"', 'type="nop"', "gpu"),
    (MSCCL, 'type="rrs"', 'type="rcs"', "contribution"),
    (MSCCL, 'type="rcs"', 'type="rrcs"', "rank 0"),
    (MSCCL, 'srcoff="3"', 'srcoff="2"', ":5: gpu 0, tb 0, step 1: rank 0 adds chunk 3"),
    (MSCCL, 'depid="-1" deps="-1"', 'depid="0" deps="9"', "does not exist"),
    (NATIVE, '["two", "from right"]', '["two", "from left"]', "step 'total'"),
    (NATIVE, '"send": "left"', '"send": "total"', "no earlier step"),
    (NATIVE, '"to": 1, "via": []', '"to": 1, "after": ["total"]', "cycle"),
])
def test_verify_reports_cause_of_incorrect_schedule(tmp_path, name, old, new, expected_message):
    assert expected_message in run_for_error(1, "verify",
                                             write_edited_example(tmp_path, name, old, new))


@pytest.mark.parametrize("name, old, new, expected_message", [
    (TECCL, "0->1 in", "0-1 in", "flow 1"),
    (TECCL, "Chunk 0", "Chunk 4000000000", "table entries exceed"),
    (SCCL, "[0, 0, 1]", "[0, 0, 7]", "steps[0].sends[0]: the receiver is 7"),
    (SCCL, '"chunks": 1', '"chunks": 2000000000', "table entries exceed"),
    (SCCL, '"nodes": 4', '"nodes": 2000000000', "collective"),
    (TACCL, '"copies": 1', '"copies": 99999', "machines"),
    (MSCCL, 'type="rrs"', 'type="ra"', ":5: type is 'ra'"),
    (MSCCL, 'cnt="1"', 'cnt="2000000000"', "table entries exceed"),
    (MSCCL, 's_chunks="0"', 's_chunks="2000000000"', "table entries exceed"),
    (MSCCL, 'nchunksperloop="4"', 'nchunksperloop="2000000000"', "table entries exceed"),
    (MSCCL, 'srcoff="0"', 'srcoff="4"', "no chunk 4"),
    (MSCCL, 'ngpus="4"', 'ngpus="5"', "gpu 4 is missing"),
    (MSCCL, "<algo", '<!DOCTYPE algo [<!ENTITY a "b">]><algo', "DOCTYPE"),
    (NATIVE, '"desim_schedule": 1', '"desim_schedule": 2', "version '2'"),
    (NATIVE, '"ranks": 3', '"ranks": 3, "parts": 1000000000', "table entries exceed"),
    (NATIVE, '"rounds": 8', '"rounds": 4000000000', "rounds"),
    (NATIVE, '"ranks": 3', '"ranks": 3, "elements": [[1]]', "for alltoall"),
    (NATIVE, '"keep"', '"phase after": 1, "keep"', "unknown key 'phase after'"),
    (NATIVE, '"keep"', '"kept"', "unknown key 'kept'"),
])
def test_verify_reports_cause_of_malformed_file(tmp_path, name, old, new, expected_message):
    assert expected_message in run_for_error(2, "verify",
                                             write_edited_example(tmp_path, name, old, new))


@pytest.mark.parametrize("name", [TECCL, SCCL, MSCCL, NATIVE])
def test_truncated_file_is_rejected_with_line_number(tmp_path, name):
    text = (SCHEDULES / name).read_text()
    path = write_schedule(tmp_path, text[:len(text) // 2])
    assert re.search(r"schedule:\d+", run_for_error(2, "verify", path))


def test_file_must_match_ranks_operation_and_links_of_the_run(tmp_path):
    assert "for 4 ranks, but 8" in get_rejection(
        write_ring_graph(tmp_path, SCHEDULES / TECCL, rank_count=8))
    assert "for allreduce" in get_rejection(write_ring_graph(tmp_path, SCHEDULES / MSCCL))
    shortcut = write_edited_example(tmp_path, TECCL, "0 traveled over 1->2", "0 traveled over 0->2")
    graph = write_ring_graph(tmp_path, shortcut)
    assert re.search("flow 5.*rank 0 to rank 2", get_rejection(graph))
    assert "flow 5" in run_for_error(2, "verify", shortcut, "-g", graph)
    rerouted = run_graph(graph, "collective.reroute=true")
    assert rerouted["results"]["network"]["link_bytes"] == 13 * 10**6
    assert run_graph(graph, "topology={type: switch, ranks: 4}")["time_ps"] >= 60 * US


def test_reversal_needs_reverse_links():
    settings = ("schedule-sccl.graph", "topology.type=schedule", "workload.op=reducescatter")
    assert "reversed" in get_rejection(*settings)
    assert run_graph(*settings, "topology.two_way=true")["time_ps"] == 63 * US


def write_sccl_allreduce(directory, steps):
    chunks = [{"pre": [rank], "post": [0, 1, 2], "addr": 0} for rank in range(3)]
    return write_schedule(directory, {
        "msccl_type": "algorithm", "collective": {"nodes": 3, "chunks": chunks},
        "topology": {"links": [[1] * 3] * 3}, "steps": [{"sends": sends} for sends in steps]})


def test_sccl_send_adds_or_overwrites_according_to_contributors(tmp_path):
    reduce_sends = [[0, 1, 0], [0, 2, 0]]
    broadcast_sends = [[0, 0, 1], [0, 0, 2]]
    path = write_sccl_allreduce(tmp_path, [reduce_sends, broadcast_sends])
    assert run_for_json("verify", path)["op"] == "allreduce"
    path = write_sccl_allreduce(tmp_path, [reduce_sends, reduce_sends[:1], broadcast_sends])
    run_for_error(1, "verify", path)
    adding_sends = [send + [0, 0, "rrc"] for send in reduce_sends]
    for op, status in ((None, 0), ("rrc", 1)):
        steps = [adding_sends, [send + [1, 0, op] for send in broadcast_sends]]
        assert run_desim("verify", write_sccl_allreduce(tmp_path, steps)).returncode == status


def test_teccl_demand_is_split_over_fractional_paths(tmp_path):
    def create_hop(src, dst, volume, epoch):
        return [epoch, f"{src}->{dst} with volume {volume} in epoch {epoch}"]

    def create_paths(src, dst):
        relay = 3 - src - dst
        return [[create_hop(src, dst, 0.75, 0)],
                [create_hop(src, relay, 0.25, 1), create_hop(relay, dst, 0.25, 2)]]

    paths = {f"Demand at {dst} for chunk {dst} from {src} met by epoch 1": create_paths(src, dst)
             for src, dst in permutations(range(3), 2)}
    content = {"6-Flows": [], "7-chunk paths": paths}
    result = run_graph(write_ring_graph(tmp_path, write_schedule(tmp_path, content), "alltoall", 3),
                       "workload.size=3MB")
    assert result["results"]["network"]["payload_bytes"] == 6 * 1250000
    assert result["time_ps"] == 25 * US
    paths["Demand at 1 for chunk 1 from 0 met by epoch 1"].pop()
    assert "carry 0.75" in run_for_error(1, "verify", write_schedule(tmp_path, content))


def test_msccl_missing_dependency_is_reported_as_race(tmp_path):
    graph = write_collective_graph(tmp_path, {"type": "ring", "ranks": 4}, {"type": "ring"},
                                   "allgather")
    text = run_desim("export", "-g", graph, "--format", "xml", "--plain").stdout
    dependencies = list(re.finditer(r'depid="\d+" deps="\d+"', text))
    edited_texts = [text[:match.start()] + 'depid="-1"' + text[match.end():]
                    for match in dependencies[-2:]]
    messages = [run_for_error(1, "verify", write_schedule(tmp_path, edited))
                for edited in edited_texts]
    assert any("race" in message or "before" in message for message in messages)


def measure_round_trip_time(graph, path, *options):
    """Exports the graph's schedule to `path`, and returns the time_ps of running that file."""
    process = run_desim("export", "-g", graph, "-o", path, *options)
    assert process.returncode == 0, process.stderr
    return run_graph(graph, f"collective={{type: file, path: {path}}}")["time_ps"]


MESH = {"type": "mesh", "rows": 3, "cols": 3}
SUPERMESH = {"type": "supermesh-bi", "rows": 4, "cols": 4}
BARRIER_AND_PAD = {"barrier": True, "pad": True}


@pytest.mark.parametrize("topology, collective, op", [
    (MESH, {"type": "ring"}, "allreduce"),
    (MESH, {"type": "direct"}, "alltoall"),
    (MESH, {"type": "tree"}, "broadcast"),
    (MESH, {"type": "tree"}, "reduce"),
    (MESH, {"type": "tto", "chunk": "100kB"}, "allreduce"),
    (MESH, {"type": "tacos", **BARRIER_AND_PAD}, "allreduce"),
    (MESH, {"type": "optimal"}, "allgather"),
    (MESH, {"type": "optimal"}, "alltoall"),
    (MESH, {"type": "auto"}, "allreduce"),
    (SUPERMESH, {"type": "halving-doubling"}, "allreduce"),
    (SUPERMESH, {"type": "supermesh", "chunk": "100kB", "pad": True}, "reducescatter"),
    ({"type": "switch", "ranks": 5}, {"type": "optimal"}, "allreduce"),
])
def test_export_and_import_give_the_same_time(tmp_path, topology, collective, op):
    graph = write_collective_graph(tmp_path, topology, collective, op)
    time = run_graph(graph)["time_ps"]
    assert measure_round_trip_time(graph, tmp_path / "out.json") == time
    assert measure_round_trip_time(graph, tmp_path / "out.xml") == time


@pytest.mark.parametrize("algorithm, op", [
    ("ring", "allreduce"), ("halving-doubling", "allgather"), ("direct", "alltoall")])
def test_plain_msccl_export_gives_the_same_time(tmp_path, algorithm, op):
    graph = write_collective_graph(tmp_path, {"type": "fully-connected", "ranks": 8},
                                   {"type": algorithm}, op)
    assert measure_round_trip_time(graph, tmp_path / "out.xml",
                                   "--plain") == run_graph(graph)["time_ps"]


@pytest.mark.parametrize("algorithm", ["direct", "ring", "optimal"])
def test_uneven_alltoall_exports_as_json_only(tmp_path, algorithm):
    sizes = [[f"{(3 * src + dst) % 4}MB" for dst in range(4)] for src in range(4)]
    graph = write_graph(tmp_path, topology={"type": "ring", "ranks": 4},
                        collective={"type": algorithm},
                        workload={"type": "collective", "op": "alltoall", "sizes": sizes})
    path = tmp_path / "out.json"
    assert measure_round_trip_time(graph, path) == run_graph(graph)["time_ps"]
    assert run_for_json("verify", path, "-g", graph)["uneven"]
    assert "as JSON" in run_for_error(2, "export", "-g", graph, "--format", "xml")
    content = json.loads(path.read_text())
    content["blocks"].clear()
    run_for_error(1, "verify", write_schedule(tmp_path, content))


def test_embedded_schedule_is_ignored_after_program_is_edited(tmp_path):
    graph = EXAMPLES / "schedule-desim.graph"
    text = run_desim("export", "-g", graph, "--format", "xml").stdout
    line = "topology={type: mesh, rows: 1, cols: 3}"
    for old, new, expected_ps in (("\n", "\r\n", run_graph(graph)["time_ps"]),
                                  ('name="desim"', 'name="mine"', 2 * 61 * US)):
        path = write_schedule(tmp_path, text.replace(old, new))
        assert run_graph(graph, line, f"collective.path={path}")["time_ps"] == expected_ps
    run_for_error(1, "verify", write_schedule(tmp_path, text.replace('type="re"', 'type="nop"', 1)))


@pytest.mark.parametrize("algorithm", ["ring", "halving-doubling", "optimal"])
def test_exported_allgather_reverses_to_allreduce(tmp_path, algorithm):
    graph = write_collective_graph(tmp_path, {"type": "ring", "ranks": 8}, {"type": algorithm},
                                   "allgather")
    measure_round_trip_time(graph, tmp_path / "out.json")
    result = run_graph(graph, f"collective={{type: file, path: {tmp_path}/out.json}}",
                       "workload.op=allreduce")
    assert result["results"]["network"]["payload_bytes"] == 2 * 7 * 4 * 10**6


def test_check_of_printed_export_graph_writes_the_same_file(tmp_path):
    arguments = ("export", "-g", "collective.graph", "--format", "xml")
    graph = tmp_path / "export.graph"
    graph.write_text(run_desim(*arguments, "--print-graph").stdout)
    path = tmp_path / "out.xml"
    report = run_for_json("check", "-g", graph, "--set", f"exporter.path={path}")
    assert path.read_text() == run_desim(*arguments).stdout
    assert report["exporter"]["size_bytes"] == path.stat().st_size


def test_verify_lists_the_cases_of_an_algorithm():
    rows = run_for_json("verify", "supermesh", "--ranks", "9,16", "--topology",
                        "supermesh-bi,switch", "--op", "allreduce")
    assert [(row["verified_ranks"], row["refused_ranks"]) for row in rows] == [
        ("9 16", ""), ("", "9 16")]
    assert "alltoall" in run_for_error(2, "verify", "tacos", "--topology", "switch", "--ranks", "3",
                                       "--op", "alltoall")
    assert "ring" in run_for_error(2, "verify", "rign")
    assert "'send'" in run_for_error(2, "verify", "ring", "--op", "allreduce,send")


FAULTY_ALLGATHER = """
#include <desim/schedule.h>
static bool faulty_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    for (uint32_t src = 0; src < schedule->collective.members; src++)
        for (uint32_t dst = 0; dst < schedule->collective.members && dst < 4; dst++)
            if (dst != src)
                ds_keep(schedule, ds_transfer(schedule, ds_input(schedule, src, src), dst));
    return true;
}
DS_ALGORITHM(faulty, ds_stateless, faulty_plan, .summary = "Incorrect for five or more ranks");
"""


def test_verify_reports_failing_rank_counts_of_plugin(tmp_path):
    source = tmp_path / "faulty.c"
    source.write_text(FAULTY_ALLGATHER)
    plugin = compile_c([source], tmp_path / "faulty.so", "-shared", "-fPIC")
    options = ("verify", plugin, "--op", "allgather", "--topology", "ring", "--ranks")
    assert run_for_json(*options, "2-4")[0]["verified_ranks"] == "2 3 4"
    assert "wrong in 2 of 5" in run_for_error(1, *options, "2-6")


def test_schedule_exported_by_version_0_1_0_gives_the_same_time(tmp_path):
    schedule = SOURCE / "tests/fixtures/0.1.0/ring.schedule.json"
    graph = write_ring_graph(tmp_path, schedule, "allreduce")
    assert run_graph(graph)["time_ps"] == run_graph(graph, "collective={type: ring}")["time_ps"]
