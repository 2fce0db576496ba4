"""Local constant (Nadaraya-Watson) and local linear fits: Fan and Gijbels (1996), chapter 3."""

from dataclasses import dataclass

import numpy as np

from emberfit.kernels.cells import Cells, Window, windows
from emberfit.kernels.shapes import Kernel, times

_GAUSSIAN_REACH = 8
"""Bandwidths from a point to its nearest row, beyond which a Gaussian fit is undefined."""


@dataclass(frozen=True)
class LocalFits:
    """Both degrees' fits on a grid, NaN where no row is in reach."""

    value: np.ndarray
    error: np.ndarray
    """`value[degree]` and its standard error."""
    freedom: np.ndarray
    """The degrees of freedom of the noise's estimate."""

    def margin(self, degree: int, level: float) -> np.ndarray:
        """Half the width of a pointwise confidence band."""
        from scipy.special import stdtrit

        return stdtrit(self.freedom, (1 + level) / 2) * self.error[degree]


def local_fits(cells: Cells, grid: np.ndarray, kernel: Kernel, bandwidth: float) -> LocalFits:
    with np.errstate(all="ignore"):  # 0/0 is how a point with no rows becomes NaN
        blocks = [_fit(window) for window in windows(cells, grid, kernel, bandwidth)]
    fits = np.concatenate(blocks, axis=1)
    if not kernel.compact:
        reach = _GAUSSIAN_REACH * bandwidth
        nearby = np.searchsorted(cells.low, grid + reach) - np.searchsorted(
            cells.high, grid - reach
        )
        fits[:, nearby <= 0] = np.nan
    return LocalFits(cells.y_origin + fits[:2], fits[2:4], fits[4])


def _fit(window: Window) -> np.ndarray:
    """Weighted least squares at each point, about the rows' own centre to keep the digits."""
    kernel, total, one = window.kernel, window.total, np.ones(())
    weight = total(kernel)
    weight[weight <= 0] = np.nan
    centre = total(times(kernel, [window.u, one])) / weight
    offset = [window.u - centre[:, None], one]
    tilted = times(kernel, offset)
    spread = total(times(tilted, offset))
    # One value of x gives no slope, and the line falls back to the mean.
    sloped = spread > 1e-20 * weight * centre**2
    per_spread = np.where(sloped, 1 / spread, 0)
    mean = total(kernel, "wy") / weight
    slope = (total(tilted, "wy") - mean * total(tilted)) * per_spread

    # The fits are weighted sums of y, so their variances follow from the squared weights.
    flat, mixed, steep = (
        total(times(left, right), "ww")
        for left, right in ((kernel, kernel), (kernel, tilted), (tilted, tilted))
    )
    lever = centre * per_spread
    of_mean = flat / weight**2
    of_line = of_mean - 2 * lever * mixed / weight + lever**2 * steep

    # The noise is measured about the line for both degrees, so that a slope does not inflate it.
    residual = total(kernel, "wyy") - mean**2 * weight - slope**2 * spread
    left = 1 - of_mean - steep * per_spread / weight
    noise = np.where(left > 1e-3, np.maximum(residual, 0) / weight / left, np.nan)
    errors = np.sqrt(noise * np.array([of_mean, of_line]))
    return np.array([mean, mean - slope * centre, *errors, np.maximum(left / of_mean, 1)])
