"""LightGBM across the two workers of a standalone master, in a network namespace."""

import os
import resource
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import psutil
from tests.benchmarks import inputs
from tests.benchmarks.harness import FOLDER, Trace, scaled, workspace
from tests.execution.standalone import cluster, family, run_isolated, why_not_isolated
from tests.regression import metrics_of, result_of, split_rows

from emberfit.execution.spark import driver
from emberfit.models.families.boosting import NARROWEST
from emberfit.spec.load import parse_spec
from emberfit.stages.order import tasks
from emberfit.stages.runner import run_task
from emberfit.stages.start import start_run
from emberfit.storage.files import remove

HEADER = (
    "| Work | emberfit | Script | Time ÷ script's | RMSE ÷ script's | Largest process, MB |\n"
    "| --- | --- | --- | --- | --- | --- |"
)
COLUMNS, ROWS, CAPPED_ROWS = 30, 1_000_000, 5_500_000
ROUNDS, CAPPED_ROUNDS = 150, 10
CAP_MB, HEAP = 1200, "512m"
FITS = ("train_lightgbm", "select", "refit")
SETTINGS = {
    "num_leaves": 48,
    "learning_rate": 0.06,
    "min_data_in_leaf": 20,
    "feature_fraction": 0.6,
    "bagging_fraction": 1.0,
    "lambda_l2": 1,
}


def rows():
    if reason := why_not_isolated():
        yield f"| skipped: {reason} | | | | | |"
        return
    # Arrow's own allocator reserves a gigabyte that it does not use, but that a cap counts.
    plain = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    for part, variables in (("against_script", None), ("capped", plain)):
        status, output = run_isolated("-m", __name__, part, seconds=1200, env=variables)
        assert status == 0, output
        yield from output.splitlines()


def against_script():
    with _spark() as url:
        _run(url, 10_000, rounds=2)  # the JVMs and the Python workers are then warm
        run, seconds = _run(url, ROWS, ROUNDS)
    script = Trace.of(_script, split_rows(run))
    theirs, rmse = script.cost.seconds, metrics_of(run)["test"]["rmse"] / script.value
    for work, ours in (
        ("the three fits' stages", sum(seconds[task] for task in FITS)),
        ("ingest to refit", sum(seconds.values())),
    ):
        figures = f"{ours:.1f} s | {theirs:.1f} s | {ours / theirs:.2f}× | {rmse:.3f}×"
        print(f"| {scaled(ROWS):,} × {COLUMNS}: {work} | {figures} | |")
    remove(run.folder)


def capped():
    """Every process inherits the cap: the driver, the JVMs and the Python workers."""
    inputs.table(CAPPED_ROWS, COLUMNS)
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_MB * 10**6,) * 2)
    os.environ.update(EMBERFIT_SPARK_MEMORY=HEAP, SPARK_DAEMON_MEMORY=HEAP)
    with _spark({"spark.executor.memory": HEAP}) as url:
        run, seconds = _run(url, CAPPED_ROWS, CAPPED_ROUNDS)
        largest = max(map(_peak_megabytes, family(psutil.Process())))
    doubles = scaled(CAPPED_ROWS) * COLUMNS * 8 / 1e6
    work = f"{doubles:,.0f} MB of doubles, within {CAP_MB:,} MB a process: ingest to refit"
    print(f"| {work} | {sum(seconds.values()):.1f} s | | | | {largest:,.0f} |")
    remove(run.folder)


@contextmanager
def _spark(settings=None):
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder, cluster(Path(folder)) as (url, _):
        spark = driver.session(url, workspace().spark_log, settings)
        try:
            yield url
        finally:
            spark.stop()


def _run(url, count, rounds):
    """The run, and each task's seconds, with a budget that takes two Spark tasks."""
    train = {
        "families": {"lightgbm": SETTINGS | {"rounds": rounds}},
        "memory_mb": 0.6 * scaled(count) * max(COLUMNS, NARROWEST) / 1e6,
    }
    data = {"train": str(inputs.table(count, COLUMNS)), "target": "y"}
    spec = parse_spec({"name": "gang", "data": data, "split": {"folds": 0}, "train": train})
    run, seconds = start_run(replace(workspace(), spark=url), spec), {}
    for task in tasks(spec)[: tasks(spec).index("refit") + 1]:
        if task != "validate":  # the script checks nothing either
            seconds[task] = Trace.of(run_task, run, task).cost.seconds
    assert "across 2 tasks" in result_of(run, "select")["notes"][0]
    print(*(f"{task} {own:.1f} s" for task, own in seconds.items()), sep=", ", file=sys.stderr)
    return run, seconds


def _script(table):
    """The test RMSE, from the same three fits on the same rows, which are already in memory."""
    x, y = table[[f"x{at}" for at in range(COLUMNS)]].to_numpy(), table.y.to_numpy()
    train, validation, test = (table.subset == own for own in ("train", "validation", "test"))
    settings = SETTINGS | {"num_threads": 2, "verbosity": -1}
    searched = lightgbm.train(
        settings | {"early_stopping_round": 50},
        lightgbm.Dataset(x[train], y[train]),
        ROUNDS,
        [lightgbm.Dataset(x[validation], y[validation])],
    )
    tested = lightgbm.train(settings, lightgbm.Dataset(x[~test], y[~test]), searched.best_iteration)
    lightgbm.train(settings, lightgbm.Dataset(x, y), searched.best_iteration)
    return np.sqrt(np.mean((tested.predict(x[test]) - y[test]) ** 2))


def _peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].partition("kB")[0] or 0) * 1024 / 1e6


if __name__ == "__main__":
    {"against_script": against_script, "capped": capped}[sys.argv[1]]()
