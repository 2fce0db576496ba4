"""refit: once the recipe has been judged, fit it on every labelled row of data.train."""

from collections.abc import Iterator
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.engine.tasks import flat_map_reduce
from emberfit.features.dataset import Dataset
from emberfit.models.pipeline import Pipeline
from emberfit.models.problem import Problem
from emberfit.models.recipe import Recipe
from emberfit.report.formats import number
from emberfit.runs.folder import Run, Summary
from emberfit.spec.regression import RegressionSpec
from emberfit.stages import features
from emberfit.tables import ingested
from emberfit.tables.parts import part_path, read_part, write_part
from emberfit.tables.plan import CELL, KEY, SIDES


def run(run: Run, out: UPath) -> Summary:
    spec, split, data = run.spec_as(RegressionSpec), run.summary("split"), features.dataset(run)
    chosen, model = run.summary("select")["result"], Pipeline.load(run.folder / "select" / "model")
    cells = data.plan.cells(*SIDES[:-1] if split["test_file"] else SIDES)
    if cells != data.plan.final().train:
        problem = Problem.whole(run.spark, spec, features.fitted(run, cells), out)
        recipe = Recipe.parse(chosen["model"])
        model = recipe.fit(problem, model.intervals, model.key_columns, split["time"])
    model.save(out / "model")

    rows = data.plan.rows(cells)
    latest = _record_rows(run, data, cells, split["time"], out / "seen")
    through = f", through {split['time']} {latest}" if latest is not None else ""
    return {
        "cells": cells,
        "rows": rows,
        "label_mean": ingested.profiles(run)[spec.target].mean,
        "result": chosen | {"trained_through": latest},
        "headline": [
            f"The final model learned from all {rows:,} labelled rows{through}",
            *_describe_correction(model),
        ],
    }


def _describe_correction(model: Pipeline) -> list[str]:
    if not (correction := model.correction):
        return []
    shift = model.label_scale * correction.shift
    side, change = ("above", "raised") if shift > 0 else ("below", "lowered")
    return [
        f"The latest rows lie {number(abs(shift))} {side} its fit, so later ones are {change} by "
        + ("as much" if correction.damping == 1 else "up to as much")
    ]


def _record_rows(
    run: Run, data: Dataset, cells: list[int], time: str | None, folder: UPath
) -> object:
    """Write their keys, so that the model is never judged on them. Returns their latest time."""

    def record(number: int) -> Iterator[list[Any]]:
        table = read_part(data.parts[number], [KEY, CELL, *filter(None, [time])])
        table = table.filter(np.isin(table[CELL].to_numpy(), cells))
        write_part(part_path(folder, number), pa.table({"key": table[KEY]}))
        yield [pc.max(table[time]).as_py() if time else None]

    latest = flat_map_reduce(run.spark, record, add, range(len(data.parts)))
    return max((time for time in latest if time is not None), default=None)
