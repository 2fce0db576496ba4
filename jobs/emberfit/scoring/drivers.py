"""The readings that make a unit urgent, in words.

They are the largest effects of one pair of walks from training's median row. That ranks the columns
at a small part of what `--explain` costs.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from emberfit.dataset.partitions import numbers
from emberfit.ingest.cells.masks import Mask
from emberfit.scoring.background import background
from emberfit.scoring.explain import Walks
from emberfit.scoring.model import Model
from emberfit.scoring.signature import Signature
from emberfit.spec.data import ColumnType

UNITS = 200
"""How many of the most urgent get their drivers."""
_MOST = 3
_LEAST_EFFECT, _LEAST_SHARE = 0.002, 0.1
"""Smaller effects are not worth naming: in risk or as a share of life, and beside the largest."""


def drivers(model: Model, rows: pa.Table, lasts: Mask) -> list[str | None]:
    """For the `lasts` among sound rows that have their lives and are in order of unit and time."""
    pipeline, random, keys = model.pipeline, np.random.default_rng(0), model.key_columns
    fixed = keys if model.needs_history else []
    types = {n: model.trained.columns[n].read_as for n in model.signature.types if n not in fixed}
    usual, output = usual_row(model.signature, types), model.urgency
    walks = replace(
        Walks.draw(pipeline, usual, fixed, random), output=pipeline.outputs.index(output)
    )
    estimates = pipeline.estimates(rows, model.threads, lasts)[walks.output]
    effects = walks.changes(rows, estimates, model.threads, lasts).T
    if output == "prediction":  # a life, which is the more urgent the shorter it is
        effects = -effects / np.maximum(np.abs(estimates - effects.sum(axis=1)), 1e-300)[:, None]
    return [
        _in_words(
            dict(zip(usual.column_names, own, strict=True)), rows[last : last + 1], usual, keys
        )
        for last, own in zip(np.flatnonzero(lasts), effects, strict=True)
    ]


def usual_row(signature: Signature, types: dict[str, ColumnType]) -> pa.Table:
    """Each column's median in training, however many of its cells were empty."""
    found = signature.distributions.items()
    whole = {name: own.model_copy(update={"missing": 0}) for name, own in found}
    signature = signature.model_copy(update={"distributions": whole})
    return background(signature, types, 1, np.random.default_rng(0))


def _in_words(
    effects: dict[str, float], row: pa.Table, usual: pa.Table, keys: list[str]
) -> str | None:
    least = max(_LEAST_EFFECT, _LEAST_SHARE * max(effects.values(), default=0))
    names = [name for name in effects if effects[name] >= least and name not in keys]
    names.sort(key=effects.__getitem__, reverse=True)
    return "; ".join(_reading(name, row[name], usual[name]) for name in names[:_MOST]) or None


def _reading(name: str, now: pa.ChunkedArray, usual: pa.ChunkedArray) -> str:
    if now.null_count or _written(now) == _written(usual):
        return f"{name} in earlier rows"
    return f"{name} = {_written(now)} (usually {_written(usual)})"


def _written(cell: pa.ChunkedArray) -> str:
    if cell.null_count:
        return "empty"
    is_number = pa.types.is_floating(cell.type)
    return f"{float(f'{numbers(cell)[0]:.3g}'):g}" if is_number else str(cell[0])[:40]
