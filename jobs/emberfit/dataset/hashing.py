"""Hashes of rows' values. Models store them, so they must never change."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from emberfit.dataset.partitions import numbers

_EXACT_IN_A_DOUBLE = 2**53
_CACHED = 2**14  # values that stay in the processor's cache


def row_keys(table: pa.Table, columns: Iterable[str]) -> np.ndarray:
    """The same whatever the columns' order, and whether 1 was stored as 1.0."""
    keys = np.zeros(table.num_rows, np.int64)
    for name in sorted(columns, key=str.casefold):
        keys = mix(keys, value_bits(table[name]))
    return keys


def mix(keys: np.ndarray, more: np.ndarray | int) -> np.ndarray:
    """SplitMix64's finaliser, over the sum."""
    bits = (keys + more).view(np.uint64)
    for start in range(0, len(bits), _CACHED):
        own = bits[start : start + _CACHED]
        own += np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            own ^= own >> np.uint64(shift)
            own *= np.uint64(factor)
        own ^= own >> np.uint64(31)
    return bits.view(np.int64)


def uniform(keys: np.ndarray, seed: int) -> np.ndarray:
    """A number from 0 up to 1 for each key."""
    return (mix(keys, seed).view(np.uint64) >> np.uint64(11)) / _EXACT_IN_A_DOUBLE


def value_bits(column: pa.ChunkedArray) -> np.ndarray:
    """64 bits that are equal where the values are."""
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        encoded = column.combine_chunks().fill_null("").dictionary_encode()
        words = encoded.dictionary.to_numpy(zero_copy_only=False)
        return pd.util.hash_array(words, categorize=False).view(np.int64)[encoded.indices]
    values = numbers(column) + 0.0  # which turns −0 into 0
    bits = values.view(np.int64)
    bits[np.isnan(values)] = -1  # which is a NaN too
    if pa.types.is_integer(column.type):
        return np.where(np.abs(values) < _EXACT_IN_A_DOUBLE, bits, column.fill_null(0).to_numpy())
    return bits
