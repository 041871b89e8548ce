"""The histogram pipeline against a direct implementation, and its fallback branches."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from methylens.annotation.array_design import load_array_design
from methylens.io.idat.parser import IdatFile
from methylens.preprocess.intensities.sesame import call_sesame
from methylens.preprocess.intensities.signals import gather_signals
from methylens.simulation.intensities import assign_addresses, simulate_intensities
from methylens.stats.histogram import Histogram


def estimate_huber_reference(values):
    location, sd = np.median(values), 1.4826 * stats.median_abs_deviation(values)
    while sd > 0:
        updated = values.clip(location - 1.5 * sd, location + 1.5 * sd).mean()
        if abs(updated - location) < 1e-6 * sd:
            break
        location = updated
    return location, sd


@given(st.lists(st.integers(0, 40), min_size=1, max_size=60), st.floats(0, 1))
def test_histogram_statistics_equal_those_of_the_sample(sample, probability):
    values = np.array(sample, float)
    histogram = Histogram(np.arange(41.0)[::-1], np.bincount(sample, minlength=41)[::-1])
    assert histogram.get_quantile(probability) == pytest.approx(np.quantile(values, probability))
    actual = histogram.estimate_huber_location(), histogram.robust_sd
    assert actual == pytest.approx(estimate_huber_reference(values))
    assert histogram.compute_upper_tail(values) == pytest.approx((values > values[:, None]).mean(1))


def simulate_pair(probe_count, seed):
    rng = np.random.default_rng(seed)
    names = [f"cg9{number:07d}" for number in range(probe_count)]
    manifest = assign_addresses(pd.DataFrame({"IlmnID": names}), rng)
    addresses, channels = simulate_intensities(manifest, rng.random(probe_count), rng)
    return manifest, addresses, channels


def run_sesame(manifest, addresses, channels, bead_counts=None):
    bead_counts = np.ones(len(addresses), np.uint8) if bead_counts is None else bead_counts
    green, red = (
        IdatFile(addresses.astype(np.int32), means.astype(np.uint16), bead_counts, "", "")
        for means in channels
    )
    layout = load_array_design(manifest).layout
    return call_sesame(gather_signals(green, red, layout), layout)


@given(st.integers(0, 10**6))
def test_absent_addresses_and_zero_beads_mask_exactly_their_probes(seed):
    manifest, addresses, channels = simulate_pair(600, seed)
    rng = np.random.default_rng(seed)
    is_present, bead_counts = rng.random(len(addresses)) > 0.05, rng.random(len(addresses)) > 0.05
    calls = run_sesame(
        manifest, addresses[is_present], channels[:, is_present], bead_counts[is_present].view("u1")
    )

    def uses_any(selected):
        return manifest[["AddressA_ID", "AddressB_ID"]].isin(selected.tolist()).any(axis=1)

    np.testing.assert_array_equal(np.isnan(calls.betas), uses_any(addresses[~is_present]))
    expected = uses_any(addresses[~is_present | ~bead_counts]) | (calls.detection_p > 0.05)
    np.testing.assert_array_equal(calls.is_masked, expected)


def test_a_small_background_falls_back_to_a_uniform_one():
    manifest, addresses, channels = simulate_pair(100, 0)
    manifest = manifest[(manifest["Color_Channel"] != "Grn")]
    calls = run_sesame(manifest, addresses, channels / 20)
    is_type_two = (manifest["Color_Channel"] == "").to_numpy()
    green, red = (channels // 20)[:, addresses.searchsorted(manifest["AddressA_ID"][is_type_two])]
    # With no green type I probes there is no dye correction, and no background subtraction.
    np.testing.assert_allclose(calls.betas[is_type_two], green / (green + red), atol=1e-6)
    expected_p = 1 - np.maximum(green, red).clip(max=1000) / 1000
    np.testing.assert_allclose(calls.detection_p[is_type_two], expected_p, atol=1e-12)


def test_a_distorted_array_has_its_green_type_one_probes_masked():
    manifest, addresses, channels = simulate_pair(2_000, 0)
    channels[1] = (channels[1] / 8).round()
    bright_addresses = manifest["AddressA_ID"][manifest["Color_Channel"] == "Red"][:20]
    channels[1, addresses.searchsorted(bright_addresses)] = 60_000
    channels[0] = np.where(channels[0] < 1_000, channels[0] / 8, channels[0])
    is_masked = run_sesame(manifest, addresses, channels).is_masked
    assert is_masked[manifest["Color_Channel"] == "Grn"].all()
    assert is_masked[manifest["Color_Channel"] == ""].mean() < 0.1
