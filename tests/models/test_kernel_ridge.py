import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from tests.regression import fit_rows, result_of

from emberfit.models.families.kernel_ridge import _Candidate, _regions
from emberfit.models.kernel_ridge import Divide


def direct(points, centred, weight, penalty, at):
    def kernel(rows):
        return np.exp(-(cdist(rows, points) ** 1.5))

    peer = KernelRidge(penalty, kernel="precomputed").fit(kernel(points), centred, weight)
    return peer.predict(kernel(at))


@given(st.integers(0, 1000), st.integers(2, 60), st.integers(1, 4))
def test_a_region_matches_a_direct_solve(seed, count, width):
    random = np.random.default_rng(seed)
    points, new = random.normal(size=(2, count, width))
    label, weight = random.normal(3, size=count), random.uniform(0.2, 5, count)
    level = np.average(label, weights=weight)
    expected = level + direct(points, label - level, weight, 0.1, new)
    found = _regions(points, label, 0.1 / weight, count).predict(new)
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_left_out_predictions_match_refitting_without_each_row():
    random = np.random.default_rng(0)
    points, label, weight = random.normal(size=(20, 2)), random.normal(size=20), np.arange(1, 21)
    label -= np.average(label, weights=weight)
    expected = [
        direct(points[~out], label[~out], weight[~out], 0.5, points[out])[0]
        for out in np.eye(20, dtype=bool)
    ]
    found = _Candidate(points, label, weight, np.eye(2), 0.5).left_out
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_regions_are_nearly_as_good_as_one_solve():
    points, new = np.random.default_rng(0).uniform(-2, 2, (2, 800, 2))
    label, ridge = np.sin(points.sum(axis=1)), np.full(800, 0.01)
    whole, divided = (_regions(points, label, ridge, most) for most in (800, 250))
    assert isinstance(divided.below, Divide)
    assert np.abs(divided.predict(new) - whole.predict(new)).mean() < 0.01


def test_it_beats_trees_on_a_smooth_function_among_idle_columns(workspace):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(400, 8)), columns=list("abcdefgh"))
    rows["y"] = np.sin(rows.a + rows.b - rows.c) + random.normal(0, 0.05, 400)
    families = {"kernel_ridge": {}, "lightgbm": {"learning_rate": 0.15, "rounds": 200}}
    errors = result_of(fit_rows(workspace, rows, families, "select"), "select")["family_rmse"]
    assert errors["kernel_ridge"] < errors["lightgbm"] / 2
