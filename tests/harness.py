"""What the tests and benchmarks share: running the desim command, and the reference tables."""

import csv
import json
import os
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent.parent
EXAMPLES = SOURCE / "examples"
BUILD = Path(os.environ.get("DESIM_BUILD", SOURCE / "build")).resolve()
DESIM = BUILD / "desim"
REFERENCE = Path(os.environ.get("DESIM_REFERENCE", SOURCE.parent / "shared" / "reference"))

ROOTED_OPS = {"broadcast", "reduce"}
US = 10**6  # in picoseconds


def run_desim(*arguments, **options):
    """Runs the command; `options` go to subprocess.run."""
    command = [str(DESIM), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def run_for_json(*arguments, **options):
    """The JSON output of a command that must succeed."""
    process = run_desim(*arguments, "--format", "json", **options)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def run_for_error(status, *arguments, **options):
    """The message of a command that must end with `status` and no result."""
    process = run_desim(*arguments, **options)
    assert process.returncode == status, (process.returncode, process.stdout, process.stderr)
    assert process.stdout == ""
    return process.stderr


def make_graph_arguments(graph, *settings):
    return ["-g", graph, *(argument for setting in settings for argument in ("--set", setting))]


def run_graph(graph, *settings):
    """The result of a graph, with settings as for --set."""
    return run_for_json(*make_graph_arguments(graph, *settings))


def get_rejection(graph, *settings, status=2):
    return run_for_error(status, *make_graph_arguments(graph, *settings))


def write_graph(directory, **components):
    path = directory / "test.graph"
    path.write_text(json.dumps({"desim": 1, "components": components}, indent=1))
    return path


def make_grid_settings(kind, side):
    """The settings of a square topology."""
    return f"topology.type={kind}", f"topology.rows={side}", f"topology.cols={side}"


def needs_library(module, symbol):
    """Outside CI, skips a test if `module` was built without the library that defines `symbol`."""
    is_linked = symbol.encode() in (BUILD / "modules" / ".libs" / f"{module}.so").read_bytes()
    return pytest.mark.skipif(not is_linked and "CI" not in os.environ, reason=f"no {symbol}")


def read_csv_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def get_reference_path(name):
    """A reference file. Without the directory the test is skipped, except in CI."""
    if not REFERENCE.is_dir() and not os.environ.get("CI"):
        pytest.skip(f"no reference data in {REFERENCE}", allow_module_level=True)
    return REFERENCE / name


def read_reference_rows(name):
    with get_reference_path(name).open(newline="") as file:
        return list(csv.DictReader(line for line in file if not line.startswith("#")))


def compile_c(sources, output, *flags):
    """Builds against desim as a user would, from its pkg-config file alone."""
    package_flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "desim"], text=True,
        env={**os.environ, "PKG_CONFIG_PATH": f"{BUILD}/.libs/pkgconfig"})
    compiler = f"{os.environ.get('CC', 'cc')} -std=c23 {os.environ.get('CFLAGS', '')}".split()
    subprocess.run([*compiler, *sources, "-o", output, *flags, *package_flags.split()], check=True)
    return output


def make_plugin_environment(directory, **variables):
    """The environment in which desim finds the plugins of `directory`."""
    return {**os.environ, "DESIM_PLUGIN_PATH": str(directory), **variables}


def build_plugin(name, output, *flags):
    """Builds one of tests/plugins."""
    return compile_c([SOURCE / "tests" / "plugins" / f"{name}.c"], output, "-shared", "-fPIC",
                     *flags)
