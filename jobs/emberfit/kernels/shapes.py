"""The kernels K(u), each as its Taylor series about any point.

A series is a list of coefficient arrays, lowest power first. For a compact kernel it ends, so a
bin's power sums give its kernel sum exactly.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np

Series = list[np.ndarray]


@dataclass(frozen=True)
class Kernel:
    expand: Callable[[np.ndarray, np.ndarray], Iterable[np.ndarray]]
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

    @np.errstate(all="ignore")  # far outside the support
    def __call__(self, u: np.ndarray) -> np.ndarray:
        return np.where(np.abs(u) <= self.support, self.series(u, np.sign(u), 1)[0], 0.0)

    def series(self, u: np.ndarray, side: np.ndarray, terms: int) -> Series:
        return list(islice(self.expand(u, side), terms))

    def reach(self, bandwidth: np.ndarray) -> np.ndarray:
        """The greatest distance, as a float, at which a row has weight."""
        edge = self.support * bandwidth
        return edge if self.closed else np.nextafter(edge, 0)

    @property
    def per_gaussian(self) -> float:
        """The bandwidth that smooths as much as a Gaussian's of 1 (Marron and Nolan, 1988)."""
        return (2 * math.sqrt(math.pi) * self.roughness / self.variance**2) ** 0.2


def plus(first: Series, second: Series) -> Series:
    return [left + right for left, right in zip_longest(first, second, fillvalue=np.zeros(()))]


def times(first: Series, second: Series, terms: int | None = None) -> Series:
    """The product of two series, or its first terms."""
    product: Series = []
    for i, left in enumerate(first[:terms]):
        for j, right in enumerate(second[: terms and terms - i]):
            if i + j < len(product):
                product[i + j] = product[i + j] + left * right
            else:
                product.append(left * right)
    return product


def _parabola(u: np.ndarray, height: float) -> Series:
    # Factored, so that the small weights near the edge keep their digits.
    return [height * (1 - u) * (1 + u), -2 * height * u, np.array(-height)]


def _gaussian(u: np.ndarray, side: np.ndarray) -> Iterator[np.ndarray]:
    before, term = np.zeros(()), np.exp(-0.5 * u * u) / math.sqrt(2 * math.pi)
    for power in range(1, _GAUSSIAN_DEGREE + 2):  # the recurrence of Hermite's polynomials
        yield term
        before, term = term, (u * term + before) / -power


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
