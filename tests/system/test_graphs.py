"""Graph files, settings, and results in each format."""

import csv
import json
import os
import resource
import subprocess

import msgpack
import pytest

from harness import (DESIM, EXAMPLES, run_desim, run_for_error, get_rejection, run_for_json,
                     run_graph)

SMALL = ("--set", "workload.size=1MiB")
GRAPH_TEXT = """\
desim: 1
components:
  topology: {type: ring, ranks: 6}
  link:
    type: wire
    bandwidth: 50GB/s
    latency: 1us
  collective: {type: ring}
  workload: {type: collective, op: allreduce, size: 6MB}
"""


def write_file(directory, text, name="a.graph", encoding="utf-8"):
    (directory / name).write_bytes(text.encode(encoding))
    return directory / name


@pytest.mark.parametrize("text,encoding", [
    (GRAPH_TEXT, "utf-8-sig"), (GRAPH_TEXT, "utf-16"), (GRAPH_TEXT.replace("\n", "\r\n"), "utf-8"),
    (f"# title\n---\n\n{GRAPH_TEXT}\n...\n", "utf-8"),
    (GRAPH_TEXT.replace("type: ring", "Type: Ring").replace("allreduce", "AllReduce"), "utf-8"),
    (GRAPH_TEXT.replace("50GB/s", "400 Gbps").replace("1us", "1000 cycles"), "utf-8"),
    (GRAPH_TEXT.replace("{type: ring}", "ring"), "utf-8"),
    (GRAPH_TEXT.replace("latency: 1us", "<<: {latency: &a 1us, bandwidth: *a}"), "utf-8")])
def test_encoding_and_spelling_do_not_change_the_result(tmp_path, text, encoding):
    assert run_graph(write_file(tmp_path, text, encoding=encoding))["time_ps"] == 210 * 10**6


@pytest.mark.parametrize("old,new,expected", [
    ("50GB/s", "50", "a.graph:6: link.bandwidth: expected a rate with its unit"),
    ("latency", "latncy", "a.graph:7: link.latncy: unknown key; did you mean latency?"),
    ("ranks: 6", "ranks: -6", "a.graph:3: topology.ranks: expected an integer"),
    ("ranks: 6", "ranks:6", "a.graph:3: topology.ranks:6: unknown key"),
    ("6MB", "6000PB", "a.graph:9: workload.size: expected a size of at most"),
    ("1us", "100000h", "a.graph:7: link.latency: expected a time between"),
    ("allreduce", "sum", "a.graph:9: workload.op: expected one of allreduce"),
    ("desim: 1", "desim: 2", "a.graph:1: desim: format version '2' is not known"),
    ("components", "componets", "a.graph:2: componets: unknown key; did you mean components?"),
    ("    type: wire", "    latency: 2us", "a.graph:7: 'latency' is given twice"),
    ("    type: wire", "\ttype: wire", "a.graph:5: not valid YAML: found a tab"),
    ("{type: ring}", "{type: rong}", "a.graph:8: collective.type: there is no plugin"),
    ("desim: 1", "include: a.graph", "does a graph include itself?"),
    ("desim: 1", "include: b.graph", "a.graph:1: include: there is no file"),
    ("desim: 1", "description: " + "[" * 100, "nested past the limit"),
    ("desim: 1", "a0: &a0 [x, x]\n" + "".join(
        f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(30)), "aliases expand past"),
])
def test_bad_input_error_has_its_source_location(tmp_path, old, new, expected):
    assert expected in get_rejection(write_file(tmp_path, GRAPH_TEXT.replace(old, new)))


def test_invalid_utf8_error_has_its_line(tmp_path):
    path = write_file(tmp_path, GRAPH_TEXT.replace("1us", "1\xb5s"), encoding="latin-1")
    assert "a.graph:7: not valid YAML: this is not UTF-8" in get_rejection(path)


def test_include_resolves_paths_in_the_included_directory(tmp_path):
    (tmp_path / "base").mkdir()
    write_file(tmp_path / "base", "src,dst\n0,1\n1,0\n", "pair.csv")
    write_file(tmp_path / "base",
               GRAPH_TEXT.replace("type: ring, ranks: 6", "type: file, path: pair.csv"))
    graph = write_file(tmp_path, "include: base/a.graph\ncomponents:\n  link: {latency: 0}\n")
    assert run_graph(graph)["time_ps"] == 120 * 10**6


def test_type_change_drops_only_settings_from_files():
    process = run_desim("-g", "supermesh64.graph", *SMALL, "--set", "collective.type=ring")
    assert process.returncode == 0 and "dropped chunk, pad, barrier" in process.stderr
    message = get_rejection("supermesh64.graph", "collective.chunk=4KiB", "collective.type=ring")
    assert "--set: collective.chunk: unknown key" in message


def test_settings_reach_defaults_and_replace_components(tmp_path):
    graph = write_file(tmp_path, GRAPH_TEXT)
    changed = run_graph(graph, "network.header=1KB", "topology={type: ring, ranks: 3}")
    assert changed["results"]["network"]["link_bytes"] == 12 * 2001000
    assert "did you mean network?" in get_rejection(graph, "netwrok.header=1KB")
    assert "expected COMPONENT.KEY=VALUE" in get_rejection(graph, "link.latency")
    assert "did you mean --format?" in run_for_error(2, "-g", graph, "--fromat", "json")


@pytest.mark.parametrize("name", ["result.json", "result.msgpack", "result.yaml"])
def test_a_result_runs_again_to_the_same_bytes(tmp_path, name):
    first, second = tmp_path / name, tmp_path / f"again-{name}"
    assert run_desim("-g", "supermesh64.graph", *SMALL, "--seed", "9", "-o", first).returncode == 0
    assert run_desim("-g", first, "-o", second).returncode == 0
    assert first.read_bytes() == second.read_bytes()


def test_the_order_of_a_file_changes_nothing(tmp_path):
    original = run_for_json("-g", "supermesh64.graph", *SMALL)
    shuffled = write_file(tmp_path, json.dumps(original["graph"], sort_keys=True))
    assert run_graph(shuffled) == original


def test_the_formats_agree(tmp_path):
    expected = run_graph("tasks.graph")
    run_desim("-g", "tasks.graph", "--format", "msgpack", "-o", tmp_path / "out")
    unpacked = msgpack.unpackb((tmp_path / "out").read_bytes())
    assert unpacked["graph"] == expected["graph"] and unpacked["time_ps"] == expected["time_ps"]
    row, = csv.DictReader(run_desim("-g", "tasks.graph", "--format", "csv").stdout.splitlines())
    assert row["time_ps"] == str(expected["time_ps"]) and row["network.link_bytes"] == "384001000"


def test_text_in_csv_stays_text(tmp_path):
    graph = write_file(tmp_path,
                       GRAPH_TEXT.replace("  workload: {type: ", '  \'+a,"b"\': {type: workload/'))
    header = next(csv.reader(run_desim("-g", graph, "--format", "csv").stdout.splitlines()))
    assert "'+a,\"b\".ranks" in header


def test_a_failed_run_preserves_the_existing_output_file(tmp_path):
    output = write_file(tmp_path, "earlier", "out.json")
    run_for_error(1, "-g", "tasks.graph", "--until", "1us", "-o", output)
    message = run_for_error(
        1, "-g", "tasks.graph", "-o", output,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert "cannot write" in message
    assert output.read_text() == "earlier" and os.listdir(tmp_path) == ["out.json"]


def test_output_that_cannot_be_written_is_reported(tmp_path):
    assert "No space left" in run_for_error(1, "-g", "tasks.graph", "-o", "/dev/full")
    assert "cannot write" in run_for_error(1, "-g", "tasks.graph", "-o", tmp_path / "no" / "out")
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    process = subprocess.run([DESIM, "-g", EXAMPLES / "tasks.graph"], stdout=write_descriptor,
                             stderr=subprocess.PIPE, text=True)
    os.close(write_descriptor)
    assert process.returncode == 1 and "Broken pipe" in process.stderr


def test_help_list_and_info():
    assert "check" in run_desim("--help").stdout
    assert run_desim("--version").stdout.startswith("desim ")
    assert {"topology/ring", "collective/ring"} <= {row["type"] for row in run_for_json("list")}
    assert "bandwidth" in [row["name"] for row in run_for_json("info", "wire")["parameters"]]
    assert "collective/ring or topology/ring" in run_for_error(2, "info", "ring")
    assert "did you mean check?" in run_for_error(2, "chek")


def test_removing_a_component_removes_its_connections():
    graph = run_for_json("-g", "chiplets36.graph", "--set", "memory=none", "--print-graph")
    assert "memory" not in graph["components"] and "connect" not in graph


def test_truncated_messagepack_is_rejected(tmp_path):
    (tmp_path / "a.msgpack").write_bytes(b"\x81\xa1a\xdd\xff\xff\xff\xff")
    assert "truncated or damaged" in get_rejection(tmp_path / "a.msgpack")


def test_a_study_that_varies_nothing_is_one_point(tmp_path):
    study = write_file(tmp_path, "study: 1\ngraph: tasks.graph\n", "a.study")
    row, = run_for_json("sweep", study, "-o", tmp_path / "out")
    assert int(row["time_ps"]) == run_graph("tasks.graph")["time_ps"]


@pytest.mark.parametrize("command_line", ["list --seed 3", "plot table.csv -g mesh64.graph",
                                          "check -g mesh64.graph --print-graph",
                                          "booksim torus4.cfg --graph mesh64.graph"])
def test_an_option_that_a_command_would_ignore_is_rejected(command_line):
    command = command_line.split()
    assert f"does not apply to desim {command[0]}" in run_for_error(2, *command)
