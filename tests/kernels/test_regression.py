"""The fits' statistical properties, in simulation and against statsmodels."""

import numpy as np
import pytest
from statsmodels.nonparametric.kernel_regression import KernelReg

from emberfit.kernels.axis import Axis
from emberfit.kernels.crossvalidation import cross_validated, default_block, dependence
from emberfit.kernels.moments import Smoother
from emberfit.kernels.regression import local_fits
from emberfit.kernels.shapes import KERNELS
from emberfit.kernels.sketch import Sketch

EPANECHNIKOV, GAUSSIAN = KERNELS["epanechnikov"], KERNELS["gaussian"]


def sine(x):
    return np.sin(x / (0.05 * np.pi))


def sketch_of(samples):
    """A curve for each pair of x and y."""
    x, y = np.hstack(samples)
    curve = np.repeat(np.arange(len(samples)), len(x) // len(samples))
    return Sketch.of_rows(curve, len(samples), {"x": x, "y": y})


def smoother(sketch, kernel, h):
    return Smoother(kernel, np.full(len(sketch), h), Axis(np.zeros(len(sketch), bool)))


def fits_of(sketch, grid, kernel, h):
    at = np.tile(grid, len(sketch)), np.repeat(np.arange(len(sketch)), len(grid))
    return local_fits(smoother(sketch, kernel, h), sketch.as_moments(with_y=True), *at)


def simulated(seed, rows=1500):
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    return x, sine(x) + rng.normal(0, 0.1, rows)


def correlated(seed, days=2000):
    """A yearly cycle, and noise that remembers the day before."""
    noise = np.convolve(np.random.default_rng(seed).normal(size=days), 0.6 ** np.arange(30))
    x = np.arange(days, dtype=float)
    return x, 3 * np.sin(2 * np.pi * x / 365) + noise[:days]


def test_degree_one_at_least_halves_the_error_at_the_edges():
    sketch, edges = sketch_of([simulated(seed) for seed in range(100)]), np.array([0.0, 1.0])
    fits = fits_of(sketch, edges, EPANECHNIKOV, 0.05)
    errors = np.sqrt(np.mean((fits.value - np.tile(sine(edges), 100)) ** 2, axis=1))
    print(f"RMSE at the edges: {errors[0]:.3f} for degree 0, {errors[1]:.3f} for degree 1")
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize(("rows", "bandwidth"), [(1500, 0.05), (1500, "cv"), (100, "cv")])
@pytest.mark.parametrize("degree", [0, 1])
def test_bands_cover_the_true_curve(rows, bandwidth, degree):
    sketch, grid = sketch_of([simulated(seed, rows) for seed in range(30)]), np.linspace(0, 1, 41)
    h = (
        cross_validated(sketch, EPANECHNIKOV, degree, np.zeros(30))
        if bandwidth == "cv"
        else bandwidth
    )
    lower, upper = fits_of(sketch, grid, EPANECHNIKOV, h).band(degree, 0.95)
    truth = np.tile(sine(grid), 30)
    covered = ((lower <= truth) & (truth <= upper))[np.isfinite(lower)]
    print(f"{rows} rows, h = {bandwidth}, degree {degree}: {np.mean(covered):.1%} covered")
    assert len(covered) > 0.8 * 30 * len(grid)
    assert 0.93 < np.mean(covered) < 0.98


def test_blocks_keep_correlated_noise_out_of_the_curve_and_in_the_band():
    sketch, grid = sketch_of([correlated(seed) for seed in range(20)]), np.linspace(0, 1999, 60)
    truth, block = np.tile(3 * np.sin(2 * np.pi * grid / 365), 20), default_block(sketch)
    h = cross_validated(sketch, EPANECHNIKOV, 0, block)
    assert (
        cross_validated(sketch, EPANECHNIKOV, 0, 0 * block).max() < 5 < 15 < h.min() < h.max() < 60
    )
    widening = dependence(sketch, smoother(sketch, EPANECHNIKOV, h), block) ** 0.5
    lower, upper = fits_of(sketch, grid, EPANECHNIKOV, h).band(0, 0.95, np.repeat(widening, 60))
    covered = (lower <= truth) & (truth <= upper)
    print(f"correlated noise: {np.mean(covered):.1%} covered")
    assert 0.9 < np.mean(covered) < 0.98


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("degree", "kind"), [(0, "lc"), (1, "ll")])
def test_fit_and_bandwidth_agree_with_statsmodels(degree, kind):
    sketch, grid = sketch_of([simulated(1, rows=200)]), np.linspace(0, 1, 30)
    theirs = KernelReg(sketch.y, sketch.x, var_type="c", reg_type=kind, bw="cv_ls")
    h = abs(theirs.bw[0])
    ours = fits_of(sketch, grid, GAUSSIAN, h).value[degree]
    np.testing.assert_allclose(ours, theirs.fit(grid)[0], atol=1e-9)
    assert cross_validated(sketch, GAUSSIAN, degree, np.zeros(1))[0] == pytest.approx(h, rel=0.1)


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_row_in_reach_gives_nan_and_one_value_gives_its_mean(kernel):
    sketch = sketch_of([([0.0, 0.0, 100.0], [1.0, 2.0, 7.0])])
    fits = fits_of(sketch, np.array([0.3, 50, 100]), KERNELS[kernel], 1.0)
    np.testing.assert_allclose(fits.value, [[1.5, np.nan, 7]] * 3)
    assert np.isfinite(fits.band(0, 0.95)[0]).tolist() == [True, False, False]
