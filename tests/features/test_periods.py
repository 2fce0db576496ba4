import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.duration.survfunc import SurvfuncRight

from emberfit.features.censoring import Censoring, Outcomes
from emberfit.features.periods import Periods

TIMES = st.floats(1e-3, 1e6)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(TIMES, st.lists(TIMES, max_size=4, unique=True), st.integers(0, 99))
def test_risks_life_and_interval_tell_one_story(cap, horizons, seed):
    periods = Periods.up_to(cap, sorted(horizons))
    hazards = np.random.default_rng(seed).beta(0.1, 0.5, (20, len(periods))).round(2)
    survival = np.cumprod(np.insert(1 - hazards, 0, 1, axis=1), axis=1)
    life, lower, upper, *risks = periods.estimates(survival, 0.9)

    assert len(periods) <= 18
    assert (np.diff([0 * life, lower, life, upper, 0 * life + cap], axis=0) >= 0).all()
    assert (np.diff([0 * life, *risks, 0 * life + 1], axis=0) >= 0).all()
    for horizon, risk in zip(periods.horizons, risks, strict=True):
        assert (lower[risk > 0.051] <= horizon * (1 + 1e-9)).all()
        assert (upper[risk < 0.949] >= min(horizon, cap) * (1 - 1e-9)).all()


def test_an_exponential_curve_gives_its_own_figures():
    periods = Periods.up_to(60, [14])
    life, lower, upper, risk = periods.estimates(np.exp(-periods.edges[None] / 15), 0.9)[:, 0]
    assert risk == pytest.approx(1 - np.exp(-14 / 15))
    expected = 15 * (1 - np.exp(-4)), -15 * np.log(0.95), -15 * np.log(0.05)
    assert_allclose([life, lower, upper], expected)


def test_censoring_matches_statsmodels_and_its_weights_undo_it():
    life, lost = np.random.default_rng(0).exponential([10, 15], (20_000, 2)).T
    outcomes = Outcomes(np.minimum(life, lost), life < lost)
    found, peer = Censoring.of(outcomes), SurvfuncRight(outcomes.observed, ~outcomes.failed)

    before = np.append(1, peer.surv_prob)[np.searchsorted(peer.surv_times, found.times)]
    assert_allclose(found.shares, before)
    share = np.average(outcomes.fail_within(8), weights=found.weights(outcomes, 8))
    assert share == pytest.approx(np.mean(life <= 8), abs=0.005)
