"""Events, ports and arrays, through plugins built outside the tree."""

import json
import signal

import pytest

from harness import build_plugin, run_desim, get_rejection, run_graph


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugins")
    build_plugin("kernel_api_cases", path / "cases.so")
    return path


def write_connected_graph(directory, components, *connections):
    path = directory / "test.graph"
    path.write_text(json.dumps({"components": components, "connect": connections}, indent=1))
    return path


def make_component(behavior, count=1):
    return {"type": "cases.so", "behavior": behavior, "count": count}


@pytest.mark.parametrize("client_count,server_count,to,ping_count", [
    (4, 4, "b[*].link", 4), (2, 6, "b[*].link", 6), (6, 2, "b[*].link", 6), (3, 5, "b.link", 15),
    (1, 8, "b[*].link", 8), (3, 5, "b[2].link", 3)])
def test_duplex_ports_reply_to_the_sender(directory, client_count, server_count, to, ping_count):
    path = write_connected_graph(directory, {
        "a": make_component("ping", client_count), "b": make_component("reply", server_count)},
        {"from": "a[*].link", "to": to, "latency": "5ns"})
    results = run_graph(path)["results"]
    assert results["a"]["received"] == results["b"]["received"] == ping_count
    assert (results["b"]["last_ps"], results["a"]["last_ps"]) == (5000, 11000)
    assert results["b"]["index"] == (server_count - 1) / 2


@pytest.mark.parametrize("to,expected", [
    ("b[*].link", "cannot partition 3 instances of b evenly among 2"), ("b.lnk", "no port 'lnk'"),
    ("c.link", "no component 'c'"), ("b[3].link", "only 3 instances"), ("b", "expected name.port")])
def test_bad_connections_are_rejected(directory, to, expected):
    path = write_connected_graph(directory,
                                 {"a": make_component("ping", 2), "b": make_component("reply", 3)},
                                 {"from": "a[*].link", "to": to})
    message = get_rejection(path)
    assert expected in message and "test.graph:" in message


def test_a_sampler_neither_prolongs_nor_changes_a_run(directory):
    unsampled = run_graph("tasks.graph")
    sampled = run_graph("tasks.graph", f"a={{type: {directory}/cases.so, behavior: sample}}")
    assert all(unsampled[key] == sampled[key] for key in ("time_ps", "events", "fingerprint"))
    assert sampled["results"]["a"]["samples"] == unsampled["time_ps"] // 10**6


def test_a_sampler_does_not_hide_a_stall(directory):
    message = get_rejection("tasks.graph", f"a={{type: {directory}/cases.so, behavior: sample}}",
                            "workload.tasks=[{op: receive, ranks: 1}]", status=1)
    assert "stalled" in message


@pytest.mark.parametrize("behavior,expected", [("past", "in the past"),
                                               ("exhaust-memory", "out of memory"),
                                               ("fail-silently", "without recording an error")])
def test_api_misuse_fails_the_run(directory, behavior, expected):
    assert expected in get_rejection(
        write_connected_graph(directory, {"a": make_component(behavior)}), status=1)


def test_an_interrupt_preserves_the_existing_output_file(directory):
    output = directory / "result.json"
    output.write_text("earlier")
    process = run_desim("-g", write_connected_graph(directory, {"a": make_component("interrupt")}),
                        "-o", output)
    assert process.returncode == -signal.SIGINT and "interrupted" in process.stderr
    assert output.read_text() == "earlier"


def test_until_runs_only_earlier_events():
    end = run_graph("tasks.graph")["time_ps"]
    assert run_graph("tasks.graph", f"until={end + 1}ps")["time_ps"] == end
    assert "time limit" in get_rejection("tasks.graph", f"until={end}ps", status=1)
    assert "never ends" in get_rejection("phold.graph", "until=null")
