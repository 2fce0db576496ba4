"""Recognising a category or a unit however it is spelt: `south` for `South`, 2134 for `02134`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_THOUSANDS = re.compile(r"(?<=\d)[,' ](?=\d{3}\b)")


def spelling_key(text: str) -> str | Decimal:
    """Equal for texts that differ in letter case or spacing, or that are the same number."""
    with suppress(InvalidOperation):
        if (number := Decimal(_THOUSANDS.sub("", text))).is_finite():
            return number
    return " ".join(text.casefold().split())


def positions_in(known: Sequence[str], values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Each value's position: of its own spelling, or else of the first alike. −1 for neither."""
    texts = values.cast(pa.string())
    found = pc.index_in(texts, pa.array(known, pa.string()))
    if found.null_count > texts.null_count:
        odd, by_key = texts.filter(found.is_null()).drop_null().unique(), _by_key(tuple(known))
        alike = pa.array([by_key.get(spelling_key(text)) for text in odd.to_pylist()], pa.int32())
        found = pc.coalesce(found, alike.take(pc.index_in(texts, odd)))
    return found.fill_null(-1).to_numpy()


def respelt(values: pa.Array | pa.ChunkedArray, known: Sequence[str]) -> pa.ChunkedArray:
    """The values as text, in the known spelling where there is one."""
    positions = positions_in(known, values)
    spelt = pa.array(known, pa.string()).take(pa.array(positions, mask=positions < 0))
    return pc.coalesce(pa.chunked_array([spelt]), values.cast(pa.string()))


@lru_cache(maxsize=64)
def _by_key(known: tuple[str, ...]) -> dict[str | Decimal, int]:
    return {spelling_key(text): at for at, text in reversed(list(enumerate(known)))}
