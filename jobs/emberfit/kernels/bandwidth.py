"""Bandwidth rules for densities. Each gives a Gaussian's deviation, in the units of x."""

import math

import numpy as np

from emberfit.kernels.shapes import Kernel
from emberfit.kernels.sketch import Sketch

_LATTICE = 4096
_HERMITE = {4: (1, -6, 3), 6: (1, -15, 45, -15)}
"""In u²: the factors by which the Gaussian's derivatives differ from it."""


def by_rule(rule: str, sketch: Sketch, kernel: Kernel) -> float:
    return RULES[rule](sketch) * kernel.per_gaussian


def silverman(sketch: Sketch) -> float:
    """0.9 · min(σ, IQR/1.349) · n^(−1/5): Silverman (1986), equation 3.31."""
    return 0.9 * _scale(sketch) * sketch.size**-0.2


def scott(sketch: Sketch) -> float:
    """1.059 · min(σ, IQR/1.349) · n^(−1/5): the best bandwidth if the data is normal."""
    return 1.059 * _scale(sketch) * sketch.size**-0.2


def sheather_jones(sketch: Sketch) -> float:
    """The solve-the-equation plug-in of Sheather and Jones (1991).

    Tied values look like infinite curvature and would drive it to zero. So it ignores spikes, and
    on rounded data it stays wide enough to bridge the gaps between values.
    """
    sketch = sketch.without_spikes()
    scale, n = _scale(sketch), sketch.size
    distances, pairs = _pairs(sketch, scale)

    def curvature(order: int, pilot: float) -> float:
        """∫ (the density's derivative of half this order)², in units of the scale."""
        u = distances[: np.searchsorted(distances, 8 * pilot)] / pilot
        derivative = np.polyval(_HERMITE[order], u * u) * np.exp(-0.5 * u * u)
        return abs(pairs[: len(u)] @ derivative) / math.sqrt(2 * math.pi) / pilot ** (order + 1)

    ratio = curvature(4, 1.24 * n ** (-1 / 7)) / curvature(6, 1.23 * n ** (-1 / 9))
    bandwidth = 1.144 * n**-0.2  # the most that any density calls for, so the widest root is found
    for _ in range(100):
        pilot = max(1.357 * ratio ** (1 / 7) * bandwidth ** (5 / 7), 2 * distances[1])
        bandwidth, before = (2 * math.sqrt(math.pi) * n * curvature(4, pilot)) ** -0.2, bandwidth
        if abs(bandwidth / before - 1) < 1e-4:
            break
    return max(bandwidth * scale, 0.75 * sketch.step)


RULES = {"sheather-jones": sheather_jones, "silverman": silverman, "scott": scott}


def _scale(sketch: Sketch) -> float:
    return min(sketch.deviation, sketch.core[2])


def _pairs(sketch: Sketch, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Distances in units of the scale, and the share of all pairs of rows that far apart."""
    low, high, _ = sketch.core
    inside = (sketch.x >= low - 5 * (high - low)) & (sketch.x <= high + 5 * (high - low))
    x, shares = sketch.x[inside], sketch.weight[inside] / sketch.total
    step = max(x[-1] - x[0], scale) / (_LATTICE - 2)
    left, part = np.divmod((x - x[0]) / step, 1)
    at = np.concatenate([left, left + 1]).astype(int)
    lattice = np.bincount(at, np.concatenate([shares * (1 - part), shares * part]))
    pairs = np.fft.irfft(np.abs(np.fft.rfft(lattice, 2 * _LATTICE)) ** 2)[:_LATTICE]
    pairs[1:] *= 2
    far = sketch.weight_squared[~inside].sum()  # such rows pair with no other
    pairs[0] += far / sketch.total**2
    return np.arange(_LATTICE) * (step / scale), pairs * sketch.size / max(sketch.size - 1, 1)
