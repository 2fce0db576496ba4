"""A candidate against the champion, on the candidate's test rows that the champion never saw."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.engine.shuffle import shuffle
from emberfit.models.pipeline import Pipeline
from emberfit.runs.folder import Run
from emberfit.runs.gate import Contest
from emberfit.runs.manifest import MANIFEST
from emberfit.spec.data import ColumnType
from emberfit.tables import ingested
from emberfit.tables.checks import alike
from emberfit.tables.hashing import row_keys
from emberfit.tables.parts import list_parts, numbers, read_part
from emberfit.tables.plan import CELL, SERIES, Cell, Plan, with_their_lives

_KEYS_PER_TASK = 1_000_000
_ERRORS = pa.schema(
    dict.fromkeys(("key", "life", "rows"), pa.int64())
    | dict.fromkeys(("candidate", "champion"), pa.float64())
)
_BY_HAND = "The two cannot be compared, so only `emberfit promote` can replace it."


def hold_contest(run: Run, candidate: Pipeline, champion: Pipeline, champions_run: str) -> Contest:
    if not (UPath(champions_run) / "refit" / MANIFEST).exists():
        reason = f"The champion's run, {champions_run}, is gone with its record of training rows."
        return Contest(0, obstacle=f"{reason} {_BY_HAND}")
    if changed := _changed(run, champion.key_columns):
        reason = f"The champion needs the column {changed!r}, which is now missing or retyped."
        return Contest(0, obstacle=f"{reason} {_BY_HAND}")

    plan = Plan.model_validate(run.summary("split")["plan"])
    match, rows = _Match(plan, candidate, champion), ingested.row_count(run)
    sources = [(part, True) for part in list_parts(run.folder / "split" / "rows")]
    sources += [(part, False) for part in list_parts(UPath(champions_run) / "refit" / "seen")]
    spark, buckets = run.spark_for(rows * len(candidate.inputs)), 2 + rows // _KEYS_PER_TASK
    lives = pd.concat(shuffle(spark, sources, match.read, match.add_up, buckets))
    fair = lives.groupby(level=0).sum()
    if plan.by == "unit":  # a model that trained on a part of a life knows that life
        fair = fair[fair["seen"] == 0]
    count, errors = int(fair["rows"].sum()), fair[["candidate", "champion"]].sum()
    return Contest(count, *np.sqrt(errors / count).tolist()) if count else Contest(0)


def _changed(run: Run, needed: dict[str, ColumnType]) -> str | None:
    """The first of the champion's columns that it could not read in this run's table."""
    now = ingested.profiles(run)
    changed = (n for n, kind in needed.items() if n not in now or not alike(now[n].type, kind))
    return next(changed, None)


@dataclass(frozen=True)
class _Match:
    """A shuffle by the champion's key, in which test rows meet the keys that it trained on."""

    plan: Plan
    candidate: Pipeline
    champion: Pipeline

    def read(self, source: tuple[str, bool]) -> Iterator[tuple[pa.Table, np.ndarray]]:
        part, is_candidates = source
        table = read_part(part)
        table = self._errors(table) if is_candidates else table
        yield table, table["key"].to_numpy()

    def add_up(self, bucket: int, table: pa.Table) -> pd.DataFrame:
        """For each life: how many rows the champion saw, and the others' squared errors."""
        table = pa.concat_tables([_ERRORS.empty_table(), table], promote_options="default")
        is_test = table["life"].is_valid()
        rows, trained = table.filter(is_test).to_pandas(), table["key"].filter(pc.invert(is_test))
        seen, sums = rows["key"].isin(trained.to_numpy()), rows[["rows", "candidate", "champion"]]
        return sums.mask(seen, 0, axis=0).assign(seen=seen).groupby(rows["life"]).sum()

    def _errors(self, table: pa.Table) -> pa.Table:
        """Of the test rows, with the rest of their lives, which count for nothing.

        As in the search, remaining life is judged on rows in service, not on the easy early ones.
        """
        cells = [code for code in self.plan.cells("test") if Cell.of(code).scored]
        table = with_their_lives(table, cells)
        judged = np.isin(table[CELL].to_numpy(), cells)
        actual = numbers(table[self.candidate.target])
        errors = [
            np.where(judged, (numbers(model.predict(table)["prediction"]) - actual) ** 2, 0)
            for model in (self.candidate, self.champion)
        ]
        life = table[SERIES] if self.plan.by == "unit" else np.zeros(len(table), int)
        keys = row_keys(table, self.champion.key_columns)
        return pa.table([keys, life, judged.astype(int), *errors], _ERRORS)
