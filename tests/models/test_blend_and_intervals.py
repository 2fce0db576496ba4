import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emberfit.models.blend import Bounds, choose_weights
from emberfit.models.intervals import Intervals


def test_independent_errors_are_weighted_by_their_precision():
    residuals = np.random.default_rng(0).normal(size=(50_000, 3)) * [1, 2, 30]
    np.testing.assert_allclose(choose_weights(residuals, blend=True), [0.8, 0.2, 0], atol=0.01)
    assert choose_weights(residuals, blend=False).tolist() == [1, 0, 0]


def test_a_blend_that_gains_nothing_is_not_made():
    error, other = np.random.default_rng(0).normal(size=(2, 5000))
    weights = choose_weights(np.column_stack([error, error + 0.01 * other]), blend=True)
    assert sorted(weights) == [0, 1]


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.8, 0.9, 0.95]))
def test_intervals_cover_their_share_where_errors_are_small_and_where_large(seed, level):
    random = np.random.default_rng(seed)
    prediction = random.uniform(1, 100, 40_000)
    label = prediction + prediction / 10 * (random.exponential(size=40_000) - 1)
    known, group = slice(20_000), np.arange(20_000) % 5
    intervals = Intervals.calibrate(prediction[known], label[known], group, level, Bounds())
    lower, upper = intervals.around(prediction)
    covered = ((lower <= label) & (label <= upper))[20_000:]
    small = prediction[20_000:] < 30
    assert covered.mean() == pytest.approx(level, abs=0.015)
    assert covered[small].mean() == pytest.approx(level, abs=0.05)
    assert (upper - lower)[20_000:][small].mean() < (upper - lower)[20_000:][~small].mean() / 3


def test_a_perfect_model_and_a_handful_of_rows_get_finite_intervals():
    values = np.arange(3.0)
    intervals = Intervals.calibrate(values, values, np.zeros(3), 0.9, Bounds(low=0, high=2))
    np.testing.assert_allclose(intervals.around(values), [values, values], atol=1e-12)
