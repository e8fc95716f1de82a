"""desim plot, desim report, traces, and the example studies."""

import json
import os
import re
import shutil
import subprocess
from collections import defaultdict
from decimal import Decimal
from xml.etree import ElementTree

import pytest
from harness import (EXAMPLES, make_graph_arguments, read_csv_rows, run_desim, run_for_error,
                     run_for_json, run_graph, write_graph)

INJECTIONS = ["`touch hacked`", "it's \"so\" ''", "<script>alert(1)</script>", "=1+1",
              "@a_b^c 9%d \\", "'; system 'touch hacked"]


def run_for_stdout(*arguments, **options):
    process = run_desim(*arguments, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


def read_svg_texts(svg):
    return {text.strip() for text in ElementTree.parse(svg).getroot().itertext()}


def write_table(directory, text):
    """Writes t.csv, and returns the arguments that plot it from within `directory`."""
    (directory / "t.csv").write_text(text)
    return "plot", "t.csv", "--x", "size", "--y", "time_ps"


def plot_table(directory, text, *options):
    """Returns the data points of the figure."""
    run_for_stdout(*write_table(directory, text), "-o", "f.svg", *options, cwd=directory)
    return read_csv_rows(directory / "f.data.csv")


def get_plot_error(directory, text, *options):
    return run_for_error(2, *write_table(directory, text), "-o", "f", *options, cwd=directory)


@pytest.mark.parametrize("text, options, expected", [
    ("size,time_ps\n1,10\n2,20\nTotal,30\n", [], ["10", "20"]),
    ("run,size,time_ps\na,1,10\nb,2,20\nGRAND TOTAL,3,30\n", [], ["10", "20"]),
    ("size,time_ps\nsmall,10\nlarge,20\nTotal,30\n", [], ["10", "20", "30"]),
    ("part,size,time_ps\na,1,10\nb,1,20\ntotal,1,30\n", ["--series", "part"], ["10", "20", "30"])])
def test_totals_row_is_plotted_only_as_category_or_series(tmp_path, text, options, expected):
    assert [point["y"] for point in plot_table(tmp_path, text, *options)] == expected


def test_data_points_have_mean_and_relative_error(tmp_path):
    (tmp_path / "ref.csv").write_text("x,y\n1KiB,4000000\n2KiB,5000000\n")
    points = plot_table(tmp_path, "size,time_ps\n2KiB,6e6\n1KiB,1e6\n1KiB,3e6\n4KiB,\n",
                        "--reference", "ref.csv")
    columns = "position", "y", "least", "error_fraction"
    assert [tuple(point[column] for column in columns) for point in points] == [
        ("1024", "2000000", "1000000", "-0.5"), ("2048", "6000000", "6000000", "0.2"),
        ("4096", "NaN", "NaN", "NaN")]
    assert {"time (µs)", "error: mean 35.00%, worst -50.00%"} <= read_svg_texts(tmp_path / "f.svg")


@pytest.mark.parametrize("text", [
    "My runs;\n\nSize;Time PS\n1,0;1.234,5\n;\n2;7\n",
    "\ufeff# a \"note\nsize\ttime_ps\r\n1\t1234.5\r\n2\t7",
    'sep=,\n"time_ps", "size",\n"1,234.5", 1\n7.0E0, 2\n'])
def test_spreadsheet_dialects_are_parsed(tmp_path, text):
    points = plot_table(tmp_path, text)
    assert [(point["x"], point["y"]) for point in points] == [("1", "1234.5"), ("2", "7")]


@pytest.mark.parametrize("text", [
    "size;time_ps\n4.096;0,5\n", "size;time_ps\n512;1\n4.096;2\n", "size;time_ps\n4,096;2\n",
    'size,time_ps\n"4,096",2\n', 'size,time_ps\n"4,096 KiB",2\n', "size;time_ps\n1;4.096\n",
    "size\ttime_ps\n4.096\t1\n1.048.576\t2\n", "size;time_ps\n4,096;0.5\n2;0,5\n"])
def test_ambiguous_number_is_rejected(tmp_path, text):
    assert "thousands separator" in get_plot_error(tmp_path, text)


def test_ambiguous_number_is_accepted_as_series_name(tmp_path):
    points = plot_table(tmp_path, "size;time_ps;rows\n1;0,5;4.096\n1;2;7\n", "--series", "rows")
    assert [point["series"] for point in points] == ["4.096", "rows = 7"]


def test_data_file_has_every_point_of_large_table(tmp_path):
    points = plot_table(tmp_path, "size,time_ps\n" + "".join(f"{i},{-i}\n" for i in range(2500)))
    assert [int(point["y"]) for point in points] == [-i for i in range(2500)]


@pytest.mark.parametrize("cell, other_cell, expected", [
    ("4,096", "0,125", 4.096), ("4.096", "0.125", 4.096), ("4 096", "1", 4096),
    ("4.096,0", "1", 4096), ("4'096", "1", 4096), ("1,5 KiB", "1", 1536), ("12,5%", "1", 0.125)])
def test_unambiguous_localized_number_is_parsed(tmp_path, cell, other_cell, expected):
    [point] = plot_table(tmp_path, f"size;time_ps\n{cell};{other_cell}\n")
    assert float(point["position"]) == expected


def test_missing_and_non_numeric_x_are_reported(tmp_path):
    arguments = write_table(tmp_path, "size,time_ps\n1,2\nNaN,3\nabout 2,4\n")
    notes = run_desim(*arguments, "-o", "f.svg", cwd=tmp_path).stderr
    assert "1 rows have no size" in notes and "'about 2' is not a quantity" in notes


def test_where_compares_numeric_values(tmp_path):
    points = plot_table(tmp_path, "size;time_ps;load\n1;2;0,5\n2;3;0,25\n", "--where", "load=0.5")
    assert [point["x"] for point in points] == ["1"]


@pytest.mark.parametrize("options, label", [
    ("--y a_ps --y b_ps", "time (µs)"), ("--y a_ps --also b_ps", "a (µs)"),
    ("--y a_ps --y c_W", "value (ps, W)"), ("--y d_ms --y e_ms", "time (ms)")])
def test_y_label_covers_all_columns(tmp_path, options, label):
    (tmp_path / "t.csv").write_text("x,a_ps,b_ps,c_W,d_ms,e_ms\n1,3e6,4e6,5,6,7\n")
    run_for_stdout("plot", "t.csv", "--x", "x", *options.split(), "-o", "f.svg", cwd=tmp_path)
    assert label in read_svg_texts(tmp_path / "f.svg")


@pytest.mark.parametrize("values, options", [
    ((0.0001, 10), ["--log-y"]), ((-0.00012, 0.00011), []), ((1, 4.2e6), [])])
def test_y_label_is_visible_with_long_tick_labels(tmp_path, values, options):
    (tmp_path / "t.csv").write_text(f"x,y\n1,{values[0]}\n2,{values[1]}\n")
    for label in "AB":
        run_for_stdout("plot", "t.csv", "--x", "x", "--y", "y", "--y-label", label, *options,
                       "-o", f"{label}.png", cwd=tmp_path)
    assert (tmp_path / "A.png").read_bytes() != (tmp_path / "B.png").read_bytes()


@pytest.mark.parametrize("options, cause", [
    ("--columns 3", "columns: has no effect"), ("--y-max 0", "has no effect"),
    ("--log-x --style bars", "categories"), ("--reference other.csv", "no row matches"),
    ("--reference twice.csv", "twice.csv:3: an earlier row"), ("--format json", "--format")])
def test_ineffective_plot_option_is_rejected(tmp_path, options, cause):
    for name, rows in {"other": "3,4", "twice": "1,2\n1,3"}.items():
        (tmp_path / f"{name}.csv").write_text(f"x,y\n{rows}\n")
    assert cause in get_plot_error(tmp_path, "size,time_ps\n1,2\n", *options.split())


@pytest.mark.parametrize("axis", ["--log-x", "--log-y"])
def test_logarithmic_axis_rejects_nonpositive_values(tmp_path, axis):
    assert "logarithmic" in get_plot_error(tmp_path, "size,time_ps\n0,0\n1,-5\n", axis)


def test_nan_is_ignored_and_unicode_is_normalized(tmp_path):
    points = plot_table(tmp_path, "size,time_ps\ncaf\u00e9,2\ncafe\u0301,4\ncaf\u00e9,NaN\n")
    assert [(point["y"], point["rows"]) for point in points] == [("3", "2")]


@pytest.mark.parametrize("text, cause", [
    ('size,time_ps\n1,"1,234"\n', "t.csv:2: time_ps: '1,234' could have"),
    ('size,time_ps\n1,"2\n3,4\n', "t.csv:2: a quote"), ("size,time_ps\n1,n/a\n", "not a number"),
    ("size,time_ps\n4,096,2\n", "t.csv:2: the row has 3 cells"),
    ("size,time_ps\n\u22123,1\n", "t.csv:2: size: '\u22123' has a digit, space or minus sign"),
    ("size,time_ps\n1,2\n```\n", "t.csv:3: a Markdown fence"),
    ("time_ps,size\n#REF!,1\n", "t.csv:2: time_ps: '#REF!'"),
    ("size,time_p\n1,2\n", "did you mean time_p?"), ("", "empty"), ("size,time_ps\n", "no row")])
def test_invalid_table_is_rejected(tmp_path, text, cause):
    assert cause in get_plot_error(tmp_path, text)


@pytest.fixture(scope="module")
def injection_study(tmp_path_factory):
    """The output directory of a study whose names are shell, gnuplot, HTML and formula syntax."""
    directory = tmp_path_factory.mktemp("injection")
    figure = {"name": "|`touch hacked`'", "title": INJECTIONS[0] + INJECTIONS[2],
              "caption": INJECTIONS[2], "x": "variant", "series": "variant", "y": "time_ps",
              "x_label": INJECTIONS[5] + "!"}
    (directory / "a.study").write_text(json.dumps({
        "study": 1, "title": INJECTIONS[2], "graph": "tasks.graph", "figures": [figure],
        "variants": {name: {} for name in INJECTIONS}}))
    run_for_stdout("sweep", "a.study", "-o", ".", cwd=directory)
    return directory


def test_names_are_escaped_in_all_outputs(injection_study):
    assert not list(injection_study.rglob("hacked"))
    assert [row["variant"] for row in read_csv_rows(injection_study / "results.csv")] == [
        "'" + name if name[0] in "=@" else name for name in INJECTIONS]
    [svg] = injection_study.glob("figures/*.svg")
    assert {*INJECTIONS, INJECTIONS[0] + INJECTIONS[2], INJECTIONS[5] + "!"} <= read_svg_texts(svg)
    assert svg.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert svg.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.skipif(not shutil.which("chromium") and not os.environ.get("CI"), reason="no Chromium")
def test_reports_render_in_browser_without_external_resources(injection_study):
    run_for_stdout("report", "tasks.graph", "-o", injection_study / "run.html")
    checker_path = injection_study / "check.html"
    checker_path.write_text("""<body onload="document.body.textContent = JSON.stringify(
      [...document.querySelectorAll('iframe')].map(({contentDocument: page}) => ({
        decoded: [...page.images].map(image => image.naturalWidth > 0),
        scripts: page.scripts.length,
        external: page.querySelectorAll('[src]:not([src^=data]), [href]:not([href^=data])').length,
        arrows: page.querySelector('svg')?.querySelectorAll('path').length,
        title: [...page.querySelector('h1').textContent].map(c => c.charCodeAt(0))})))">
      <iframe src="report.html"></iframe><iframe src="run.html"></iframe>""")
    flags = ("--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom "
             "--disable-background-networking --disable-component-update "
             "--allow-file-access-from-files" + (" --no-sandbox" if os.geteuid() == 0 else ""))
    dom = subprocess.run(["chromium", *flags.split(), f"--user-data-dir={injection_study}/profile",
                          checker_path.as_uri()], capture_output=True, text=True, check=True,
                         timeout=120).stdout
    study_page, run_page = json.loads(dom[dom.rindex(">[{") + 1:dom.rindex("}]") + 2])
    assert study_page == {"decoded": [True], "scripts": 0, "external": 0,
                          "title": list(map(ord, INJECTIONS[2]))}
    assert run_page["decoded"] and all(run_page["decoded"])
    assert (run_page["arrows"], run_page["external"]) == (8, 0)


def test_profile_totals_match_run():
    result = run_graph("tasks.graph", "profile={type: observer/profile, interval: 100us}")
    profile, time = result["results"]["profile"], result["time_ps"]
    totals = profile["critical_path"]["totals"]
    assert sum(totals.values()) == time == run_graph("tasks.graph")["time_ps"]
    assert totals["first half"] == 10**9 and "second half" not in totals
    assert profile["critical_path"]["steps"] == 1 + 6 + 1  # compute, the ring, the send
    busy_time = sum(window["use_fraction"] * min(10**8, time - window["start_ps"])
                    for window in profile["link_use"])
    assert busy_time / time == pytest.approx(result["results"]["network"]["mean_link_use_fraction"])


def test_critical_path_runs_through_the_transfer_of_a_named_receive(tmp_path):
    tasks = [{"op": "send", "ranks": 0, "peer": 1, "size": "1MB"},
             {"op": "receive", "ranks": 1, "peer": 0, "name": "load"}]
    graph = write_graph(tmp_path, topology={"type": "ring", "ranks": 2},
                        link={"type": "wire", "bandwidth": "1GB/s", "latency": 0},
                        workload={"type": "tasks", "tasks": tasks},
                        profile={"type": "observer/profile"})
    steps = run_graph(graph)["results"]["profile"]["critical_path"]["last_steps"]
    assert [(step["what"], step["start_ps"], step["end_ps"]) for step in steps] == [
        ("transfer from rank 0 to 1", 0, 10**9)]


def test_collective_report_has_all_sections():
    page = run_for_stdout("report", "-g", "supermesh64.graph", "--set", "workload.size=1MiB")
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "Distance from the bound", "Links", "The algorithm's trees", "Link utilization over time",
        "Power over time", "Critical path", "In full"]
    assert page.count("partial sum from") == 4 * 63


def test_trees_of_first_stage_are_labeled():
    assert "of the first stage" in run_for_stdout("report", *make_graph_arguments(
        "collective.graph", "topology.type=torus", "collective.type=ring-2d"))


def test_large_fabric_is_not_drawn():
    page = run_for_stdout("report", *make_graph_arguments(
        "collective.graph", "topology={type: fully-connected, ranks: 150}", "collective.type=tree"))
    assert "more than 20000 links" in page and "<svg" not in page


def test_trace_rejects_slice_limit_below_track_count(tmp_path):
    assert "trace.slices" in run_for_error(2, "-g", "supermesh64.graph", "--trace",
                                           tmp_path / "t.json", "--set", "trace.slices=100")


@pytest.mark.parametrize("limit", [2000, 200000])
def test_trace_respects_slice_limit_and_conserves_bytes(tmp_path, limit):
    result = run_for_json("-g", "supermesh64.graph", "--set", "workload.size=1MiB",
                          "--trace", tmp_path / "t.json", "--set", f"trace.slices={limit}")
    trace = json.loads((tmp_path / "t.json").read_text(), parse_float=Decimal)["traceEvents"]
    slices = [event for event in trace if event["ph"] == "X"]
    [links_pid] = [event["pid"] for event in trace
                   if event["ph"] == "M" and event["args"]["name"] == "links"]
    assert len(slices) <= limit
    assert sum(event["args"]["bytes"] for event in slices if event["pid"] == links_pid) == (
        result["results"]["network"]["link_bytes"])
    end_times = defaultdict(Decimal)
    for event in slices:
        assert event["ts"] >= end_times[event["tid"]]
        end_times[event["tid"]] = event["ts"] + event["dur"]
    assert max(end_times.values()) * 10**6 == round(result["time_ps"], -3)


@pytest.mark.parametrize("limit", [200, 200000])
def test_slices_do_not_overlap_after_rounding_to_nanoseconds(tmp_path, limit):
    tasks = [{"op": "compute", "time": f"{time}ps"} for time in [1600, 1600, 1500, 300] * 20]
    run_for_stdout(*make_graph_arguments("tasks.graph", f"workload.tasks={json.dumps(tasks)}",
                                         f"trace.slices={limit}"), "--trace", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    end_ns = defaultdict(int)
    for event in (event for event in events if event["ph"] == "X"):
        assert round(event["ts"] * 1000) >= end_ns[event["tid"]]
        end_ns[event["tid"]] = round(event["ts"] * 1000) + round(event["dur"] * 1000)
    assert set(end_ns.values()) == {100}


@pytest.mark.parametrize("settings, cause", [
    ("detail: false", "reports nothing"),
    ("detail: false, interval: 1ms, max_links: 3", "max_links: has no effect")])
def test_ineffective_profile_setting_is_rejected(settings, cause):
    assert cause in run_for_error(2, *make_graph_arguments(
        "tasks.graph", f"profile={{type: observer/profile, {settings}}}"))


def test_report_works_without_network():
    assert "In full" in run_for_stdout("report", "-g", "phold.graph", "--until", "1us")


@pytest.mark.parametrize("name, overrides", [
    ("topologies", "--vary workload.size=64KiB"),
    ("wafer", "--seeds 2 --vary collective.type=tacos --vary faults.random_dead_links=0,3"),
    ("load", "--vary workload.pattern=transpose --set topology.rows=3 --set topology.cols=3 "
             "--set workload.verdict_limit=0cycles")])
def test_example_study_runs_and_plots(tmp_path, name, overrides):
    run_for_stdout("sweep", f"{name}.study", *overrides.split(), "-o", tmp_path)
    assert {row["status"] for row in read_csv_rows(tmp_path / "results.csv")} == {"ok"}
    assert (tmp_path / "report.html").read_text().count("<img") == 2


def test_paper_study_skips_points_without_inputs(tmp_path):
    graph = run_for_json("sweep", "paper.study", "--print-graph")
    assert graph["components"]["topology"]["rows"] == "4"
    process = run_desim("sweep", EXAMPLES / "paper.study", "--only", "fig16", "-o", tmp_path)
    assert process.returncode == 0 and "TE-CCL" in process.stderr
    rows = read_csv_rows(tmp_path / "results.csv")
    assert {(row["algorithm"], row["status"]) for row in rows} == {
        ("MultiTree", "ok"), ("TACOS", "ok"), ("TE-CCL", "skipped")}
    for point in read_csv_rows(tmp_path / "figures/fig16.data.csv"):
        if (point["panel"], point["series"]) == ("MultiTree", "SM_Bi"):
            assert abs(float(point["error_fraction"])) < 0.002
