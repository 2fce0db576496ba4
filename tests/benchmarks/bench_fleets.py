"""Fleets with default settings, judged by scoring rows that the model never saw."""

import os
import shutil
from pathlib import Path

import pandas as pd
from sklearn.metrics import average_precision_score, brier_score_loss
from tests.benchmarks.harness import FOLDER, Trace, workspace
from tests.cases import plant

import emberfit
from emberfit.spec.load import parse_spec
from emberfit.stages.runner import run_pipeline

HEADER = "| Data | Figures | Training |\n| --- | --- | --- |"
OUT = FOLDER / "predictions.parquet"
HORIZON = 720


def rows():
    shutil.rmtree(workspace().home, ignore_errors=True)
    found = pd.DataFrame(
        plant.in_service(workspace(), FOLDER / "plant", seed)[0] for seed in range(3)
    )
    each = (
        f"{name} {own.mean():.3f} ({own.min():.3f} to {own.max():.3f})"
        for name, own in found.items()
    )
    yield f"| plant, seeds 0 to 2 | {'; '.join(each)} | |"
    if not (folder := os.environ.get("EMBERFIT_TEST_DATA")):
        yield "Skipped the rest: EMBERFIT_TEST_DATA does not name the folder of real data."
        return
    for name, unit, time, life, judge in (
        ("drives", "drive", "hours", {"failure": "failed", "horizons": HORIZON}, _drives),
        ("batteries", "cell", "cycle", {"all_failed": True}, _batteries),
    ):
        train, test = (Path(folder, "fleets", f"{name}.{own}.parquet") for own in ("train", "test"))
        data = {"train": str(train), "unit": unit, "time": time, "target": "left", "life": life}
        training = Trace.of(run_pipeline, workspace(), parse_spec({"name": name, "data": data}))
        emberfit.score(name, test, out=OUT, home=workspace().home)
        scored = pd.read_parquet(OUT)
        left = scored.groupby(unit)[time].transform("max") - scored[time]
        yield f"| {name} | {judge(scored, left)} | {training.cost.seconds:.0f} s |"


def _drives(rows, seen):
    """On the rows before a drive's last whose outcome is known."""
    failed = rows.groupby("drive").failed.transform("max") > 0
    known = (seen > 0) & (failed | (seen >= HORIZON))
    fails, risk = (failed & (seen <= HORIZON))[known], rows[f"risk_{HORIZON}"][known]
    skill = 1 - brier_score_loss(fails, risk) / fails.var(ddof=0)
    return f"average precision {average_precision_score(fails, risk):.3f}; Brier skill {skill:.3f}"


def _batteries(rows, left):
    """The mean of the cells' RMSE, from cycle 30 on."""
    rows = rows.assign(left=left)[rows.cycle >= 30]
    errors = ((rows.prediction - rows.left) ** 2).groupby(rows.cell).mean() ** 0.5
    covered = rows.left.between(rows.lower, rows.upper).mean()
    return f"RMSE {errors.mean():.1f}; intervals cover {covered:.1%}"
