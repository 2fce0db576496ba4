"""The kernels K(u), each as its Taylor series about any point.

A series is a list of coefficient arrays, lowest power first. For a compact kernel it ends, so a
bin's power sums give its kernel sum exactly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

Series = list[np.ndarray]


@dataclass(frozen=True)
class Kernel:
    expand: Callable[[np.ndarray, np.ndarray], Series]
    """The series about u, given the side of the centre (−1 or 1) that the rows are on."""
    degree: int
    variance: float
    """∫ u² K(u) du."""
    roughness: float
    """∫ K(u)² du."""
    support: float = 1.0
    """Rows further than this many bandwidths away add nothing."""
    compact: bool = True
    closed: bool = False
    """Whether a row at the very edge has any weight."""
    bent: bool = False
    """Whether the two sides of the centre have different formulas."""

    def __call__(self, u: np.ndarray) -> np.ndarray:
        return np.where(np.abs(u) <= self.support, self.expand(u, np.sign(u))[0], 0.0)

    def reach(self, bandwidth: float) -> float:
        """The greatest distance, as a float, at which a row has weight."""
        edge = self.support * bandwidth
        return edge if self.closed else math.nextafter(edge, 0)

    @property
    def per_gaussian(self) -> float:
        """The bandwidth that smooths as much as a Gaussian's of 1 (Marron and Nolan, 1988)."""
        return (2 * math.sqrt(math.pi) * self.roughness / self.variance**2) ** 0.2


def plus(first: Series, second: Series) -> Series:
    return [left + right for left, right in zip_longest(first, second, fillvalue=np.zeros(()))]


def times(first: Series, second: Series) -> Series:
    """The product of two series."""
    product = [np.zeros(())] * (len(first) + len(second) - 1)
    for i, left in enumerate(first):
        for j, right in enumerate(second):
            product[i + j] = product[i + j] + left * right
    return product


def _parabola(u: np.ndarray, height: float) -> Series:
    # Factored, so that the small weights near the edge keep their digits.
    return [height * (1 - u) * (1 + u), -2 * height * u, np.array(-height)]


def _gaussian(u: np.ndarray, side: np.ndarray) -> Series:
    series = [np.exp(-0.5 * u * u) / math.sqrt(2 * math.pi)]
    series.append(-u * series[0])
    for power in range(2, _GAUSSIAN_DEGREE + 1):  # the recurrence of Hermite's polynomials
        series.append((u * series[-1] + series[-2]) / -power)
    return series


_GAUSSIAN_DEGREE = 7
"""In bins of h/8, a row's weight is right to 1e-7 of itself even eight bandwidths away."""

KERNELS = {
    "epanechnikov": Kernel(lambda u, side: _parabola(u, 3 / 4), 2, 1 / 5, 3 / 5),
    "uniform": Kernel(lambda u, side: [np.array(0.5)], 0, 1 / 3, 1 / 2, closed=True),
    "triangular": Kernel(lambda u, side: [1 - side * u, -side], 1, 1 / 6, 2 / 3, bent=True),
    "biweight": Kernel(
        lambda u, side: times(_parabola(u, 15 / 16), _parabola(u, 1)), 4, 1 / 7, 5 / 7
    ),
    "gaussian": Kernel(
        _gaussian, _GAUSSIAN_DEGREE, 1, 0.5 / math.sqrt(math.pi), support=12, compact=False
    ),
}
