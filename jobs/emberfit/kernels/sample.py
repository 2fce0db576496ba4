"""Densities of values that are already in memory, by the same estimator."""

import numpy as np

from emberfit.kernels.bandwidth import by_rule
from emberfit.kernels.density import density
from emberfit.kernels.grids import density_span, enough_points
from emberfit.kernels.shapes import KERNELS
from emberfit.kernels.sketch import Sketch

_KERNEL = KERNELS["epanechnikov"]


def default_grid(values: np.ndarray, finest: int = 512) -> tuple[np.ndarray, float] | None:
    """The default grid and bandwidth; None unless there are two distinct finite values."""
    sketch = Sketch.of_values(values)
    if len(sketch.x) < 2:
        return None
    bandwidth = by_rule("sheather-jones", sketch, _KERNEL)
    span = density_span(sketch, _KERNEL, bandwidth, finest)
    return np.linspace(*span, enough_points(span, _KERNEL, bandwidth, finest)), bandwidth


def sample_density(values: np.ndarray, grid: np.ndarray, bandwidth: float) -> np.ndarray:
    """The Epanechnikov density of the finite values, of which there must be one, on a grid."""
    sketch = Sketch.of_values(values)
    return density(sketch.as_moments(), grid, _KERNEL, bandwidth, sketch.total)
