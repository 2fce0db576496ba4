import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls
from tests.regression import linear_rows, result_of, run_rows, truth_of

from emberfit.features.target import Bounds
from emberfit.models.blend import choose_weights
from emberfit.models.intervals import Intervals


def weights_for(residuals, least_share=0.002):
    def loss_of(weights):
        return np.mean((residuals @ weights) ** 2)

    best_alone = np.mean(residuals**2, axis=0).min()
    return choose_weights(loss_of, residuals.shape[1], least_share * best_alone)


def test_independent_errors_are_weighted_by_their_precision():
    residuals = np.random.default_rng(0).normal(size=(50_000, 3)) * [1, 2, 30]
    np.testing.assert_allclose(weights_for(residuals), [0.8, 0.2, 0], atol=0.02)


def test_a_blend_that_gains_nothing_is_not_made():
    error, other = np.random.default_rng(0).normal(size=(2, 5000))
    assert sorted(weights_for(np.column_stack([error, error + 0.01 * other]))) == [0, 1]


@pytest.mark.parametrize("blend", [True, False])
def test_the_spec_decides_whether_families_are_blended(workspace, blend):
    rows = linear_rows().assign(y=lambda rows: rows.y + 3 * (rows.c > 1))
    train = {"families": ["ridge", "tree"], "blend": blend}
    run = run_rows(workspace, rows, "select", train=train, split={"folds": 2})
    assert len(result_of(run, "select")["weights"]) == (2 if blend else 1)


@given(st.integers(0, 1000), st.integers(1, 10))
def test_the_weights_are_nearly_optimal_among_copies_and_wild_families(seed, families):
    random = np.random.default_rng(seed)
    sizes = random.choice([0, 1e-6, 0.1, 0.5, 1, 1e6], families)
    own = random.normal(size=(200, 4)) @ random.normal(size=(4, families))
    residuals = (random.normal(size=(200, 1)) + own * sizes) / 200**0.5
    ours = weights_for(residuals, least_share=0)
    assert ours.min() >= 0
    assert ours.sum() == pytest.approx(1)
    error = np.linalg.norm(residuals @ ours)
    assert error <= (1 + 1e-9) * np.linalg.norm(residuals, axis=0).min()
    if (tame := residuals[:, sizes <= 1]).size:  # no whole share is small enough for a wild one
        peer, _ = nnls(np.vstack([tame, np.ones(tame.shape[1])]), np.eye(201)[-1])
        assert error < 1.02 * np.linalg.norm(tame @ peer / peer.sum())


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
    intervals = Intervals.calibrate(prediction[known], truth_of(label[known]), group, level)
    lower, upper = intervals.around(prediction)
    covered = ((lower <= label) & (label <= upper))[20_000:]
    small = prediction[20_000:] < 30
    assert covered.mean() == pytest.approx(level, abs=0.015)
    assert covered[small].mean() == pytest.approx(level, abs=0.05)
    assert (upper - lower)[20_000:][small].mean() < (upper - lower)[20_000:][~small].mean() / 3


def test_a_perfect_model_and_a_handful_of_rows_get_finite_intervals():
    values = np.arange(3.0)
    intervals = Intervals.calibrate(values, truth_of(values), np.zeros(3), 0.9)
    np.testing.assert_allclose(intervals.around(values), [values, values], atol=1e-12)


def test_intervals_stop_at_the_targets_bounds():
    prediction, label = np.random.default_rng(0).uniform(0, 2, (2, 500))
    free = Intervals.calibrate(prediction, truth_of(label), np.arange(500) % 5, 0.9)
    bounded = free.model_copy(update={"bounds": Bounds(low=0.5, high=1.5)})
    expected = np.clip(free.around(prediction), 0.5, 1.5)
    np.testing.assert_array_equal(bounded.around(prediction), expected)


def test_intervals_cover_their_share_of_the_weight():
    random = np.random.default_rng(0)
    weight = random.choice([1, 20], 10_000)
    label, prediction = random.normal(0, weight), np.zeros(10_000)
    intervals = Intervals.calibrate(prediction, truth_of(label, weight), np.arange(10_000) % 5, 0.9)
    lower, upper = intervals.around(prediction)
    covered = (lower <= label) & (label <= upper)
    assert np.average(covered, weights=weight) == pytest.approx(0.9, abs=0.01)
