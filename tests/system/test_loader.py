"""Plugins that are missing, invalid, older or duplicated."""

import pytest
from harness import (build_plugin, get_rejection, make_plugin_environment, run_for_error,
                     run_for_json, run_graph, write_graph)


def write_plugin_graph(path):
    return write_graph(path.parent, stub={"type": path.name})


def test_missing_plugin_error_lists_the_search_path(tmp_path):
    message = run_for_error(2, "-g", "tasks.graph", "--set", "topology.type=mseh",
                            env=make_plugin_environment(tmp_path))
    assert "did you mean mesh?" in message and f"searched: {tmp_path}:" in message
    assert "gone.so" in get_rejection(write_plugin_graph(tmp_path / "gone.so"))


@pytest.mark.parametrize("flag,expected", [
    ("-DVALUE=missing_function()", "undefined symbol: missing_function"),
    ("-DNO_ENTRY", "ds_plugin_entry"),
    ("-DABI=77", "version 77, but this desim has version 3")])
def test_invalid_module_is_rejected_with_its_path_and_the_cause(tmp_path, flag, expected):
    plugin = build_plugin("bad_descriptor", tmp_path / "stub.so", flag)
    message = get_rejection(write_plugin_graph(plugin))
    assert "stub.so" in message and expected in message


def test_duplicate_name_is_rejected_with_both_files(tmp_path):
    plugin = build_plugin("bad_descriptor", tmp_path / "mesh.so", '-DNAME="mesh"')
    name_error = run_for_error(2, "-g", "mesh64.graph", env=make_plugin_environment(tmp_path))
    for message in (name_error, get_rejection(write_plugin_graph(plugin))):
        assert str(plugin) in message and "topology-mesh.so" in message


def test_an_older_smaller_descriptor_loads(tmp_path):
    graph = write_plugin_graph(build_plugin("bad_descriptor", tmp_path / "stub.so"))
    assert run_graph(graph)["results"]["stub"] == {"value": 1}


def test_plugins_bind_to_their_own_symbols(tmp_path):
    for number, name in enumerate(("one", "two"), 1):
        build_plugin("bad_descriptor", tmp_path / f"{name}.so", f'-DNAME="{name}"',
                     f"-DVALUE={number}")
    graph = write_graph(tmp_path, a={"type": "topology/one"}, b={"type": "topology/two"})
    results = run_for_json("-g", graph, env=make_plugin_environment(tmp_path))["results"]
    assert (results["a"]["value"], results["b"]["value"]) == (1, 2)
