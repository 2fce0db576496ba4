"""The service list: a row for each unit in service, the most urgent first."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.dataset.partitions import numbers
from emberfit.ingest.cells.masks import Mask, mask
from emberfit.ingest.lives import failures
from emberfit.ingest.lives.failures import TIME, UNIT
from emberfit.ingest.side_tables.cells import Spellings
from emberfit.scoring.memory import RECENT_ROWS
from emberfit.scoring.model import LACKS_HISTORY, Model
from emberfit.scoring.names import output_names

FOLDER = "latest"
RUNNING, FAILED, SERVICED = "running", "failed", "serviced"
SILENT_STEPS, SILENT_DAYS = 10, 3
"""A unit is out of service once it has missed so many readings, for longer than a weekend."""

_MANY_UNITS = 10
_STEP, _FLAGGED, _AS_NEW = "step", "flagged", "as new: "


def ends_of_lives(keys: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For each unit, the positions of its latest life's first and last sound rows.

    A unit with no sound row has its last row for both. `keys` is in order of unit and time.
    """
    has_sound = keys["sound"].groupby(keys["unit"]).transform("any")
    usable = keys[keys["sound"] | ~has_sound]
    lasts = usable.drop_duplicates("unit", keep="last")
    firsts = usable.drop_duplicates(["unit", "life"]).drop_duplicates("unit", keep="last")
    return firsts.index.to_numpy(), lasts.index.to_numpy()


def summarise_units(
    model: Model, rows: pa.Table, keys: pd.DataFrame, as_new: pa.Table, latest: pa.Table
) -> pa.Table:
    """What `ServiceList.of` needs of some units, given the estimates at the `ends_of_lives`."""
    (unit, time), lasts = model.key_columns, ends_of_lives(keys)[1]
    by_unit, index = keys["unit"], keys["unit"].to_numpy()[lasts]
    last_times = keys[keys["sound"]].groupby("unit").tail(RECENT_ROWS).groupby("unit")["time"]
    steps = (last_times.max() - last_times.min()) / (last_times.size() - 1)
    flags = mask(rows[model.failure]) if model.failure in rows.column_names else False
    flagged = keys["time"].where(keys["time"].notna() & flags).groupby(by_unit).max()
    columns = {"unit": rows[unit].take(lasts), "time": rows[time].take(lasts)}
    columns |= dict(zip(latest.column_names, latest.columns, strict=True))
    columns |= {_AS_NEW + name: as_new[name] for name in model.pipeline.outputs}
    extra = {_STEP: steps, _FLAGGED: flagged}
    return pa.table(columns | {name: own.reindex(index).to_numpy() for name, own in extra.items()})


@dataclass(frozen=True)
class ServiceList:
    table: pa.Table
    """`unit`, `time`, the estimates and `status`."""
    out_of_service: list[str]

    @classmethod
    def of(cls, model: Model, units: pa.Table, events: pa.Table | None) -> "ServiceList":
        silent = _is_silent(units)
        left_out = sorted(units["unit"].filter(silent).cast(pa.string()).to_pylist())
        units = units.filter(~silent)
        status = _status(units, events)
        table = _estimates(model, units, status != RUNNING)
        table = table.append_column("status", pa.array(status, pa.string()))
        order = [(model.urgency, "ascending" if model.urgency == "prediction" else "descending")]
        return cls(
            table.sort_by([*order, ("prediction", "ascending"), ("unit", "ascending")]), left_out
        )

    def running(self, most: int) -> list[str]:
        """The most urgent units whose estimates come from their readings."""
        table = self.table
        own = mask(pc.equal(table["status"], RUNNING)) & mask(table["prediction"].is_valid())
        return table["unit"].filter(own)[:most].cast(pa.string()).to_pylist()

    def with_drivers(self, drivers: dict[str, str], outputs: Sequence[str]) -> pa.Table:
        """The list, with `status` and `drivers` straight after these outputs."""
        units = self.table["unit"].cast(pa.string()).to_pylist()
        table = self.table.append_column("drivers", pa.array(map(drivers.get, units), pa.string()))
        first = ["unit", "time", *outputs, "status", "drivers"]
        return table.select([*first, *(name for name in table.column_names if name not in first)])


def named_as_input(model: Model, listed: pa.Table) -> pa.Table:
    added = listed.column_names[2:]
    return listed.rename_columns([*output_names(model.key_columns, added), *added])


def _is_silent(units: pa.Table) -> Mask:
    """Only a calendar tells that a unit's readings have stopped."""
    steps, lasts = numbers(units[_STEP]), numbers(units["time"])
    if not pa.types.is_temporal(units["time"].type) or np.isnan(steps).all():
        return np.zeros(len(units), bool)
    newest = np.sort(lasts)[-2 if len(units) >= _MANY_UNITS else -1]  # one may be a typing error
    return newest - lasts > np.maximum(
        SILENT_STEPS * np.fmax(steps, np.nanmedian(steps)), SILENT_DAYS
    )


def _status(units: pa.Table, events: pa.Table | None) -> np.ndarray:
    """What, if anything, has ended each unit's life since its last reading."""
    lasts = numbers(units["time"])
    status = np.where(numbers(units[_FLAGGED]) >= lasts, FAILED, RUNNING).astype(object)
    if events is not None:
        known = Spellings(events[UNIT])
        ends = pd.DataFrame({"at": numbers(events[TIME]), "failed": events[failures.FAILED]})
        ends = ends.assign(unit=known.codes(events[UNIT])).sort_values(["at", "failed"])
        last_ends = ends.groupby("unit").last().reindex(known.codes(units["unit"]))
        kinds = np.where(last_ends["failed"].eq(True), FAILED, SERVICED)
        status = np.where(last_ends["at"] >= lasts, kinds, status)
    return status


def _estimates(model: Model, units: pa.Table, ended: Mask) -> pa.Table:
    """A life that has no reading yet gets the fleet's median at the start of a life."""
    lacking = mask(pc.equal(units["problem"], LACKS_HISTORY))
    columns = {name: units[name] for name in ("unit", "time")}
    for name in model.outputs.names:
        blank = pa.scalar(None, units[name].type)
        own = units[name] if name == "problem" else pc.if_else(lacking, blank, units[name])
        is_estimate = name in model.pipeline.outputs
        as_new = pc.quantile(units[_AS_NEW + name])[0] if is_estimate else blank
        columns[name] = pc.if_else(ended, as_new, own)
    return pa.table(columns)
