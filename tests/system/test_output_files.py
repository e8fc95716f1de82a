"""A write error or a signal leaves earlier files intact, and no temporary file."""

import os
import resource
import signal
import subprocess

import pytest
from harness import DESIM, run_desim, run_for_error

PLOT_COMMAND = "plot t.csv --x x --y y -o f"


def read_directory_tree(directory):
    return {path: path.read_bytes() if path.is_file() else b"" for path in directory.rglob("*")}


def run_with_size_limit(command, directory, limit_bytes):
    return run_for_error(
        1, *command.split(), cwd=directory, env={**os.environ, "TMPDIR": str(directory)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes,) * 2))


@pytest.mark.parametrize("command, limit_bytes", [
    (PLOT_COMMAND, 4000), (PLOT_COMMAND, 100), ("report -g tasks.graph -o out", 10000),
    ("-g tasks.graph -o out --format json", 100), ("-g tasks.graph --trace out", 100),
    ("export -g collective.graph -o out", 100), ("new topology demo", 300)])
def test_write_error_changes_no_file(tmp_path, command, limit_bytes):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n2,3\n")
    for name in ("out", "f.svg", "f.png", "f.pdf", "f.gp", "f.data.csv", "f.errors.csv"):
        (tmp_path / name).write_text("earlier")
    expected = read_directory_tree(tmp_path)
    assert "cannot write" in run_with_size_limit(command, tmp_path, limit_bytes)
    assert read_directory_tree(tmp_path) == expected


def test_sweep_replaces_result_files_atomically(tmp_path):
    arguments = "sweep", "-g", "tasks.graph", "-o", tmp_path
    assert run_desim(*arguments).returncode == 0
    expected = (tmp_path / "results.msgpack").read_bytes()
    (tmp_path / "results.csv").unlink()
    (tmp_path / "results.csv").symlink_to("/dev/full")
    assert "No space left" in run_for_error(1, *arguments, "--seeds", 2)
    assert (tmp_path / "results.msgpack").read_bytes() == expected


def test_failed_append_leaves_journal_intact(tmp_path):
    assert run_desim("sweep", "-g", "tasks.graph", "-o", tmp_path).returncode == 0
    expected = read_directory_tree(tmp_path)
    limit_bytes = (tmp_path / "journal.msgpack").stat().st_size + 100
    assert "journal" in run_with_size_limit("sweep -g tasks.graph --seed 2 -o .", tmp_path,
                                            limit_bytes)
    assert read_directory_tree(tmp_path) == expected


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_during_write_changes_no_file(tmp_path, signal_number):
    """The last file, f.data.csv, is a pipe that fills up, which blocks desim during the write."""
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{i},{i}\n" for i in range(3000)))
    (tmp_path / "f.svg").write_text("earlier")
    os.mkfifo(tmp_path / "f.data.csv")
    expected = read_directory_tree(tmp_path)
    with subprocess.Popen([DESIM, *f"{PLOT_COMMAND}.svg".split()], cwd=tmp_path) as process:
        with (tmp_path / "f.data.csv").open("rb", buffering=0) as pipe:
            assert pipe.read(1)
            process.send_signal(signal_number)
            assert process.wait() == -signal_number
    assert read_directory_tree(tmp_path) == expected


def test_interrupted_report_leaves_no_file(tmp_path):
    (tmp_path / "gnuplot").write_text("#!/bin/sh\nkill -TERM $PPID\n")
    (tmp_path / "gnuplot").chmod(0o755)
    expected = read_directory_tree(tmp_path)
    process = run_desim("report", "-g", "tasks.graph", "-o", tmp_path / "report.html",
                        env={**os.environ, "PATH": str(tmp_path), "TMPDIR": str(tmp_path)})
    assert process.returncode == -signal.SIGTERM and read_directory_tree(tmp_path) == expected


def test_replacement_preserves_mode_and_symlink(tmp_path):
    (tmp_path / "target").touch(0o600)
    (tmp_path / "link").symlink_to("target")
    assert run_desim("-g", "tasks.graph", "-o", tmp_path / "link").returncode == 0
    status = (tmp_path / "target").stat()
    assert (tmp_path / "link").is_symlink() and status.st_size and status.st_mode & 0o777 == 0o600
