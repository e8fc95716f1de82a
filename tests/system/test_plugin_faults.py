"""A user's plugin that crashes, exits or loops is named, and runs only where it is asked for."""

import signal

import pytest
from harness import (build_plugin, make_graph_arguments, make_plugin_environment, run_desim,
                     run_for_error, run_for_json)

RING = make_graph_arguments("collective.graph", "topology={type: ring, ranks: 6}",
                            "workload={type: collective, size: 6KiB}")


@pytest.fixture(scope="module")
def plugin_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plugins")
    build_plugin("broken_plan", directory / "broken-plan.so")
    return directory


@pytest.mark.parametrize("algorithm", ["auto", "broken-plan"])
@pytest.mark.parametrize("fault", ["crash", "abort", "exit"])
def test_failing_plugin_is_named(plugin_directory, algorithm, fault):
    message = run_for_error(1, *RING, "--set", f"collective={{type: {algorithm}}}",
                            env=make_plugin_environment(plugin_directory, PLAN_FAULT=fault))
    assert "plugin collective/broken-plan" in message


def test_auto_stops_a_looping_plugin(plugin_directory):
    message = run_for_error(1, *RING, "--set", "collective={type: auto, plan_timeout: 50ms}",
                            env=make_plugin_environment(plugin_directory, PLAN_FAULT="loop"))
    assert "collective/broken-plan" in message and "within plan_timeout (50 ms)" in message


def test_auto_ignores_a_plugin_that_rejects_the_collective(plugin_directory):
    arguments = [*RING, "--set", "collective={type: auto}"]
    environment = make_plugin_environment(plugin_directory, PLAN_FAULT="")
    assert run_for_json(*arguments, env=environment) == run_for_json(*arguments)


def test_interrupt_names_the_running_plugin(plugin_directory):
    process = run_desim(*RING, "--set", "collective={type: broken-plan}",
                        env=make_plugin_environment(plugin_directory, PLAN_FAULT="interrupt"))
    assert process.returncode == -signal.SIGINT
    assert "plugin collective/broken-plan" in process.stderr


@pytest.mark.parametrize("fault", ["crash", "exit", "loop"])
def test_rejection_does_not_run_the_plugin(plugin_directory, fault):
    message = run_for_error(2, *RING, "--set", "collective={type: supermesh}",
                            env=make_plugin_environment(plugin_directory, PLAN_FAULT=fault))
    assert "algorithms that fit" in message and "broken-plan" not in message
