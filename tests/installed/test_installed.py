"""The installed product, used from an empty directory: `make installcheck`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

PREFIX = Path(os.environ["DESIM_PREFIX"]).resolve()


def run_shell(script, directory):
    environment = {**os.environ, "PATH": f"{PREFIX}/bin:{os.environ['PATH']}", "MAKEFLAGS": ""}
    return subprocess.check_output(["bash", "-e", "-c", script], cwd=directory, env=environment,
                                   text=True)


@pytest.mark.parametrize("kind", ["collective", "topology", "routing", "link", "power", "workload",
                                  "component"])
def test_a_new_plugin_builds_and_passes_its_test(kind, tmp_path):
    run_shell(f"desim new {kind} my-own && make -C my-own check", tmp_path)
    assert f"{kind}/my-own" in run_shell("DESIM_PLUGIN_PATH=my-own desim list", tmp_path)
    assert len((tmp_path / "my-own" / "my-own.c").read_text().splitlines()) < 60


def test_new_algorithm_runs_on_the_default_example(tmp_path):
    output = run_shell("desim new collective mine && make -s -C mine && desim -g supermesh64.graph "
                       "--set collective.type=mine/mine.so --format json", tmp_path)
    assert json.loads(output)["results"]["workload"]["verified"]


def test_installation_uses_only_files_under_its_prefix(tmp_path):
    graph = json.loads(run_shell("desim -g systolic.graph --print-graph --format json", tmp_path))
    assert graph["components"]["workload"]["layers"] == "networks/alexnet.yaml"
    # A wrong digest makes desim name the file that it reads for this example.
    stored = {"results": {}, "graph": graph, "inputs": {"networks/alexnet.yaml": "xxh128:0"}}
    (tmp_path / "result.json").write_text(json.dumps(stored))
    assert f"workload.layers: {PREFIX}/" in run_shell("! desim -g result.json 2>&1", tmp_path)
    for line in run_shell(f"ldd {PREFIX}/bin/desim {PREFIX}/lib/desim/*.so", tmp_path).splitlines():
        assert "libdesim" not in line or Path(line.split()[2]).resolve().is_relative_to(PREFIX)


@pytest.mark.skipif(not shutil.which("cmake") and "CI" not in os.environ, reason="needs CMake")
def test_cmake_builds_a_plugin_without_a_warning(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 4.4)\nproject(mine C)\nfind_package(desim REQUIRED)\n"
        "add_library(mine MODULE mine/mine.c)\ntarget_link_libraries(mine desim::sdk)\n")
    assert "Warning" not in run_shell(f"desim new collective mine && cmake -B out "
                                      f"-DCMAKE_PREFIX_PATH={PREFIX} 2>&1 && make -C out", tmp_path)
    output = run_shell(
        "desim -g collective.graph --set collective.type=out/libmine.so --format json", tmp_path)
    assert json.loads(output)["results"]["workload"]["verified"]


def test_the_man_page_is_installed():
    assert (PREFIX / "share/man/man1/desim.1").exists()


@pytest.mark.parametrize("command_line,expected", [
    ("desim swe", "sweep"), ("desim train --micro", "--micro-batch"),
    ("desim info topology/tor", "topology/torus")])
def test_completion(command_line, expected, tmp_path):
    script = f"""source {PREFIX}/share/bash-completion/completions/desim
        COMP_WORDS=({command_line}); COMP_CWORD={len(command_line.split()) - 1}
        _desim desim {command_line.split()[-1]} {command_line.split()[-2]} || true
        echo "${{COMPREPLY[@]}}" """
    assert run_shell(script, tmp_path).split() == [expected]
