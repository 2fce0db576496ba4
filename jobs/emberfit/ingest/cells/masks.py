"""Small helpers over Arrow arrays of text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def mask(flags: pa.Array) -> Mask:
    """A null counts as false."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def present(values: pa.Array) -> Mask:
    return mask(values.is_valid())


def matches(cells: pa.Array, pattern: str) -> Mask:
    return mask(pc.match_substring_regex(cells, pattern))


def among(cells: pa.Array, choices: list[str] | tuple[str, ...]) -> Mask:
    return mask(pc.is_in(cells, pa.array(choices, pa.string())))


def only(values: pa.Array, keep: Mask) -> pa.Array:
    """The values, with nulls where `keep` is false."""
    return values if keep.all() else pc.if_else(keep, values, pa.scalar(None, values.type))


def groups(cells: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """The pattern's named groups: null where a cell does not match, empty where left out."""
    found = pc.extract_regex(cells, pattern)
    return dict(zip(found.type.names, found.flatten(), strict=True))


def cast_all(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The cells as this type, if every one converts."""
    try:
        cells[:32].cast(kind)  # Arrow would go on through a column that is all failures
        return cells.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
