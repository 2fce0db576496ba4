"""What counts as a move: tails do, and neither noise nor trifles do."""

import itertools

import numpy as np
import pytest
from scipy import stats
from tests.kernels.direct import latency

from emberfit.kernels.axis import Axis
from emberfit.kernels.change import changes
from emberfit.kernels.compare import compare_densities, compare_fits
from emberfit.kernels.moments import Smoother
from emberfit.kernels.shapes import KERNELS
from emberfit.kernels.sketch import Sketch


def smoother(count, h):
    return Smoother(KERNELS["epanechnikov"], np.full(count, h), Axis(np.zeros(count, bool)))


def groups(sizes, **draws):
    curve = np.repeat(np.arange(len(sizes)), sizes)
    return Sketch.of_rows(curve, len(sizes), {name: draw(curve) for name, draw in draws.items()})


def test_a_slow_tail_is_caught_and_a_small_group_is_not_blamed():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        before, now = (
            Sketch.of_values(latency(rng, 14_000, slow), latency(rng, 14_000), latency(rng, 300))
            for slow in (1, 20)
        )
        slowed, *others = changes(now, before, Axis(np.ones(3, bool)))
        assert slowed["quantile"] == 0.99
        assert slowed["to"] / slowed["from"] == pytest.approx(20, rel=0.2)
        assert others == [None, None]


@pytest.mark.parametrize("kind", ["skewed", "counts", "weighted"])
def test_a_thousand_unchanged_groups_seldom_alert(kind):
    rng = np.random.default_rng(0)
    draws = {
        "x": lambda c: rng.poisson(3, len(c)) * 1.0 if kind == "counts" else latency(rng, len(c))
    }
    draws |= {"w": lambda c: rng.lognormal(0, 1.5, len(c))} if kind == "weighted" else {}
    days = [groups(np.exp(rng.uniform(1, 6, 1000)).astype(int), **draws) for _ in range(21)]
    assert sum(any(changes(*pair)) for pair in itertools.pairwise(days)) <= 1


def test_a_change_must_matter_however_sure_it_is():
    z, u = np.random.default_rng(0).normal(size=300_000), np.linspace(0, 1, 100_000)
    before = Sketch.of_values(z, u, z, z, np.floor(u + 0.2))
    now = Sketch.of_values(z + 0.04, u + 0.01, z + 0.3, 1.4 * z, np.floor(u + 0.27))
    slight, edge, shift, spread, share = changes(now, before)
    assert slight is edge is None
    assert (shift["quantile"], shift["to"] - shift["from"]) == (0.5, pytest.approx(0.3))
    assert spread["to"] == pytest.approx(1.4 * spread["from"])
    assert share == pytest.approx({"up_to": 0, "from": 0.8, "to": 0.73}, abs=1e-4)


def test_the_distance_of_densities_is_total_variation():
    z, other = np.random.default_rng(0).normal(size=(2, 20_000))
    found = compare_densities(
        smoother(3, 0.3), Sketch.of_values(z, other + 1, z + 99), Sketch.of_values(z, z, z)
    )
    np.testing.assert_allclose(found.distance, [0, 2 * stats.norm.cdf(0.5) - 1, 1], atol=0.015)


def fits(rng, sizes, shift=0.0, added=lambda x, curve: 0, noise="normal"):
    x = rng.normal(shift, 1, sum(sizes))
    return groups(
        sizes, x=lambda c: x, y=lambda c: np.sin(x) + added(x, c) + getattr(rng, noise)(size=len(c))
    )


@pytest.mark.parametrize("noise", ["normal", "lognormal"])
def test_unchanged_fits_seldom_alert_though_x_shifts(noise):
    rng = np.random.default_rng(0)
    days = [fits(rng, rng.integers(10, 600, 30), day % 2 / 2, noise=noise) for day in range(21)]
    pairs = itertools.pairwise(days)
    assert (
        sum(any(compare_fits(smoother(30, 0.7), *pair, 0, np.ones(30)).changes) for pair in pairs)
        <= 1
    )


def test_a_fit_moves_as_a_whole_or_in_one_place():
    def added(x, curve):
        return np.choose(curve, [0.35, 1.5 * (abs(x - 1) < 0.3), 0.04])

    rng, sizes = np.random.default_rng(0), [1500, 3000, 200_000]
    now, before = fits(rng, sizes, added=added), fits(rng, sizes)
    whole, local, slight = compare_fits(smoother(3, 0.4), now, before, 1, np.ones(3)).changes
    assert whole["to"] > whole["from"]
    assert local["at"] == pytest.approx(1, abs=0.3)
    assert slight is None
