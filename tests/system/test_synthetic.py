"""Synthetic traffic: patterns, latency and the saturation verdict, against closed forms."""

from collections import Counter

import pytest

from harness import (get_rejection, make_graph_arguments, make_grid_settings, read_csv_rows,
                     run_desim, run_graph)

NETWORKS = ["flit", "packet", "flow"]
SMALL_MESH = make_grid_settings("mesh", 4)


def run_traffic(*settings):
    return run_graph("synthetic.graph", *settings)["results"]["workload"]


def run_rate_sweep(output_directory, settings, rates, *options):
    """Returns the path of the table of results."""
    process = run_desim("sweep", *make_graph_arguments("synthetic.graph", *settings), "--vary",
                        f"workload.rate={rates}", *options, "-o", output_directory)
    assert process.returncode == 0, process.stderr
    return output_directory / "results.csv"


def measure_traffic_matrix(rank_count, *settings):
    """Returns the packets by (src, dst): in a complete graph, these are the links' counters."""
    result = run_graph(
        "synthetic.graph", f"topology={{type: fully-connected, ranks: {rank_count}}}",
        "network={type: packet, flit: 1B}", "workload.packet_flits=1",
        "profile={type: observer/profile}", *settings)
    return Counter({(link["src"], link["dst"]): link["bytes"]
                    for link in result["results"]["profile"]["links"] if link["bytes"]})


def test_bit_reverse_sends_to_the_reversed_rank():
    pairs = {(rank, int(f"{rank:05b}"[::-1], 2)) for rank in range(32)}
    matrix = measure_traffic_matrix(32, "workload.pattern=bit-reverse",
                                    "workload.measure=100cycles")
    assert set(matrix) == {(src, dst) for src, dst in pairs if src != dst}


def test_permutation_is_a_bijection_that_depends_on_its_seed():
    def find_pairs(*settings):
        return set(measure_traffic_matrix(13, "workload.pattern=permutation",
                                          "workload.measure=100cycles", *settings))

    first, second = find_pairs("seed=1"), find_pairs("seed=2")
    assert first != second
    for pairs in (first, second):
        assert [sorted(ranks) for ranks in zip(*pairs)] == [list(range(13))] * 2
    fixed_seed = "workload.permutation_seed=7"
    assert find_pairs("seed=1", fixed_seed) == find_pairs("seed=2", fixed_seed)


def test_hotspots_receive_traffic_by_weight():
    matrix = measure_traffic_matrix(8, "workload.pattern=hotspot", "workload.hotspots=[2, 5, 5]",
                                    "workload.hotspot_share=30%", "workload.rate=1")
    hotspot_fractions = Counter({2: 0.1, 5: 0.2})
    for src in range(8):
        total = sum(matrix[src, dst] for dst in range(8))
        for dst in set(range(8)) - {src}:
            expected = hotspot_fractions[dst] + (0.7 + hotspot_fractions[src]) / 7
            tolerance = 4 * (expected / total)**0.5
            assert matrix[src, dst] / total == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("network", ["flit", "packet"])
def test_latency_at_low_load_matches_the_closed_form(network):
    workload = run_traffic(f"network.type={network}", "workload.rate=0.02")
    assert workload["verdict"] == "stable"
    assert workload["accepted_flit_rate"] == pytest.approx(0.02, rel=0.06)
    assert workload["hops"] == pytest.approx(16 / 3, rel=0.03)
    expected = 5 * (workload["hops"] + 1) + 5
    assert workload["packet_latency_cycles"] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("network", NETWORKS)
def test_default_warmup_covers_long_links(network):
    workload = run_traffic(f"network.type={network}", "router={type: vc}", "link.latency=1500ns",
                           "workload.rate=0.01")
    assert workload["verdict"] == "stable"
    assert workload["accepted_flit_rate"] == pytest.approx(0.01, rel=0.08)


@pytest.mark.parametrize("network", NETWORKS)
def test_network_latency_includes_loopback_packets(network):
    workload = run_traffic(f"network={{type: {network}, flit: 16B}}", "workload.self=true",
                           "topology={type: ring, ranks: 2}", "workload.rate=0.01")
    assert 0 <= workload["packet_latency_cycles"] - workload["network_latency_cycles"] < 0.5


def test_load_curve_is_correct_and_independent_of_job_count(tmp_path):
    serial, parallel = (
        run_rate_sweep(tmp_path / str(job_count),
                       ["workload.warmup=300cycles", "workload.measure=1500cycles"],
                       "0.02,0.1,0.3,0.55,0.8", "--jobs", job_count) for job_count in (1, 3))
    assert serial.read_text() == parallel.read_text()
    for row in read_csv_rows(serial):
        rate, accepted_rate, hops, latency, network_latency = (
            float(row[f"workload.{name}"]) for name in (
                "rate", "accepted_flit_rate", "hops", "packet_latency_cycles",
                "network_latency_cycles"))
        if rate < 0.5:
            packet_count = rate / 4 * 64 * 1500
            assert row["workload.verdict"] == "stable"
            assert accepted_rate == pytest.approx(rate, rel=3 / packet_count**0.5)
            assert hops == pytest.approx(16 / 3, abs=3 * 2.7 / packet_count**0.5)
        else:
            assert row["workload.verdict"] == "saturated"
            assert 0.3 < accepted_rate < 0.5 and latency > 2 * network_latency


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("rate, expected", [(0.22, "stable"), (0.29, "saturated")])
def test_one_slow_link_decides_the_verdict(network, rate, expected):
    """The link carries 1/4 flit per cycle. At 0.29 the excess is 0.4% of all traffic."""
    workload = run_traffic(
        "topology={type: ring, ranks: 32}", f"network.type={network}", f"workload.rate={rate}",
        "workload.pattern=neighbour", "workload.measure=2000cycles",
        "faults={type: faults, slow_links: 3-4, slowdown: 4}")
    assert workload["verdict"] == expected


@pytest.mark.parametrize("load, expected", [(0.97, "stable"), (1.03, "saturated")])
@pytest.mark.parametrize("settings, max_rate", [
    ("workload.pattern=transpose", 1 / 3),
    ("workload.pattern=bit-complement network.type=packet", 1 / 2),
    ("workload.pattern=hotspot workload.hotspots=5 workload.hotspot_share=1 workload.self=true",
     1 / 16)])
def test_verdict_changes_at_the_channel_load_bound(settings, max_rate, load, expected):
    assert run_traffic(*SMALL_MESH, "workload.measure=2000cycles", "workload.packet_flits=2",
                       *settings.split(), f"workload.rate={load * max_rate}")["verdict"] == expected


@pytest.mark.parametrize("seed", range(1, 5))
@pytest.mark.parametrize("rate, expected", [(0.25, "stable"), (0.9, "saturated")])
def test_verdict_is_correct_for_a_short_run_without_warmup(seed, rate, expected):
    assert run_traffic(*SMALL_MESH, "workload.pattern=transpose", f"workload.rate={rate}",
                       "workload.warmup=0cycles", "workload.measure=40cycles",
                       f"seed={seed}")["verdict"] == expected


def test_verdict_limit_is_reported_and_changes_no_measurement():
    limited, extended = (
        run_traffic(*SMALL_MESH, "workload.pattern=transpose", "workload.rate=0.36",
                    "workload.measure=1000cycles", f"workload.verdict_limit={cycles}cycles")
        for cycles in (0, 100000))
    assert limited["verdict_limit_reached"] and not extended["verdict_limit_reached"]
    assert extended["verdict"] == "saturated"
    for name in ("packets", "packet_latency_cycles", "accepted_flit_rate", "measured_cycles"):
        assert limited[name] == extended[name]


def test_sweep_finds_the_saturation_point_of_transpose(tmp_path):
    settings = *make_grid_settings("mesh", 3), "workload.pattern=transpose"
    table = run_rate_sweep(tmp_path, [*settings, "workload.packet_flits=2"], "0.41,0.57",
                           "--saturation", "workload.rate")
    assert float(read_csv_rows(table)[0]["saturation"]) == pytest.approx(1 / 2, rel=0.02)


@pytest.mark.parametrize("settings, expected", [
    ("digits=[8,8]", "workload.digits: has no effect"),
    ("hotspots=3", "workload.hotspots: has no effect"),
    ("hotspot_share=0.5", "workload.hotspot_share: has no effect"),
    ("permutation_seed=4", "workload.permutation_seed: has no effect"),
    ("pattern=hotspot hotspot_share=0 hotspots=3", "workload.hotspots: has no effect"),
    ("stop_rate=1% stop_latency=1% period=5000cycles", "workload.stop_latency: has no effect"),
    ("stop_rate=1%", "stop_rate: has no effect: stop_latency and stop_rate"),
    ("settle_latency=1%", "settle_latency: has no effect: settle_latency and"),
    ("pattern=tornado digits=[3,3]", "multiply to 9"), ("rate=5", "more than one packet")])
def test_invalid_or_ineffective_setting_is_rejected(settings, expected):
    overrides = (f"workload.{setting}" for setting in settings.split())
    assert expected in get_rejection("synthetic.graph", *overrides)
