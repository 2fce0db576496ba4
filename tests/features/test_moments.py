import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from emberfit.execution.local import LocalExecutor
from emberfit.features.moments import ColumnMoments, Moments, Pairs
from emberfit.features.ranking import midranks, spearman
from emberfit.workspace import Workspace

seeds = st.integers(0, 2**32 - 1)
cuts = st.integers(1, 59)
offsets = st.sampled_from([0, 1e9])


def holed(seed, offset=0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(60, 4)).round(1)
    values[:, 1:][random.random((60, 3)) < 0.3] = np.nan
    return values + offset


@given(seeds, cuts, offsets)
def test_merged_moments_equal_those_of_all_rows(seed, cut, offset):
    values = np.random.default_rng(seed).normal(size=(60, 3)) + offset
    merged = Moments.of(values[:cut]) + Moments.of(values[cut:])
    np.testing.assert_allclose(merged.scatter, 59 * np.cov((values - offset).T), atol=1e-5)
    np.testing.assert_allclose(merged.mean, values.mean(axis=0), rtol=1e-14, atol=1e-14)


@given(seeds)
def test_squared_error_from_moments_equals_the_direct_sum(seed):
    random = np.random.default_rng(seed)
    values, weights = random.normal(5, 2, size=(50, 4)), random.normal(size=3)
    direct = ((values[:, :3] @ weights + 0.7 - values[:, 3]) ** 2).sum()
    assert Moments.of(values).squared_error(weights, 0.7) == pytest.approx(direct)


@given(seeds, cuts, offsets)
def test_spread_skips_missing_values(seed, cut, offset):
    values = holed(seed, offset)
    spread = ColumnMoments.of(values[:cut]) + ColumnMoments.of(values[cut:])
    np.testing.assert_allclose(spread.deviation, np.nanstd(values - offset, axis=0), rtol=1e-6)
    np.testing.assert_allclose(spread.mean, np.nanmean(values, axis=0), rtol=1e-14, atol=1e-14)
    np.testing.assert_array_equal(spread.high, np.nanmax(values, axis=0))


@given(seeds, cuts, offsets)
def test_pearson_matches_pandas_pair_by_pair(seed, cut, offset):
    values = holed(seed, offset)
    first, second = (Pairs.of(part[:, 1:], part[:, 0]) for part in np.split(values, [cut]))
    expected = pd.DataFrame(values - offset).corr()[0][1:]
    np.testing.assert_allclose((first + second).correlation(), expected, atol=1e-6)


@given(seeds)
def test_spearman_matches_pandas_with_ties_and_gaps(seed):
    values = holed(seed)
    found = spearman(
        LocalExecutor(Workspace.locate()),
        lambda columns: [(values[:, 1 + columns], values[:, 0])],
        3,
        60,
    )
    np.testing.assert_allclose(found, pd.DataFrame(values).corr("spearman")[0][1:], atol=1e-12)
    np.testing.assert_array_equal(midranks(values[:, 0]), rankdata(values[:, 0]))


def test_constant_and_empty_columns_have_no_correlation():
    values = np.column_stack([np.full(7, 0.1), np.full(7, np.nan)])
    halves = Pairs.of(values[:3], np.arange(3.0)) + Pairs.of(values[3:], np.arange(4.0))
    assert np.isnan(halves.correlation()).all()
