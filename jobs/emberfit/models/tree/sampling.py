"""The rows from which MLlib takes a tree's thresholds, drawn with no JVM.

With the same rows, a tree is the same whether one task grew it or MLlib did. That takes the JVM's
own generators: `java.util.Random` seeds each partition, and Spark's xorshift draws its rows.
"""

from collections.abc import Iterator
from itertools import accumulate, takewhile
from math import log, log1p

import numpy as np
from sklearn.utils import murmurhash3_32

FEWEST_ROWS = 10_000
_SPARSE = 0.4
"""Up to this share Spark draws the gaps between rows, and past it a number for every row."""
_SCALA_ARRAY_SEED = 0x3C074A61


def sample_share(rows: int, bins: int) -> float:
    return min(1.0, max(bins**2, FEWEST_ROWS) / rows)


def partition_seeds(seed: int) -> Iterator[int]:
    first = _signed(next(_xorshift(seed)))
    words = _java_random(first)
    return ((high << 32) + low for high, low in zip(words, words, strict=True))


def sampled_rows(rows: int, share: float, seed: int) -> np.ndarray:
    """Positions within one partition."""
    if share == 1:
        return np.arange(rows)
    uniforms = _uniforms(seed)
    if share > _SPARSE:
        return np.flatnonzero(np.fromiter(uniforms, float, rows) <= share)
    steps = (1 + int(log(max(u, 5e-11)) / log1p(-share)) for u in uniforms)
    return np.fromiter(takewhile(lambda end: end <= rows, accumulate(steps)), int) - 1


def _uniforms(seed: int) -> Iterator[float]:
    states = _xorshift(seed)
    for high, low in zip(states, states, strict=True):
        yield (high % 2**26 * 2**27 + low % 2**27) / 2**53


def _xorshift(seed: int) -> Iterator[int]:
    key = (seed % 2**64).to_bytes(8)
    low = murmurhash3_32(key, _SCALA_ARRAY_SEED, positive=True)
    state = murmurhash3_32(key, low, positive=True) << 32 | low
    while True:
        state ^= (state << 21) % 2**64
        state ^= state >> 35
        state ^= (state << 4) % 2**64
        yield state


def _java_random(seed: int) -> Iterator[int]:
    multiplier = 0x5DEECE66D
    state = seed ^ multiplier
    while True:
        state = (state * multiplier + 11) % 2**48
        yield _signed(state >> 16)


def _signed(value: int) -> int:
    """The low 32 bits as a Java int."""
    return (value + 2**31) % 2**32 - 2**31
