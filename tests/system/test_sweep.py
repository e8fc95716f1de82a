"""desim sweep: value ranges, study files, workers, the journal and MPI."""

import itertools
import json
import os
import shutil
import subprocess
import time

import msgpack
import pytest
from harness import (BUILD, DESIM, SOURCE, build_plugin, read_csv_rows, run_desim, run_for_error,
                     run_graph, write_graph)


def read_results(directory):
    return read_csv_rows(directory / "results.csv")


def run_sweep(directory, *arguments):
    process = run_desim("sweep", *arguments, "-o", directory / "out")
    assert process.returncode == 0, process.stderr
    return read_results(directory / "out")


def get_column(rows, name):
    return [row[name] for row in rows]


def create_failing_graph(directory, factor=1):
    build_plugin("failing_workload", directory / "failing.so", f"-DFACTOR={factor}")
    return write_graph(directory, workload={"type": str(directory / "failing.so"),
                                            "log": str(directory / "log")})


@pytest.fixture
def failing_graph(tmp_path):
    return create_failing_graph(tmp_path)


@pytest.fixture
def ring_graph(tmp_path):
    return write_graph(tmp_path, topology={"type": "ring", "ranks": 4},
                       link={"type": "wire", "bandwidth": "1GB/s", "latency": "0ns"},
                       collective={"type": "ring"},
                       workload={"type": "collective", "size": "12kB"})


def read_logged_numbers(directory):
    log = directory / "log"
    return sorted(map(int, log.read_text().split())) if log.exists() else []


def write_study(directory, text):
    (directory / "a.study").write_text("study: 1\ngraph: test.graph\n" + text)
    return directory / "a.study"


def test_every_combination_matches_ring_formula(tmp_path, ring_graph):
    rows = run_sweep(tmp_path, "-g", ring_graph, "--vary", "topology.ranks=2,3,6", "--seeds", 2,
                     "--vary", "workload.size=12kB..48kB:x2", "--baseline", "topology.ranks=2")
    assert [(row["topology.ranks"], row["workload.size"], row["seed"]) for row in rows] == [
        *itertools.product("236", ["12kB", "24kB", "48kB"], "12")]
    for row in rows:
        rank_count, size = int(row["topology.ranks"]), int(row["workload.size"][:-2]) * 1000
        assert row["status"] == "ok"
        assert int(row["time_ps"]) == 2000 * (rank_count - 1) * size // rank_count
        assert float(row["speedup"]) == pytest.approx(rank_count / (2 * (rank_count - 1)))


def test_seeds_start_at_configured_seed(tmp_path, ring_graph):
    rows = run_sweep(tmp_path, "-g", ring_graph, "--seeds", 2, "--set", "seed=1e3")
    assert get_column(rows, "seed") == ["1000", "1001"]


def test_stored_graph_reproduces_fingerprint(tmp_path, ring_graph):
    run_sweep(tmp_path, "-g", ring_graph, "--vary", "topology={type: ring, ranks: 3},{type: mesh}")
    points = msgpack.unpackb((tmp_path / "out/results.msgpack").read_bytes())["points"]
    assert points[0]["labels"]["topology"] == "{type: ring, ranks: 3}" and len(points) == 2
    for point in points:
        (tmp_path / "point.graph").write_text(json.dumps(point["result"]["graph"]))
        assert run_graph(tmp_path / "point.graph")["fingerprint"] == point["result"]["fingerprint"]


@pytest.mark.parametrize("values, expected", [
    ("512KiB..1GiB:x32", "512KiB 16MiB 512MiB"), ("1..3,7", "1 2 3 7"),
    ("0.1..0.3:+0.1", "0.1 0.2 0.3"), ("500ns..2us:+750ns", "500ns 1250ns 2us"),
    ("25GB/s..100GB/s:x2", "25GB/s 50GB/s 100GB/s"), (" a, ../b ,", "a ../b")])
def test_value_ranges_are_expanded(tmp_path, failing_graph, values, expected):
    rows = run_sweep(tmp_path, "-g", failing_graph, "--vary", f"$x={values}")
    assert get_column(rows, "x") == expected.split()


@pytest.mark.parametrize("arguments, cause", [
    ("--vary link.latency=1ns..1MiB:x2", "units of one kind"),
    ("--vary link.latency=1ns..9ns", "needs a step"), ("--vary seed=9..1", "must be ascending"),
    ("--vary seed=1..9:x1", "never reaches"), ("--vary seed=1..1e12", "more than 250000"),
    ("--vary seed=1..999 --vary topology.ranks=2..999", "more than 250000"),
    ("--vary seed", "KEY=A,B,C"), ("--vary seed=", "no values"), ("--vary seed=1,1", "twice"),
    ("--vary seed=1,2 --seed 3", "also set by"), ("--vary seed=1 --baseline seed=2", "never '2'"),
    ("--vary topology=ring,torus --set topology.type=mesh", "also set by"),
    ("--vary link.latency=1ns,2ns --vary link.Latency=3ns", "also set by"),
    ("--inputs .", "inputs: has no effect"), ("--saturation seed --vary seed=1,2", "no effect"),
    ("--saturation link.latency --vary link.latency=1ns,2ns", "without a unit"),
    ("--seeds 2 --seed x", "an integer"),
    ("--vary link.latncy=1ns", "latency"), ("--trace t.json", "every point")])
def test_invalid_arguments_are_rejected(tmp_path, ring_graph, arguments, cause):
    assert cause in run_for_error(2, "sweep", "-g", ring_graph, *arguments.split(), "-o",
                                  tmp_path / "out")


@pytest.mark.parametrize("text, cause", [
    ("varry: {}", "a.study:3"), ("vary: 3", "a.study:3: vary: expected a map"),
    ("columns: {a: 1 +}", "a.study:3: columns.a"), ("parts: [{}]", "needs a name"),
    ("columns: {a: 2 * power.energy_J}", "column a has no effect: power.energy_J"),
    ("name: a", "a.study:3: name: has no effect"), ("inputs: a", "inputs: has no effect"),
    ("columns: {reason: 1}", "column 'reason' already"),
    ("variants: {a: {}}\nsaturation: variant", "names variants"),
    ("figures: [{name: ../x}]", "without a /"), ("set: {link.latency: '${n}ns'}", "a.study:3: $"),
    ("columns: {a: b, b: a}\nset: {link.latency: '${a + 1}ns'}", "has no value")])
def test_invalid_study_is_rejected(tmp_path, ring_graph, text, cause):
    assert cause in run_for_error(2, "sweep", write_study(tmp_path, text), "-o", tmp_path / "out")


def test_similar_names_of_variables_and_components_do_not_conflict(tmp_path, ring_graph):
    rows = run_sweep(tmp_path, "-g", ring_graph, "--vary", "$a_b=1,2", "--vary", "$ab=3",
                     "--set", "$AB=4", "--set", "topology.ranks=${a_b + ab + AB}")
    assert get_column(rows, "workload.ranks") == ["8", "9"]
    rows = run_sweep(tmp_path, "-g", ring_graph, "--set", "p_1={type: observer/profile}",
                     "--set", "p1={type: observer/profile}",
                     "--vary", "p_1.interval=1us", "--vary", "p1.interval=2us")
    assert get_column(rows, "status") == ["ok"]


def test_newer_study_version_is_rejected(tmp_path):
    (tmp_path / "a.study").write_text("study: 2\n")
    assert "version '2'" in run_for_error(2, "sweep", tmp_path / "a.study", "-o", tmp_path / "out")


def test_formulas_use_variables_statistics_and_baseline(tmp_path, ring_graph):
    rows = run_sweep(tmp_path, write_study(tmp_path, """
set: {topology.ranks: "${n}", workload.size: "${n * 4kB}B"}
vary: {$n: [2, 4]}
variants: {slow: {}, fast: {link.bandwidth: 4GB/s}}
baseline: slow
columns:
  us: time_ps / 1us
  saved: (baseline(us) - us) * 2 ^ -1
  rate: link.bandwidth / 1GB/s + ceil(workload.ranks / 3)
"""))
    assert get_column(rows, "variant") == ["slow", "slow", "fast", "fast"]
    assert [[float(row[key]) for key in ("us", "saved", "rate", "speedup")] for row in rows] == [
        [8, 0, 2, 1], [24, 0, 3, 1], [2, 3, 5, 4], [6, 9, 6, 4]]


def test_component_map_overrides_earlier_settings(tmp_path, ring_graph):
    path = write_study(tmp_path, "set: {topology.ranks: 3}\n"
                       "variants: {inherited: {}, replaced: {topology: {type: ring, ranks: 6}}}")
    assert get_column(run_sweep(tmp_path, path), "workload.ranks") == ["3", "6"]
    assert "also set by --set" in run_for_error(2, "sweep", path, "--set", "topology.ranks=2",
                                                "-o", tmp_path / "out")
    rows = run_sweep(tmp_path, write_study(tmp_path, "set: {topology.ranks: 3}"),
                     "--set", "topology={type: ring, ranks: 2}")
    assert get_column(rows, "workload.ranks") == ["2"]


def test_failed_figure_does_not_stop_other_figures_or_report(tmp_path, ring_graph):
    path = write_study(tmp_path, "vary: {topology.ranks: 2..3}\nfigures:\n"
                       "  - {name: bad, x: topology.ranks, y: absent}\n"
                       "  - {name: good, x: topology.ranks, y: time_ps, formats: svg}")
    assert "not figure bad" in run_for_error(2, "sweep", path, "-o", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("<img") == 1 and "There is no SVG of this figure" in page


def test_failed_points_get_status_and_reason(tmp_path, failing_graph):
    rows = run_sweep(tmp_path, "-g", failing_graph, "--timeout", "1s", "-j", 1,
                     "--vary", "workload.behavior=reject,fail,crash,exit,hang,bogus,succeed")
    assert get_column(rows, "status") == [
        "refused", "failed", "crashed", "crashed", "timeout", "refused", "ok"]
    causes = ["injected rejection", "injected failure", "signal 11", "status 3", "1 s", "bogus"]
    for row, cause in zip(rows, causes):
        assert cause in row["reason"] and row["time_ps"] == ""


def test_killed_sweep_resumes_from_journal(tmp_path, failing_graph):
    arguments = ["-g", str(failing_graph), "--vary", "workload.number=1..40",
                 "--set", "workload.delay=20ms"]
    process = subprocess.Popen([DESIM, "sweep", *arguments, "-j", "1", "-o", tmp_path / "out"])
    while len(read_logged_numbers(tmp_path)) < 5 and process.poll() is None:
        time.sleep(0.002)
    process.kill()
    assert process.wait() == -9
    with (tmp_path / "out/journal.msgpack").open("ab") as journal:
        journal.write(b"\x86\xa7journ")  # a truncated record
    run_sweep(tmp_path, *arguments, "-j", 2)
    logged_numbers = read_logged_numbers(tmp_path)
    assert set(logged_numbers) == set(range(1, 41))
    assert len(logged_numbers) <= 42  # up to two records were lost
    run_sweep(tmp_path, *arguments)
    assert read_logged_numbers(tmp_path) == logged_numbers
    run_sweep(tmp_path / "uninterrupted", *arguments, "-j", 5)
    for name in ("results.csv", "results.msgpack"):
        assert (tmp_path / "out" / name).read_bytes() == (
            tmp_path / "uninterrupted/out" / name).read_bytes()


@pytest.mark.parametrize("corruption, rerun_numbers", [
    ("zero tail", [3]), ("statistic", [2]), ("first byte", [1]), ("version", [1]), ("length", [1])])
def test_point_with_corrupt_record_is_rerun(tmp_path, failing_graph, corruption, rerun_numbers):
    arguments = ["-g", failing_graph, "--vary", "workload.number=1..3", "-j", 1]
    expected = run_sweep(tmp_path, *arguments)
    path = tmp_path / "out/journal.msgpack"
    journal = bytearray(path.read_bytes())
    if corruption == "zero tail":
        journal[-200:] = bytes(200)
    else:
        offset = {"statistic": journal.index(b"\xa7product\x02") + 8, "first byte": 0,
                  "version": 9, "length": journal.index(b"\xa3key") + 5}[corruption]
        journal[offset] ^= 0x10
    path.write_bytes(journal)
    for _ in range(2):
        assert run_sweep(tmp_path, *arguments) == expected
        assert read_logged_numbers(tmp_path) == sorted([1, 2, 3, *rerun_numbers])


def test_newer_journal_is_not_modified(tmp_path, ring_graph):
    record = msgpack.packb({"journal": 2, "key": "a"})
    (tmp_path / "journal.msgpack").write_bytes(record)
    assert "later desim" in run_for_error(2, "sweep", "-g", ring_graph, "-o", tmp_path)
    assert (tmp_path / "journal.msgpack").read_bytes() == record


@pytest.mark.parametrize("zero_count", [0, 800])
def test_output_of_release_0_1_0_is_readable(tmp_path, zero_count):
    fixture = SOURCE / "tests/fixtures/0.1.0/sweep"
    output = tmp_path / "out"
    (output / "figures").mkdir(parents=True)
    for path in (fixture / "output").rglob("*.*"):
        shutil.copyfile(path, output / path.relative_to(fixture / "output"))
    journal = (output / "journal.msgpack").read_bytes()
    intact = journal[:len(journal) - zero_count]
    (output / "journal.msgpack").write_bytes(intact + bytes(zero_count))
    expected = read_results(output)

    assert run_desim("report", output).returncode == 0
    page = (output / "report.html").read_text()
    assert "4 points, of which 0 gave no result" in page and page.count("<img") == 1
    for point in msgpack.unpackb((output / "results.msgpack").read_bytes())["points"]:
        (tmp_path / "point.json").write_text(json.dumps(point["result"]))
        assert run_graph(tmp_path / "point.json")["time_ps"] == point["result"]["time_ps"]

    rows = run_sweep(tmp_path, fixture / "grids.study")
    for name in ("variant", "link.bandwidth", "status", "time_ps", "time_us", "speedup", "events"):
        assert get_column(rows, name) == get_column(expected, name)
    preserved_size = journal.rindex(b"\xa7journal") - 1 if zero_count else len(journal)
    assert (output / "journal.msgpack").read_bytes()[:preserved_size] == journal[:preserved_size]


def run_traffic_study(directory, text):
    """Returns the exit status, the status column and stderr of a study of synthetic traffic."""
    write_graph(directory, topology={"type": "mesh", "rows": 2, "cols": 2}, link={"type": "wire"},
                workload={"type": "synthetic", "measure": "100cycles"})
    process = run_desim("sweep", write_study(directory, text), "-o", directory / "out")
    return process.returncode, get_column(read_results(directory / "out"), "status"), process.stderr


@pytest.mark.parametrize("text, note", [
    ("set: {workload.hotspot_share: 0.5}\nvary: {workload.pattern: [uniform, hotspot]}",
     "dropped hotspot_share"),
    ("set: {workload.pattern: hotspot, workload.hotspots: 1}\n"
     "vary: {workload.hotspot_share: [0, 1]}", "dropped hotspots"),
    ("set: {topology.rows: 3}\nvary: {topology.type: [mesh, ring]}", "dropped rows")])
def test_setting_made_ineffective_by_varied_value_is_dropped(tmp_path, text, note):
    status, point_statuses, stderr = run_traffic_study(tmp_path, text)
    assert (status, point_statuses) == (0, ["ok", "ok"]) and note in stderr


@pytest.mark.parametrize("text, expected_status, expected", [
    ("vary: {workload.hotspot_share: [0.5, 0.6]}", 2, "refused refused"),
    ("set: {workload.hotspot_share: 0.5}\nvary: {workload.rate: [0.1, 0.2]}", 2, "refused refused"),
    ("variants: {a: {workload.hotspot_share: 0.5}, b: {}}", 0, "refused ok"),
    ("variants: {a: {workload.hotspot_share: 20%}, b: {}}", 0, "refused ok"),
    ("vary: {workload.pattern: [uniform, hotspot], workload.hotspot_share: [0.5, 0.6]}", 0,
     "refused refused ok ok")])
def test_point_with_ineffective_key_is_rejected(tmp_path, text, expected_status, expected):
    status, point_statuses, stderr = run_traffic_study(tmp_path, text)
    assert (status, point_statuses) == (expected_status, expected.split())
    assert "a.study:3: workload.hotspot_share: has no effect" in stderr


def test_changed_plugin_invalidates_cache(tmp_path, failing_graph):
    run_sweep(tmp_path, "-g", failing_graph, "--vary", "workload.number=1,2")
    run_sweep(tmp_path, "-g", failing_graph, "--vary", "workload.number=2,3")
    assert read_logged_numbers(tmp_path) == [1, 2, 3]
    rows = run_sweep(tmp_path, "-g", create_failing_graph(tmp_path, 10), "--vary",
                     "workload.number=2,3")
    assert get_column(rows, "workload.product") == ["20", "30"]


@pytest.mark.parametrize("levels", ["{type: file, path: DIR/s.json}",
                                    "[{type: file, path: DIR/s.json}]"])
def test_changed_file_of_nested_component_invalidates_cache(tmp_path, ring_graph, levels):
    setting = f"collective={{type: hierarchical, levels: {levels.replace('DIR', str(tmp_path))}}}"
    times = []
    for algorithm in "ring", "direct":
        exported = run_desim("export", "-g", ring_graph, "--set", f"collective.type={algorithm}",
                             "--set", "workload.op=allgather", "-o", tmp_path / "s.json")
        assert exported.returncode == 0
        times.append(run_graph(ring_graph, setting)["time_ps"])
        rows = run_sweep(tmp_path, "-g", ring_graph, "--set", setting)
        assert get_column(rows, "time_ps") == [str(times[-1])]
    assert times[0] != times[1]


def write_edge_list(path, bandwidth):
    path.write_text(f"src,dst,bandwidth\n0,1,{bandwidth}GB/s\n1,0,{bandwidth}GB/s\n")


@pytest.mark.parametrize("parameters", ["inner: {type: file, path: edges.csv}", "prefix: edges"])
def test_changed_file_of_undeclared_component_invalidates_cache(tmp_path, ring_graph, parameters):
    plugin = build_plugin("nesting_topology", tmp_path / "nesting.so")
    for bandwidth, counts in (1, "1 run, 0 taken"), (1, "0 run, 1 taken"), (2, "1 run, 0 taken"):
        write_edge_list(tmp_path / "edges.csv", bandwidth)
        process = run_desim("sweep", "-g", ring_graph, "-o", "out", "--set",
                            f"topology={{type: {plugin}, {parameters}}}", cwd=tmp_path)
        assert counts in process.stderr
        assert int(read_results(tmp_path / "out")[0]["time_ps"]) == 12_000_000 // bandwidth


def test_changed_module_of_undeclared_component_invalidates_cache(tmp_path, ring_graph):
    outer = build_plugin("nesting_topology", tmp_path / "outer.so")
    inner = shutil.copy(outer, tmp_path / "inner.so")
    arguments = ["sweep", "-g", ring_graph, "-o", tmp_path / "out", "--set",
                 f"topology={{type: {outer}, inner: {{type: {inner}, inner: ring}}}}"]
    for suffix, counts in (b"", "1 run"), (b"", "0 run"), (b"changed", "1 run"):
        inner.write_bytes(outer.read_bytes() + suffix)
        process = run_desim(*arguments)
        assert process.returncode == 0 and counts in process.stderr


def test_input_pattern_is_skipped_until_found_and_tracks_content(tmp_path, ring_graph):
    path = write_study(tmp_path, "inputs: the edge list\nvariants:\n  bundled: {}\n"
                       "  external: {topology: {type: file, path: 'input:EDGES*.csv'}}")
    assert "the edge list" in run_desim("sweep", path, "-o", tmp_path / "out").stderr
    assert get_column(read_results(tmp_path / "out"), "status") == ["ok", "skipped"]
    (tmp_path / "in/nested").mkdir(parents=True)
    for bandwidth in (1, 2):
        write_edge_list(tmp_path / "in/nested/edges.csv", bandwidth)
        rows = run_sweep(tmp_path, path, "--inputs", tmp_path / "in")
        assert int(rows[1]["time_ps"]) == 12_000_000 // bandwidth


@pytest.mark.parametrize("loads", [[], ["--vary", "workload.load=0.01,0.02"],
                                   ["--vary", "workload.load=0.9,0.8"]])
def test_saturation_load_is_found_within_one_percent(tmp_path, failing_graph, loads):
    rows = run_sweep(tmp_path, "-g", failing_graph, "--saturation", "workload.load", *loads)
    [saturation_load] = set(get_column(rows, "saturation"))
    assert 0.37 * 0.99 <= float(saturation_load) <= 0.37


def test_foreign_results_file_is_not_overwritten(tmp_path, ring_graph):
    (tmp_path / "results.csv").write_text("user data")
    assert "overwritten" in run_for_error(2, "sweep", "-g", ring_graph, "-o", tmp_path)
    assert (tmp_path / "results.csv").read_text() == "user data"


@pytest.mark.skipif(not (BUILD / "modules/.libs/cluster-mpi.so").exists()
                    or not shutil.which("mpirun"), reason="built without Open MPI")
def test_mpi_results_equal_local_results(tmp_path, failing_graph):
    arguments = ["-g", failing_graph, "--set", "workload.delay=5ms",
                 "--vary", "workload.number=1..12", "--vary", "workload.behavior=succeed,crash"]
    launcher = ("mpirun -n 3 --oversubscribe --host localhost:3 --mca btl self,vader --mca pml ob1 "
                "--mca oob_tcp_if_include lo").split()
    if os.geteuid() == 0:
        launcher.append("--allow-run-as-root")
    subprocess.run([*launcher, DESIM, "sweep", *arguments, "-o", tmp_path / "mpi"], check=True,
                   timeout=120, env={**os.environ, "LSAN_OPTIONS": "detect_leaks=0"})  # MPI leaks
    assert read_logged_numbers(tmp_path) == sorted(2 * list(range(1, 13)))
    run_sweep(tmp_path, *arguments)
    assert (tmp_path / "mpi/results.csv").read_bytes() == (
        tmp_path / "out/results.csv").read_bytes()
