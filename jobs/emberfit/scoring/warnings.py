"""Why a row's prediction deserves doubt: it has a value unlike any that the model learned from."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.dataset.columns import moment_of
from emberfit.dataset.partitions import numbers
from emberfit.features.encode import Encoder
from emberfit.ingest.cells.masks import Mask, only, present
from emberfit.ingest.cells.spelling import positions_in
from emberfit.scoring.signature import Signature

FAR = 0.5
"""How far outside training's range a value may lie, as a share of that range."""


def warnings_for(table: pa.Table, encoder: Encoder, signature: Signature) -> pa.Array:
    """Each row's reasons, or null."""
    warnings = pa.nulls(len(table), pa.string())
    for name, odd, reason in _oddities(table, encoder, signature):
        if odd.any():
            cells = only(table[name].combine_chunks(), odd).cast(pa.string())
            cells = only(cells.fill_null(""), odd)
            own = _joined(f"{name}: '", pc.utf8_slice_codeunits(cells, 0, 60), f"' {reason}")
            warnings = pc.coalesce(_joined(warnings, "; ", own), warnings, own)
    return warnings


def _oddities(
    table: pa.Table, encoder: Encoder, signature: Signature
) -> Iterator[tuple[str, Mask, str]]:
    for join in signature.side_plan.joins:
        if join.columns:
            found = np.logical_or.reduce([present(table[name]) for name in join.columns])
            yield next(iter(join.keys)), ~found, f"has no attributes in {join.name}"
    for name in encoder.categories:
        cells = table[name].combine_chunks()
        unseen = present(cells) & (positions_in(encoder.seen(name), cells) < 0)
        yield name, unseen, "was not seen in training"
    for name in (*encoder.numeric, *encoder.dates):
        values, (low, high) = numbers(table[name]), signature.range_of(name)
        ignored = np.abs(values) >= encoder.limit(name)
        yield name, ignored, "is far outside training's range, and counts as missing"
        if low < high:  # a constant has no effect
            margin = FAR * high - FAR * low
            ends = [_written(end, name in encoder.dates) for end in (low, high)]
            far = np.logical_or(values < low - margin, values > high + margin)
            yield name, far & ~ignored, "is far outside training's range, {} to {}".format(*ends)


def _written(value: float, is_date: bool) -> str:
    return f"{moment_of(value):%Y-%m-%d}" if is_date else f"{value:.6g}"


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
