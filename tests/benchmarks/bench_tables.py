"""The default `fit` on public tables, judged by scoring test files that it never saw."""

import json
import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from tests.benchmarks.harness import FOLDER, emberfit, measure, workspace

HEADER = (
    "| Table | Loss | Test result | ÷ AutoGluon's | Default LightGBM's | Coverage | CPU s "
    f"| AutoGluon's | Rows scored a second | Explaining 1,000 rows |\n{'| --- ' * 10}|"
)
CLAIMS = {"mtpl_be_claims": {"target": "nclaims", "metric": "deviance", "exposure": "expo"}}
SCORED_ROWS = 100_000
OUT = FOLDER / "predictions.parquet"


def rows():
    if not (folder := os.environ.get("EMBERFIT_TEST_DATA")):
        yield "Skipped: EMBERFIT_TEST_DATA does not name the folder of real data."
        return
    shutil.rmtree(workspace().home, ignore_errors=True)
    suite, ratios, seconds = Path(folder, "suite"), [], 0
    for name, peers in (json.loads((suite / "peers.json").read_text()) | CLAIMS).items():
        train, test = (suite / f"{name}.{part}.csv.gz" for part in ("train", "test"))
        loss, cpu = _fit(name, train, peers)
        emberfit("score", name, test, "--out", OUT)
        result, coverage = _judge(pd.read_parquet(OUT), peers)
        ratio = result / peers.get("autogluon", np.nan)
        if peers["metric"] == "rmse":
            ratios, seconds = [*ratios, ratio], seconds + cpu
        lightgbm = peers.get("lightgbm", np.nan) / peers.get("autogluon", np.nan)
        yield (
            f"| {name} | {loss} | {peers['metric']} {result:,.5g} | {ratio:.3f} | {lightgbm:.3f} "
            f"| {coverage:.1%} | {cpu:.0f} | {peers.get('autogluon_cpu_seconds', '')} "
            f"| {SCORED_ROWS / _scoring_seconds(name, test, SCORED_ROWS):,.0f} "
            f"| {_scoring_seconds(name, test, 1000, '--explain'):.1f} s |"
        )
    mean = np.exp(np.log(ratios).mean())
    yield f"| Geometric mean; in all | | | {mean:.3f} | | | {seconds:.0f} |"


def _fit(name, train, peers):
    exposure = [f"--set=data.exposure={peers['exposure']}"] if "exposure" in peers else []
    before = _cpu_seconds()
    printed = emberfit("fit", train, "--target", peers["target"], "--name", name, *exposure)
    return json.loads(printed)["loss"], _cpu_seconds() - before


def _cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _judge(scored, peers):
    actual = scored[peers["target"]]
    if peers["metric"] == "auc":
        return metrics.roc_auc_score(actual == actual.max(), scored.prediction), np.nan
    error = {"rmse": metrics.root_mean_squared_error, "deviance": metrics.mean_poisson_deviance}
    coverage = actual.between(scored.lower, scored.upper).mean()
    return error[peers["metric"]](actual, scored.prediction), coverage


def _scoring_seconds(name, test, count, *options):
    """Of the whole command, on so many of the test file's rows."""
    path, table = FOLDER / "to_score.csv", pd.read_csv(test, dtype=str, keep_default_na=False)
    table.sample(count, replace=True, random_state=0).to_csv(path, index=False)
    return measure(lambda: emberfit("score", name, path, "--out", OUT, *options)).seconds
