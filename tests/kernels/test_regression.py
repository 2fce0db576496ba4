"""The fits' statistical properties, in simulation and against statsmodels."""

import numpy as np
import pytest
from statsmodels.nonparametric.kernel_regression import KernelReg

from emberfit.kernels.crossvalidation import cross_validated, default_block, dependence
from emberfit.kernels.regression import local_fits
from emberfit.kernels.shapes import KERNELS
from emberfit.kernels.sketch import Sketch

EPANECHNIKOV, GAUSSIAN = KERNELS["epanechnikov"], KERNELS["gaussian"]


def sine(x):
    return np.sin(x / (0.05 * np.pi))


def sketch_of(x, y):
    order, ones = np.argsort(x), np.ones(len(x))
    return Sketch(ones, x[order], x[order], ones, ones, x[order], y[order], 0 * ones)


def simulated(seed, rows=1500):
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    return sketch_of(x, sine(x) + rng.normal(0, 0.1, rows))


def correlated(seed, days=2000):
    """A yearly cycle, and noise that remembers the day before."""
    noise = np.convolve(np.random.default_rng(seed).normal(size=days), 0.6 ** np.arange(30))
    x = np.arange(days, dtype=float)
    return sketch_of(x, 3 * np.sin(2 * np.pi * x / 365) + noise[:days])


def test_degree_one_at_least_halves_the_error_at_the_edges():
    edges = np.array([0.0, 1.0])
    fits = [
        local_fits(simulated(seed).as_moments(), edges, EPANECHNIKOV, 0.05) for seed in range(100)
    ]
    errors = np.sqrt(np.mean([(fit.value - sine(edges)) ** 2 for fit in fits], axis=(0, 2)))
    print(f"RMSE at the edges: {errors[0]:.3f} for degree 0, {errors[1]:.3f} for degree 1")
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize(("rows", "bandwidth"), [(1500, 0.05), (1500, "cv"), (100, "cv")])
@pytest.mark.parametrize("degree", [0, 1])
def test_bands_cover_the_true_curve(rows, bandwidth, degree):
    grid, covered = np.linspace(0, 1, 41), []
    for seed in range(30):
        sketch = simulated(seed, rows)
        h = cross_validated(sketch, EPANECHNIKOV, degree) if bandwidth == "cv" else bandwidth
        lower, upper = local_fits(sketch.as_moments(), grid, EPANECHNIKOV, h).band(degree, 0.95)
        covered.extend(((lower <= sine(grid)) & (sine(grid) <= upper))[np.isfinite(lower)])
    print(f"{rows} rows, h = {bandwidth}, degree {degree}: {np.mean(covered):.1%} covered")
    assert len(covered) > 0.8 * 30 * len(grid)
    assert 0.93 < np.mean(covered) < 0.98


def test_blocks_keep_correlated_noise_out_of_the_curve_and_in_the_band():
    grid, covered = np.linspace(0, 1999, 60), []
    truth = 3 * np.sin(2 * np.pi * grid / 365)
    for seed in range(20):
        sketch = correlated(seed)
        block = default_block(sketch)
        h = cross_validated(sketch, EPANECHNIKOV, 0, block)
        assert cross_validated(sketch, EPANECHNIKOV, 0) < 5 < 15 < h < 60
        widening = dependence(sketch, EPANECHNIKOV, h, block) ** 0.5
        lower, upper = local_fits(sketch.as_moments(), grid, EPANECHNIKOV, h).band(
            0, 0.95, widening
        )
        covered.extend((lower <= truth) & (truth <= upper))
    print(f"correlated noise: {np.mean(covered):.1%} covered")
    assert 0.9 < np.mean(covered) < 0.98


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("degree", "kind"), [(0, "lc"), (1, "ll")])
def test_fit_and_bandwidth_agree_with_statsmodels(degree, kind):
    sketch, grid = simulated(1, rows=200), np.linspace(0, 1, 30)
    theirs = KernelReg(sketch.y, sketch.x, var_type="c", reg_type=kind, bw="cv_ls")
    h = abs(theirs.bw[0])
    ours = local_fits(sketch.as_moments(), grid, GAUSSIAN, h).value[degree]
    np.testing.assert_allclose(ours, theirs.fit(grid)[0], atol=1e-9)
    assert cross_validated(sketch, GAUSSIAN, degree) == pytest.approx(h, rel=0.1)


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_row_in_reach_gives_nan_and_one_value_gives_its_mean(kernel):
    sketch = sketch_of(np.array([0.0, 0.0, 100.0]), np.array([1.0, 2.0, 7.0]))
    fits = local_fits(sketch.as_moments(), np.array([0.3, 50, 100]), KERNELS[kernel], 1.0)
    np.testing.assert_allclose(fits.value, [[1.5, np.nan, 7]] * 3)
    assert np.isfinite(fits.band(0, 0.95)[0]).tolist() == [True, False, False]
