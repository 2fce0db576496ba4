"""Bandwidth rules for densities. Each gives a Gaussian's deviation for each curve of a sketch."""

import math

import numpy as np

from emberfit.kernels.ragged import IN_CACHE, batches
from emberfit.kernels.sketch import Sketch


def silverman(sketch: Sketch, period: float | None = None) -> np.ndarray:
    """0.9 · min(σ, IQR/1.349) · n^(−1/5): Silverman (1986), equation 3.31."""
    return 0.9 * _scale(sketch, period) * sketch.size**-0.2


def scott(sketch: Sketch, period: float | None = None) -> np.ndarray:
    """1.059 · min(σ, IQR/1.349) · n^(−1/5): the best bandwidth if the data is normal."""
    return 1.059 * _scale(sketch, period) * sketch.size**-0.2


def sheather_jones(sketch: Sketch, period: float | None = None) -> np.ndarray:
    """The solve-the-equation plug-in of Sheather and Jones (1991).

    Tied values look like infinite curvature and would drive it to zero. So it ignores masses, and
    on rounded data it stays wide enough to bridge the gaps between values.
    """
    sketch = sketch.only(~sketch.is_mass)
    scale, found = _scale(sketch, period), np.empty(len(sketch))
    sizes = 2 ** np.clip(np.ceil(np.log2(8 * sketch.count)), 9, 13).astype(int)
    for curves, size in batches(sizes, 4 * IN_CACHE):
        own = sketch.take(curves)
        found[curves] = _solve(*_spectrum(own, scale[curves], size, period), own.size)
    return np.maximum(found * scale, 0.75 * sketch.step)


RULES = {"sheather-jones": sheather_jones, "silverman": silverman, "scott": scott}


def _scale(sketch: Sketch, period: float | None) -> np.ndarray:
    scale = np.minimum(sketch.deviation, sketch.core[2])
    if not period:
        return scale
    # A peak may lie across the period's ends. Then the circular deviation is the smaller.
    resultant = np.abs(sketch.mean(np.exp(2j * math.pi / period * sketch.x)))
    circular = np.sqrt(-2 * np.log(np.clip(resultant, 1e-300, 1 - 1e-15)))
    return np.minimum(scale, circular * period / (2 * math.pi))


def _spectrum(
    sketch: Sketch, scale: np.ndarray, size: int, period: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The power spectrum of each curve's rows on a circle, and its length in units of the scale.

    Unless the data is cyclic, the circle is so long that its ends do not meet.
    """
    low, high, _ = sketch.core
    fence = np.inf if period else 5 * (high - low)
    is_near = (sketch.x >= sketch.layout.repeat(low - fence)) & (
        sketch.x <= sketch.layout.repeat(high + fence)
    )
    near = sketch.only(is_near)
    curve, (start, stop) = near.layout.curve, near.ends
    length = np.full(len(sketch), period or stop - start + 8 * scale)
    left, part = np.divmod((near.x - start[curve]) / length[curve] * size, 1)
    at = np.array([left, left + 1]).astype(int) % size + curve * size
    shares = np.array([1 - part, part]) * (near.weight / sketch.total[curve])
    lattice = np.bincount(at.ravel(), shares.ravel(), len(sketch) * size).reshape(-1, size)
    far = sketch.layout.sum(sketch.weight_squared * ~is_near) / sketch.total**2  # each is alone
    power = np.abs(np.fft.rfft(lattice)) ** 2 + far[:, None]
    return power * (sketch.size / np.maximum(sketch.size - 1, 1))[:, None], length / scale


def _solve(power: np.ndarray, length: np.ndarray, n: np.ndarray) -> np.ndarray:
    squares = np.arange(power.shape[1], dtype=float) ** 2
    first = 2 * math.pi / length  # the lowest frequency
    weighted = {order: power * squares ** (order // 2) for order in (4, 6)}

    def curvature(order: int, pilot: np.ndarray) -> np.ndarray:
        """∫ (the density's derivative of half this order)², by Parseval's theorem."""
        decay = 0.5 * (pilot * first) ** 2
        used = max(2, int(np.searchsorted(squares, 50 / max(decay.min(), 1e-99))))
        damping = np.exp(-np.minimum(np.outer(decay, squares[:used]), 100))
        total = np.einsum("ck,ck->c", weighted[order][:, :used], damping)
        return np.maximum(2 * total * first**order / length, 1e-100)

    ratio = curvature(4, 1.24 * n ** (-1 / 7)) / curvature(6, 1.23 * n ** (-1 / 9))
    bandwidth = 1.144 * n**-0.2  # the most that any density calls for, so the widest root is found
    is_settled, finest = np.zeros(len(n), bool), length / power.shape[1]
    for _ in range(100):
        pilot = np.maximum(1.357 * ratio ** (1 / 7) * bandwidth ** (5 / 7), finest)
        better = np.minimum((2 * math.sqrt(math.pi) * n * curvature(4, pilot)) ** -0.2, length / 8)
        change, bandwidth = better / bandwidth - 1, np.where(is_settled, bandwidth, better)
        if (is_settled := is_settled | (np.abs(change) < 1e-4)).all():
            break
    return bandwidth
