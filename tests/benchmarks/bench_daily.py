"""A scoring job's run for one new day of 2,000 units, after 100 days and after 1,000.

The earlier days are scored by one run, and then as many run folders are put beside it as a job
that ran daily would have left.
"""

import shutil
from datetime import UTC

import numpy as np
import pandas as pd
from tests.benchmarks.harness import FOLDER, SCALE, Row, measure

from emberfit.spec.load import parse_spec
from emberfit.spec.pipeline import Trigger
from emberfit.stages.runner import result, run_pipeline
from emberfit.workspace import Workspace

UNITS, REPEATS = max(20, int(2000 * SCALE)), 3
DAYS = pd.date_range("2024-01-01", periods=1010)
ROOT = FOLDER / "daily"


def _left(units, day):
    """Lives last 200 days, and start on different ones."""
    return 199 - (day + 37 * units) % 200


def _readings(day, count=UNITS):
    units, random = np.arange(count), np.random.default_rng(day)
    wear = np.exp(-_left(units, day) / 30)
    sensors = {f"s{at}": (at * wear + random.normal(size=count)).round(3) for at in range(5)}
    return pd.DataFrame({"unit": units, "day": DAYS[day], **sensors})


def _write_failures(days):
    day, unit = np.nonzero(_left(np.arange(UNITS), np.arange(days)[:, None]) == 0)
    pd.DataFrame({"unit": unit, "day": DAYS[day]}).to_csv(ROOT / "failures.csv", index=False)


def _train(workspace):
    rows = pd.concat(_readings(day, min(UNITS, 60)) for day in range(400))
    rows.to_csv(ROOT / "train.csv", index=False)
    _write_failures(400)
    data = {"train": str(ROOT / "train.csv"), "target": "left", "unit": "unit", "time": "day"}
    data["life"] = {"events": str(ROOT / "failures.csv"), "cap": 60}
    sections = {"features": {"fleet": {}}, "train": {"only": "ridge"}}
    run_pipeline(workspace, parse_spec({"name": "wear", "data": data} | sections))


def _add_old_runs(run, count):
    """As retention leaves them, but with no rows."""
    for number in range(count):
        old = run.folder.with_name(f"20000101T{number:06}")
        for file in run.folder.glob("**/manifest.json"):
            copy = old / file.relative_to(run.folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
        (old / "pruned").touch()


def _day_after(workspace, feed, days):
    (folder := ROOT / f"{feed}-{days}").mkdir()
    data = {"train": str(folder)}
    data["window"] = {"last": "1d", "column": "day"} if feed == "window" else None
    job = {"kind": "scoring", "name": folder.name, "model": "wear", "validate": {"min_share": 0}}
    spec = parse_spec(job | {"data": data, "latest": True, "out": str(ROOT / "list.csv")})

    def deliver(first, end):
        _write_failures(end)
        if feed == "file":
            pd.concat(map(_readings, range(first, end))).to_csv(folder / "new.csv", index=False)
        for day in range(first, end) if feed != "file" else ():
            _readings(day).to_csv(folder / f"{day:04}.csv", index=False)
        return lambda: run_pipeline(workspace, spec, Trigger(end=DAYS[end].tz_localize(UTC)))

    deliver(0, days - 1)()
    run = deliver(days - 1, days)()
    assert result(run)["rows"] == UNITS
    _add_old_runs(run, days - 2)
    return min(measure(deliver(day, day + 1)) for day in range(days, days + REPEATS))


def rows():
    shutil.rmtree(ROOT, ignore_errors=True)
    ROOT.mkdir(parents=True)
    _train(workspace := Workspace.locate(ROOT / "home"))
    for feed in ("file", "folder", "window"):
        early, late = (_day_after(workspace, feed, days) for days in (100, 1000))
        name = f"score a new day of {UNITS:,} units after 1,000 days, from a {feed}"
        yield Row(name, late, {"after 100 days": early})
