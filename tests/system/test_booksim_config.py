"""`desim booksim`: keys, traffic parameters and anynet files are read as BookSim2 reads them."""

import pytest

from harness import run_desim, run_for_error, run_for_json

BOOKSIM = "booksim", "torus4.cfg"
SHORT_RUN = "sample_period=200", "max_samples=6"
RING_ANYNET = "".join(f"router {i} node {i} router {(i + 1) % 8}\n" for i in range(8))


def translate_workload(*settings):
    return run_for_json(*BOOKSIM, *settings, "--print-graph")["components"]["workload"]


def run_booksim(*settings):
    return run_for_json(*BOOKSIM, *settings)["results"]["workload"]


def write_anynet(directory, text):
    """Returns the settings that select the file."""
    path = directory / "a.anynet"
    path.write_text(text)
    return "topology=anynet", "routing_function=min", f'network_file="{path}"'


@pytest.mark.parametrize("traffic, key, expected", [
    ("hotspot(3)", "hotspots", [3]), ("hotspot({3,9})", "hotspots", [3]),
    ("hotspot(3,9)", "hotspots", [3]), ("hotspot({3,9},{1,2})", "hotspots", [3]),
    ("hotspot({{3,9}})", "hotspots", [3, 9]), ("{hotspot({{3,9}})}", "hotspots", [3, 9]),
    ("hotspot({{3,9},{1,2}})", "hotspots", [3, 9, 9]),
    ("hotspot({{3,9,4},{1,2}})", "hotspots", [3, 9, 9, 4, 4]),
    ("hotspot({{3,9},2})", "hotspots", [3, 3, 9, 9]),
    ("background({0,1})", "hotspots", list(range(1, 16))),
    ("background({{0,1}})", "hotspots", list(range(2, 16))),
    ("tornado", "digits", [4, 4]), ("tornado({16,1})", "digits", [16]),
    ("neighbor({2,2,2})", "digits", [4, 4])])
def test_traffic_parameters_are_one_brace_list(traffic, key, expected):
    assert list(map(int, translate_workload(f"traffic={traffic}")[key])) == expected


def test_traffic_parameters_default_to_their_keys():
    expected = translate_workload("traffic=randperm({7})")
    assert translate_workload("traffic=randperm", "perm_seed=7") == expected
    assert translate_workload("traffic=tornado(2)", "xr=2") == translate_workload("traffic=tornado")
    assert len(translate_workload("traffic=hotspot")["hotspots"]) == 1


def test_hotspot_throughput_is_bounded_by_the_ejection_port():
    single = run_booksim("traffic=hotspot({3,9})", "sim_type=throughput", "injection_rate=1.0",
                         "sample_period=200")
    assert single["accepted_flit_rate"] == pytest.approx(1 / 16, rel=0.01)
    weighted = run_booksim("traffic=hotspot({{0,5},{1,3}})", "sim_type=throughput",
                           "sample_period=2000", "max_samples=6")
    assert weighted["accepted_flit_rate"] == pytest.approx(1 / 0.75 / 16, rel=0.1)


def test_verdict_distinguishes_stable_from_saturated():
    assert run_booksim(*SHORT_RUN)["verdict"] == "stable"
    overloaded = run_booksim(*SHORT_RUN, "injection_rate=1")
    assert overloaded["verdict"] == "saturated" and overloaded["packet_latency_cycles"] > 100
    assert overloaded == run_booksim(*SHORT_RUN, "injection_rate=1.0")


def test_valiant_routing_terminates_on_an_overloaded_mesh():
    workload = run_booksim(*SHORT_RUN, "topology=mesh", "k=8", "routing_function=valiant",
                           "sim_type=throughput", "injection_rate=5")
    assert workload["verdict"] == "saturated" and 0.05 < workload["accepted_flit_rate"] < 0.25


def test_zero_injection_rate_reports_no_latency():
    workload = run_booksim("injection_rate=0")
    assert workload["packets"] == 0 and "packet_latency_cycles" not in workload
    process = run_desim(*BOOKSIM, "injection_rate=0.0")
    assert process.returncode == 0 and "no rank sends anything" in process.stderr
    assert "nan" not in process.stdout.lower()


@pytest.mark.parametrize("sim_type", ["latency", "throughput"])
def test_deadlock_report_names_the_cycle(tmp_path, sim_type):
    message = run_for_error(1, *BOOKSIM, *write_anynet(tmp_path, RING_ANYNET), "num_vcs=1",
                            "vc_buf_size=2", "injection_rate=1", f"sim_type={sim_type}")
    assert "deadlock" in message and message.count(" vc 0") == 8


def test_large_networks_have_the_expected_hop_count(tmp_path):
    settings = "injection_rate=0.01", "max_samples=4"
    mesh = run_booksim("topology=mesh", "k=64", "sample_period=20", *settings)
    assert mesh["routers_crossed"] == pytest.approx(2 * (64 - 1 / 64) / 3 + 1, rel=0.15)
    lines = (f"router {i} node {i}" + (f" router {i - 1}" if i % 23 else "")
             + (f" router {i - 23}" if i >= 23 else "") for i in range(23 * 23))
    grid = run_booksim(*write_anynet(tmp_path, "\n".join(lines)), "sample_period=200", *settings)
    assert grid["routers_crossed"] == pytest.approx(2 * (23 - 1 / 23) / 3 + 1, rel=0.15)


def test_anynet_file_may_have_upper_case_and_tabs(tmp_path):
    expected = run_booksim(*SHORT_RUN, *write_anynet(tmp_path, RING_ANYNET))
    assert expected["routers_crossed"] == pytest.approx(3, rel=0.1)
    variant = RING_ANYNET.title().replace(" ", "\t")
    assert run_booksim(*SHORT_RUN, *write_anynet(tmp_path, variant)) == expected


@pytest.mark.parametrize("text, cause", [
    ("router 0 node 0\nrouter 1 node 1\n", "disconnected"),
    ("router 0 node 0 router 2\nrouter 2 node 1\n", "router 1 has no link"),
    ("router 0 node 0 node 1 5\n", "a.anynet:1: a latency after node 1")])
def test_invalid_anynet_file_is_rejected(tmp_path, text, cause):
    assert cause in run_for_error(2, *BOOKSIM, *write_anynet(tmp_path, text))


def test_missing_configuration_is_named():
    assert "absent.cfg" in run_for_error(2, "booksim", "absent.cfg")


@pytest.mark.parametrize("settings, cause", [
    ("input_speedup=2", "input_speedup"), ("injection_rat=0.1", "injection_rat"),
    ("packet_size={1,5}", "packet_size"),
    ("traffic=hotspot({{3,x}})", "not 'x'"), ("traffic=hotspot({{3,9},{0}})", "1 or more"),
    ("traffic=hotspot(16)", "16 is not one of"), ("traffic=background", "excluded nodes"),
    ("traffic=tornado xr=2", "multiply to 64"), ("traffic=taper64", "desim models"),
    ("sim_power=1", "sim_power has no effect"), ("stats_out=a.m", "stats_out has no effect"),
    ("vc_allocator=islip(0)", "1 to 64 iterations"), ("sw_allocator=islip(2", "desim models"),
    ("watch_out=- watch_flits=3", "watch_flits has no effect")])
def test_invalid_override_is_rejected(settings, cause):
    assert cause in run_for_error(2, *BOOKSIM, *settings.split())


@pytest.mark.parametrize("setting, cause", [
    ("topology=meshh", "mesh, torus"), ("sim_type=latncy", "latency, throughput"),
    ("vc_alloc_delay=2", "not modelled"), ("sw_alloc_delay=2", "not modelled"),
    ("st_final_delay=0", "at least one cycle"), ("vc_buf_size=0", "from 1 to"),
    ("num_vcs=0", "from 1 to 64"), ("num_vcs=1", "a torus needs 2")])
def test_invalid_value_is_rejected_with_line_and_cause(tmp_path, setting, cause):
    (tmp_path / "a.cfg").write_text(f"routing_function = dim_order;\n{setting};\n")
    message = run_for_error(2, "booksim", tmp_path / "a.cfg")
    assert f"a.cfg:2: {setting.replace('=', ' = ')}" in message and cause in message


@pytest.mark.parametrize("setting", ["xr=2", "arb_type=matrix", "watch_out=-", "perm_seed=3"])
def test_key_without_effect_in_booksim_is_ignored(setting):
    expected = run_for_json(*BOOKSIM, "--print-graph")
    assert run_for_json(*BOOKSIM, "--print-graph", setting) == expected


@pytest.mark.parametrize("setting, warning", [
    ("alloc_iters=3", "alloc_iters changes nothing"),
    ("output_delay=3", "output_delay changes nothing"),
    ("traffic=hotspot({3,9},{1,2})", "does not read")])
def test_ignored_value_gets_a_warning(setting, warning):
    process = run_desim(*BOOKSIM, *SHORT_RUN, setting)
    assert process.returncode == 0 and warning in process.stderr
