import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import run_r
from scipy import stats

from methylens.stats.wallenius import exp_log_p, log_wallenius_tail


def compute_reference_distribution(size, total, drawn, odds):
    """The whole distribution, by following the urn from draw to draw."""
    probabilities = np.zeros(min(size, drawn) + 1)
    probabilities[0], counts = 1, np.arange(len(probabilities))
    for step in range(drawn):
        marked, others = odds * (size - counts), np.maximum(total - size - (step - counts), 0)
        weight = np.maximum(marked + others, 1e-300)
        probabilities = (
            probabilities * others / weight + np.r_[0, (probabilities * marked / weight)[:-1]]
        )
    return probabilities


def simulate_cases(count, lowest_odds, highest_odds):
    """Overlaps from below the mean to far in the tail, for terms and lists of every size."""
    rng = np.random.default_rng(0)
    size, drawn = (np.exp(rng.uniform(1.1, np.log(top), count)).astype(int) for top in (9e3, 6e3))
    odds = np.exp(rng.uniform(np.log(lowest_odds), np.log(highest_odds), count))
    mean = drawn * size * odds / (21_000 + size * (odds - 1))
    overlap = np.ceil(mean + rng.uniform(-2, 9, count) * np.sqrt(mean + 0.3)).astype(int)
    return np.clip(overlap, 1, np.minimum(size, drawn)), size, drawn, odds


@given(st.data(), st.integers(1, 60), st.floats(0.02, 50))
def test_every_tail_of_a_small_urn_equals_drawing_one_by_one(data, total, odds):
    size, drawn = (data.draw(st.integers(0, total)) for _ in range(2))
    tails = compute_reference_distribution(size, total, drawn, odds)[::-1].cumsum()[::-1]
    actual = log_wallenius_tail(np.arange(len(tails) + 1), size, total, drawn, odds)
    np.testing.assert_allclose(np.exp(actual), [*tails, 0], rtol=1e-6)


def test_tails_of_large_urns_equal_drawing_one_by_one():
    for overlap, size, drawn, odds in zip(*simulate_cases(40, 0.05, 20), strict=True):
        exact = compute_reference_distribution(size, 21_000, drawn, odds)[overlap:].sum()
        actual = np.exp(log_wallenius_tail(overlap, size, 21_000, drawn, odds))
        assert actual == pytest.approx(exact, rel=1e-6, abs=1e-300)


def test_the_plain_tail_equals_scipys():
    overlap, size, drawn, _ = simulate_cases(1500, 1, 1)
    actual = np.exp(log_wallenius_tail(overlap, size, 21_000, drawn, 1.0))
    np.testing.assert_allclose(actual, stats.hypergeom.sf(overlap - 1, 21_000, size, drawn), 1e-6)


def test_the_tail_equals_biasedurns(tmp_path):
    overlap, size, drawn, odds = simulate_cases(200, 0.2, 5)
    np.savetxt(tmp_path / "cases", np.column_stack([overlap, size, drawn, odds]))
    script = (
        "d <- read.table('cases'); tail <- function(x, m, n, w) "
        "sum(dWNCHypergeo(x:min(m, n, x + 400), m, 21000 - m, n, w, precision=1e-100)); "
        "cat(sprintf('%.15e', mapply(tail, d$V1, d$V2, d$V3, d$V4)))"
    )
    expected = np.array(run_r(script, package="BiasedUrn", cwd=tmp_path).split(), float)
    actual = np.exp(log_wallenius_tail(overlap, size, 21_000, drawn, odds))
    assert expected.min() < 1e-15
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_tails_beyond_the_smallest_float_keep_their_logarithm():
    ways = sum(math.comb(600, x) * math.comb(19_400, 700 - x) for x in range(500, 601))
    exact = Fraction(ways, math.comb(20_000, 700))
    log_p = log_wallenius_tail(500, 600, 20_000, 700, 1.0)
    assert log_p == pytest.approx(math.log(exact.numerator) - math.log(exact.denominator), abs=1e-6)
    assert log_p < -1000
    assert exp_log_p(log_p) > 0


@pytest.mark.parametrize("urn", [(5, 10, 3, 0), (5, 10, 3, np.nan), (11, 10, 3, 1), (5, 10, -1, 1)])
def test_an_impossible_urn_is_refused(urn):
    with pytest.raises(ValueError, match="must be"):
        log_wallenius_tail(1, *urn)
