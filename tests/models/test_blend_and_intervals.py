import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls

from emberfit.models.blend import Bounds, _convex_fit, choose_weights
from emberfit.models.intervals import Intervals


def test_independent_errors_are_weighted_by_their_precision():
    residuals = np.random.default_rng(0).normal(size=(50_000, 3)) * [1, 2, 30]
    np.testing.assert_allclose(choose_weights(residuals, blend=True), [0.8, 0.2, 0], atol=0.01)
    assert choose_weights(residuals, blend=False).tolist() == [1, 0, 0]


def test_a_blend_that_gains_nothing_is_not_made():
    error, other = np.random.default_rng(0).normal(size=(2, 5000))
    weights = choose_weights(np.column_stack([error, error + 0.01 * other]), blend=True)
    assert sorted(weights) == [0, 1]


@given(st.integers(0, 1000), st.integers(1, 10))
def test_the_weights_are_optimal_among_copies_and_wild_families(seed, families):
    random = np.random.default_rng(seed)
    sizes = random.choice([0, 1e-6, 0.1, 0.5, 1, 1e6], families)
    own = random.normal(size=(200, 4)) @ random.normal(size=(4, families))
    residuals = (random.normal(size=(200, 1)) + own * sizes) / 200**0.5
    peer, _ = nnls(np.vstack([residuals, np.ones(families)]), np.eye(201)[-1])
    ours = _convex_fit(residuals.T @ residuals)
    assert ours.min() >= 0
    assert ours.sum() == pytest.approx(1)
    assert np.linalg.norm(residuals @ ours) < 1.001 * np.linalg.norm(residuals @ peer / peer.sum())


def test_fitting_and_blending_ridge_takes_numpy_alone(tmp_path):
    script = """
import sys
from emberfit.workspace import Workspace
from tests.regression import linear_rows, run_rows
train = {"families": ["mean", "linear", "ridge"]}
run_rows(Workspace.locate(sys.argv[1]), linear_rows(), "refit", train=train)
assert not {"scipy", "sklearn"} & set(sys.modules)
"""
    subprocess.run(
        [sys.executable, "-c", script, tmp_path], check=True, cwd=Path(__file__).parents[2]
    )


@settings(max_examples=8)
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
