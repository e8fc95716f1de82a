"""memory/hbm and memory/plain under workload/memory-traffic."""

import pytest

from harness import get_rejection, run_graph


def get_memory_stats(*settings):
    return run_graph("hbm.graph", *settings)["results"]["memory"]


@pytest.mark.parametrize("settings, cycles", [
    (["workload.stride=0B"], 1 + 16),  # row-buffer hit: dispatch, CL + burst
    (["workload.stride=256KiB"], 1 + 14 + 14 + 16),  # row-buffer conflict: tRP and tRCD too
    (["workload.stride=0B", "memory.page=closed"], 1 + 14 + 16),  # closed page: tRCD too
])
def test_unloaded_read_latency_matches_the_timing_parameters(settings, cycles):
    """The first of the 100 reads finds its bank precharged, and takes 31 cycles."""
    stats = get_memory_stats("workload.pattern=strided", "workload.period=200ns", "memory.trefi=0",
                             *settings)
    assert stats["read_latency_ps"] == pytest.approx((31 + 99 * cycles) * 1000 / 100)


@pytest.mark.parametrize("preset, vault_count, interleave, peak_Bps", [
    ("hbm2", 8, "2KiB", 256e9), ("hbm3", 32, "1KiB", 819.2e9), ("hmc", 32, "64B", 320e9)])
def test_only_refresh_keeps_a_stream_below_peak(preset, vault_count, interleave, peak_Bps):
    settings = [f"memory.preset={preset}", f"memory.count={vault_count}", "workload.width=32",
                f"workload.interleave={interleave}", "until=10us"]
    no_refresh_Bps = get_memory_stats(*settings, "memory.trefi=0")["bandwidth_Bps"]
    assert 0.97 * peak_Bps < no_refresh_Bps <= peak_Bps
    assert 0.85 < get_memory_stats(*settings)["bandwidth_Bps"] / no_refresh_Bps < 0.97


def test_tfaw_limits_the_bandwidth_of_random_traffic():
    stats = get_memory_stats("workload.pattern=random", "memory.trefi=0", "memory.tfaw=100")
    assert stats["bandwidth_Bps"] == pytest.approx(8 * 4 * 64 / 100e-9, rel=0.02)


def test_idle_time_has_refreshes_but_no_events():
    result = run_graph("hbm.graph", "workload.period=100s", "until=1000s")
    stats = result["results"]["memory"]
    assert result["events"] < 50
    assert stats["refreshes"] == 8 * (10**12 // 3900)
    assert stats["energy_J"] == pytest.approx(8 * 1000 * (48e-3 + 60840e-12 / 3900e-9), rel=1e-6)


@pytest.mark.parametrize("text, fraction", [("1/3", 1 / 3), ("25%", 0.25), ("0.1", 0.1), ("1", 1)])
def test_write_count_matches_the_write_fraction(text, fraction):
    stats = get_memory_stats(f"workload.writes={text}", "workload.period=100ns", "until=60us")
    assert stats["writes"] == round(600 * fraction)


def test_plain_memory_has_its_bandwidth_and_latency():
    memory = "memory={type: plain, count: 2, bandwidth: 16GB/s, latency: 50ns}"
    assert get_memory_stats(memory)["bandwidth_Bps"] == pytest.approx(32e9, rel=0.02)
    assert get_memory_stats(memory, "workload.period=1us")["read_latency_ps"] == 54_000


@pytest.mark.parametrize("setting, message", [
    ("memory.banks=12", "banks: must be a power of two"),
    ("memory.trefi=300", "no time for an access"),
    ("memory.bank_groups=32", "exceeds banks"),
    ("workload.writes=4/3", "writes"),
    ("workload.pattern=strided", "needs a stride"),
    ("workload.span=1B", "smaller than one access"),
])
def test_invalid_settings_are_rejected(setting, message):
    assert message in get_rejection("hbm.graph", setting)


def test_full_vault_is_not_polled():
    result = run_graph("hbm.graph", "memory.count=1", "workload.pattern=random")
    assert result["events"] <= 2 * result["results"]["workload"]["requests"] + 20


@pytest.mark.parametrize("settings", [
    ["workload.stride=4KiB", "workload.pattern=random"],
    ["workload.interleave=64B", "memory.count=1"],
    ["memory.trfc=100", "memory.trefi=0"], ["memory.trrd_s=2", "memory.preset=hmc"],
    ["memory.bank_interleave=64B", "memory.banks=1", "memory.bank_groups=1"]])
def test_settings_without_effect_are_rejected(settings):
    assert f"{settings[0].split('=')[0]}: has no effect" in get_rejection("hbm.graph", *settings)


def test_trrd_l_alone_sets_the_activate_rate_of_one_bank_group():
    settings = ["memory.preset=hmc", "workload.pattern=random", "memory.tfaw=0", "memory.burst=1"]
    slow, fast = (get_memory_stats(*settings, f"memory.trrd_l={cycles}") for cycles in (6, 4))
    assert fast["reads"] > 1.1 * slow["reads"]
