"""Local constant (Nadaraya-Watson) and local linear fits: Fan and Gijbels (1996), chapter 3.

Confidence bands come from the local quadratic fit, which has next to none of their bias. That is
the robust bias correction of Calonico, Cattaneo and Farrell (2018).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from emberfit.kernels.moments import BinMoments, Neighbourhood, neighbourhoods
from emberfit.kernels.shapes import Kernel, Series, plus, times

_GAUSSIAN_REACH = 8
"""Bandwidths from a point to its nearest row, beyond which a Gaussian fit is undefined."""


@dataclass(frozen=True)
class LocalFits:
    """Fits on a grid, NaN where no row is in reach."""

    value: np.ndarray
    """`value[degree]`, for degrees 0 to 2."""
    error: np.ndarray
    """The standard error of the quadratic fit."""
    freedom: np.ndarray
    """The degrees of freedom of the noise's estimate."""

    def band(self, degree: int, level: float, widening: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """A pointwise band for the true curve, stretched where needed to hold this degree's fit."""
        from scipy.special import stdtrit

        margin = stdtrit(self.freedom, (1 + level) / 2) * self.error * widening
        fit, centre = self.value[degree], self.value[2]
        return np.minimum(centre - margin, fit), np.maximum(centre + margin, fit)


def local_fits(bins: BinMoments, grid: np.ndarray, kernel: Kernel, bandwidth: float) -> LocalFits:
    with np.errstate(all="ignore"):  # 0/0 is how a point with no rows becomes NaN
        blocks = [_fit(near) for near in neighbourhoods(bins, grid, kernel, bandwidth)]
    fits = np.concatenate(blocks, axis=1)
    if not kernel.compact:
        reach = _GAUSSIAN_REACH * bandwidth
        first = np.searchsorted(bins.high, grid - reach, "left")
        fits[:, first >= np.searchsorted(bins.low, grid + reach, "right")] = np.nan
    return LocalFits((bins.y_origin + fits[:3]) * bins.y_unit, fits[3] * bins.y_unit, fits[4])


def _fit(near: Neighbourhood) -> np.ndarray:
    """Weighted least squares at each point: with orthogonal terms, each degree adds one."""
    total = near.total
    weight = total(near.kernel)
    weight[weight <= 0] = np.nan
    values = [0 * weight]
    residual, unspent = total(near.kernel, "wyy"), weight
    influence: Series = []  # of a row's y on the fit
    for weighted, at_point, per_norm in _orthogonal_terms(near, weight):
        projection = total(weighted, "wy")
        values.append(values[-1] + projection * per_norm * at_point)
        influence = plus(influence, times(weighted, [(per_norm * at_point)[:, None]]))
        residual = residual - projection**2 * per_norm
        unspent = unspent - total(times(weighted, weighted), "ww") * per_norm
    noise = np.where(unspent > 1e-3 * weight, np.maximum(residual, 0) / unspent, np.nan)
    error = np.sqrt(noise * total(times(influence, influence), "ww"))
    freedom = unspent * weight / total(times(near.kernel, near.kernel), "ww")
    return np.array([*values[1:], error, np.maximum(freedom, 1)])


def _orthogonal_terms(
    near: Neighbourhood, weight: np.ndarray
) -> Iterator[tuple[Series, np.ndarray, np.ndarray]]:
    """K·p, p(0) and 1/Σ w K p² for the polynomials p of degree 0, 1 and 2 that are orthogonal.

    The last is 0 where x has too few values for that degree, so the fit falls back to a lower one.
    """
    kernel, total, one = near.kernel, near.total, np.ones(())
    yield kernel, one, 1 / weight

    centre = total(times(kernel, [near.u, one])) / weight
    line = [near.u - centre[:, None], one]
    square = times(line, line)
    variance = total(times(kernel, square)) / weight
    sloped = variance > 1e-20 * centre**2
    yield times(kernel, line), -centre, np.where(sloped, 1 / (variance * weight), 0)

    skew = np.where(sloped, total(times(kernel, times(square, line))) / (variance * weight), 0)
    parabola = plus(square, plus(times(line, [-skew[:, None]]), [-variance[:, None]]))
    weighted = times(kernel, parabola)
    norm = total(times(weighted, parabola))
    curved = sloped & (norm > 1e-9 * weight * variance * (variance + skew**2))
    yield weighted, centre**2 + skew * centre - variance, np.where(curved, 1 / norm, 0)
