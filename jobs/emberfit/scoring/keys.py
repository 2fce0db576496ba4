"""A row's key as one number, which is the same however a file spells or types the key."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from emberfit.dataset.columns import folded
from emberfit.dataset.hashing import mix, value_bits
from emberfit.errors import DataError, did_you_mean
from emberfit.ingest.cells.column import as_text
from emberfit.ingest.cells.dates import UTC
from emberfit.ingest.cells.spelling import spelling_key

_MOST_DIGITS = 40
"""Past this, a number such as the hexadecimal id 12e45678 is not written out."""


def find_column(name: str | None, columns: Iterable[str]) -> str | None:
    """The table's own spelling of the name."""
    return next((own for own in columns if name and folded(own) == folded(name)), None)


def require_key(key: Sequence[str], columns: Sequence[str], location: str) -> None:
    for name in key:
        if not find_column(name, columns):
            as_list = f"Write several as a list: 'data.key=[{name}]'." if "," in name else ""
            raise DataError(
                f"{location} has no column {name!r} (named in data.key). "
                f"{as_list or did_you_mean(name, columns)}"
            )


def key_hashes(table: pa.Table, key: Sequence[str]) -> pa.Array:
    """Null where a part of the key is missing. Logs store these, so they must never change."""
    hashes, missing = np.zeros(len(table), np.int64), np.zeros(len(table), bool)
    for name in sorted(key, key=folded):
        cells = table[find_column(name, table.column_names)].combine_chunks()
        missing |= cells.is_null().to_numpy(zero_copy_only=False)
        if len(values := cells.dictionary_encode()) > values.null_count:
            bits = value_bits(pa.chunked_array([_plain(values.dictionary)]))
            hashes = mix(hashes, bits[values.indices.fill_null(0)])
    return pa.array(hashes, mask=missing)


def _plain(values: pa.Array) -> pa.Array:
    """As text in one spelling. A date equals its midnight."""
    if pa.types.is_temporal(values.type):
        return as_text(values.cast(UTC))
    if pa.types.is_integer(values.type):
        return as_text(values)
    return pa.array(map(_plain_text, as_text(values).to_pylist()), pa.string())


def _plain_text(text: str) -> str:
    found = spelling_key(normalize("NFC", text))
    if not isinstance(found, Decimal) or abs(found.adjusted()) > _MOST_DIGITS:
        return str(found)
    digits = f"{found:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
