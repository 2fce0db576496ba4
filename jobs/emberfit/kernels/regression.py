"""Local constant (Nadaraya-Watson) and local linear fits: Fan and Gijbels (1996), chapter 3.

Confidence bands come from the local quadratic fit, which has next to none of their bias. That is
the robust bias correction of Calonico, Cattaneo and Farrell (2018).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from emberfit.kernels.moments import BinMoments, Neighbourhood, Smoother, Statistic
from emberfit.kernels.shapes import Series, plus

_FAINTEST_GAUSSIAN = np.exp(-(8**2) / 2) / np.sqrt(2 * np.pi)
"""The kernel eight bandwidths out. With no row nearer than that, a fit is undefined."""


@dataclass(frozen=True)
class LocalFits:
    """Fits at some points, NaN where no row is in reach."""

    table: np.ndarray
    """A row for each of what follows, and a column for each point."""

    @property
    def value(self) -> np.ndarray:
        """`value[degree]`, for degrees 0 to 2."""
        return self.table[:3]

    @property
    def noise(self) -> np.ndarray:
        """The deviation of y about the quadratic fit."""
        return self.table[3]

    @property
    def gain(self) -> np.ndarray:
        """That fit's standard error, as a multiple of the noise."""
        return self.table[4]

    @property
    def freedom(self) -> np.ndarray:
        """The degrees of freedom of the noise's estimate."""
        return self.table[5]

    @np.errstate(over="ignore")
    def band(self, degree: int, level: float, widening: Any = 1) -> tuple[np.ndarray, np.ndarray]:
        """A pointwise band for the true curve, stretched where needed to hold this degree's fit."""
        margin = critical_t(self.freedom, 1 - level) * self.noise * self.gain * widening
        fit, centre = self.value[degree], self.value[2]
        return np.minimum(centre - margin, fit), np.maximum(centre + margin, fit)


@np.errstate(over="ignore")
def local_fits(smoother: Smoother, bins: BinMoments, t: np.ndarray, curve: np.ndarray) -> LocalFits:
    fits = smoother.apply(_FIT if smoother.kernel.compact else _GAUSSIAN_FIT, bins, t, curve)
    fits[:3] += bins.y_origin[curve]
    fits[:4] *= bins.y_unit[curve]
    return LocalFits(fits)


def critical_t(freedom: np.ndarray, chance: float) -> np.ndarray:
    """What |t| exceeds with this chance. From a table, since exact values are slow."""
    from scipy.special import stdtrit

    inverse = np.linspace(1e-12, 1, 1025)
    return np.exp(np.interp(1 / freedom, inverse, np.log(-stdtrit(1 / inverse, chance / 2))))


def _fit(near: Neighbourhood) -> tuple[np.ndarray, np.ndarray]:
    """Weighted least squares at each point: with orthogonal terms, each degree adds one."""
    total, times = near.total, near.times
    weight = total(near.kernel)
    weight[weight <= 0] = np.nan
    values, in_reach, is_sound = [0 * weight], near.sums["w"][0].sum(axis=0), weight > 0
    residual, unspent = total(near.kernel, "wyy"), weight
    influence: Series = []  # of a row's y on the fit
    terms = _orthogonal_terms(near, weight)
    for (weighted, at_point, per_norm), least in zip(terms, (1e-3, 1e-4, 1e-7), strict=True):
        projection = total(weighted, "wy")
        values.append(values[-1] + projection * per_norm * at_point)
        influence = plus(influence, times(weighted, [per_norm * at_point]))
        residual = residual - projection**2 * per_norm
        unspent = unspent - total(times(weighted, weighted), "ww") * per_norm
        is_sound &= (per_norm > 0) & (per_norm * in_reach < 1 / least)
    noise = np.sqrt(np.where(unspent > 1e-3 * weight, np.maximum(residual, 0) / unspent, np.nan))
    gain = np.sqrt(total(times(influence, influence), "ww"))
    freedom = unspent * weight / total(times(near.kernel, near.kernel), "ww")
    return np.array([*values[1:], noise, gain, np.maximum(freedom, 1)]), is_sound


def _gaussian_fit(near: Neighbourhood) -> tuple[np.ndarray, np.ndarray]:
    fits, is_sound = _fit(near)
    return np.where(near.kernel[0].max(axis=0) >= _FAINTEST_GAUSSIAN, fits, np.nan), is_sound


def _orthogonal_terms(
    near: Neighbourhood, weight: np.ndarray
) -> Iterator[tuple[Series, np.ndarray, np.ndarray]]:
    """K·p, p(0) and 1/Σ w K p² for the polynomials p of degree 0, 1 and 2 that are orthogonal.

    The last is 0 where x has too few values for that degree, so the fit falls back to a lower one.
    """
    kernel, total, times, one = near.kernel, near.total, near.times, np.ones(())
    yield kernel, one, 1 / weight

    centre = total(times(kernel, [near.u, one])) / weight
    line = [near.u - centre, one]
    square, weighted = times(line, line), times(kernel, line)
    variance = total(times(weighted, line)) / weight
    sloped = variance > 1e-20 * centre**2
    yield weighted, -centre, np.where(sloped, 1 / (variance * weight), 0)

    skew = np.where(sloped, total(times(weighted, square)) / (variance * weight), 0)
    parabola = plus(square, plus(times(line, [-skew]), [-variance]))
    weighted = times(kernel, parabola)
    norm = total(times(weighted, parabola))
    curved = sloped & (norm > 1e-9 * weight * variance * (variance + skew**2))
    yield weighted, centre**2 + skew * centre - variance, np.where(curved, 1 / norm, 0)


def _degrees(degree: int) -> dict[str, int]:
    return {"w": degree + 4, "ww": 2 * degree + 4, "wy": degree + 2, "wyy": degree}


_FIT, _GAUSSIAN_FIT = (Statistic(fit, (np.nan,) * 6, _degrees) for fit in (_fit, _gaussian_fit))
