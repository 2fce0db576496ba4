"""Bandwidth rules and sketches of values in memory, against independent references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats
from statsmodels.nonparametric import bandwidths
from tests.kernels import direct

from emberfit.kernels.bandwidth import RULES, scott, sheather_jones, silverman
from emberfit.kernels.density import default_grid, sample_density
from emberfit.kernels.shapes import KERNELS
from emberfit.kernels.sketch import Sketch

RNG = np.random.default_rng(0)
SAMPLES = {
    "normal": RNG.normal(2, 3, 400),
    "two peaks": np.append(RNG.normal(0, 1, 250), RNG.normal(6, 0.4, 150)),
    "skewed": RNG.lognormal(size=400),
}


def sheather_jones_over_all_pairs(x):
    n, gaps = len(x), np.subtract.outer(x, x).ravel()
    scale = min(x.std(ddof=1), stats.iqr(x) / 1.349)

    def functional(polynomial, pilot):
        u = gaps / pilot
        terms = np.polyval(polynomial, u) * stats.norm.pdf(u)
        return abs(terms.sum()) / (n * (n - 1) * pilot ** len(polynomial))

    fourth, sixth = [1, 0, -6, 0, 3], [1, 0, -15, 0, 45, 0, -15]
    ratio = functional(fourth, 1.24 * scale / n ** (1 / 7)) / functional(
        sixth, 1.23 * scale / n ** (1 / 9)
    )

    def equation(h):
        pilot = 1.357 * ratio ** (1 / 7) * h ** (5 / 7)
        return (2 * np.sqrt(np.pi) * n * functional(fourth, pilot)) ** -0.2 - h

    return optimize.brentq(equation, 0.02 * scale, scale, rtol=1e-5)


@pytest.mark.parametrize("name", SAMPLES)
def test_rules_agree_with_their_references(name):
    x = SAMPLES[name]
    sketch = Sketch.of_values(x)
    assert silverman(sketch)[0] == pytest.approx(bandwidths.bw_silverman(x))
    assert scott(sketch)[0] == pytest.approx(bandwidths.bw_scott(x))
    assert sheather_jones(sketch)[0] == pytest.approx(sheather_jones_over_all_pairs(x), rel=2e-3)


@given(st.sampled_from(list(RULES)), st.floats(-12, 12), st.floats(-1e6, 1e6))
def test_rescaling_x_rescales_the_bandwidth(rule, power, shift):
    x, factor = SAMPLES["two peaks"], 10.0**power
    moved = RULES[rule](Sketch.of_values((x + shift) * factor))
    assert moved / factor == pytest.approx(RULES[rule](Sketch.of_values(x)), rel=1e-5)


@given(st.lists(st.integers(-9, 9), min_size=1), st.floats(0, 1), st.integers(-10, 10))
def test_quantiles_and_shares_of_tied_values(values, share, point):
    x = np.array(values, float)
    sketch = Sketch.of_values(x)
    assert sketch.quantile(share) == pytest.approx(np.quantile(x, share), abs=1e-9)
    assert sketch.share_outside(np.array([point]), np.array([point + 3])) == pytest.approx(
        np.mean((x < point) | (x > point + 3))
    )


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_have_their_stated_constants(name):
    kernel, u = KERNELS[name], np.linspace(-1, 1, 20_001) * KERNELS[name].support
    moments = integrate.simpson([kernel(u), u**2 * kernel(u), kernel(u) ** 2], x=u)
    np.testing.assert_allclose(moments, [1, kernel.variance, kernel.roughness], rtol=1e-9)


def test_a_rule_gives_each_of_many_curves_what_it_would_get_alone():
    samples = [*SAMPLES.values(), RNG.normal(size=7), RNG.poisson(4, 3000)]
    for rule in RULES.values():
        alone = [rule(Sketch.of_values(x))[0] for x in samples]
        np.testing.assert_allclose(rule(Sketch.of_values(*samples)), alone)


def test_a_density_in_memory():
    values = RNG.normal(0, 1, 20_000)
    grid, h = default_grid(np.append(values, np.nan))
    expected = direct.density(values, grid, h)
    np.testing.assert_allclose(sample_density(values, grid, h), expected, atol=1e-12)
    assert default_grid(np.ones(5)) is None
