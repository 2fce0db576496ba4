"""LightGBM across two workers of a standalone master. `test_gang.py` runs these in a namespace."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest
from pyspark.sql.connect.session import SparkSession as RemoteSession
from tests.execution.standalone import cluster, is_isolated, python_workers
from tests.projects import wait_for
from tests.regression import linear_rows, run_rows

from emberfit.errors import EngineError
from emberfit.execution.services import LOOPBACK, free_port
from emberfit.execution.spark import barrier, driver
from emberfit.execution.spark.executor import SparkExecutor
from emberfit.execution.spark.settings import CONNECT_MODE
from emberfit.models.cross_validation import Trial
from emberfit.models.families.boosting import binned_megabytes
from emberfit.models.search import refit, search
from emberfit.stages import rank
from emberfit.workspace import Workspace

pytestmark = pytest.mark.skipif(not is_isolated(), reason="test_gang.py runs these in a namespace")


@pytest.fixture(scope="module")
def standalone(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture(scope="module")
def classic(standalone, tmp_path_factory):
    """Its driver also serves Connect, which saves starting a second set of executors."""
    workspace = Workspace.locate(tmp_path_factory.mktemp("engine"))
    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": LOOPBACK,
        "spark.connect.grpc.binding.port": str(free_port()),
    }
    spark = driver.session(standalone[0], workspace.spark_log, settings)
    yield SparkExecutor(workspace, spark)
    spark.stop()


@pytest.fixture(scope="module")
def connect(classic, tmp_path_factory):
    port = classic.session.conf.get("spark.connect.grpc.binding.port")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(CONNECT_MODE, "1")
        spark = RemoteSession.builder.remote(f"sc://{LOOPBACK}:{port}").create()
        yield SparkExecutor(Workspace.locate(tmp_path_factory.mktemp("client")), spark)
        spark.stop()


def in_memory(workspace, loss="squared", folds=0, weight=None, **grid):
    """A search on this machine, over numbers and a category."""
    random, count = np.random.default_rng(0), 12_000
    rows = pd.DataFrame(random.normal(size=(count, 3)), columns=["a", "b", "c"])
    level = random.integers(12, size=count)
    signal = np.sin(rows.a) + 0.3 * rows.b + np.cos(level)
    noisy, counts = signal + random.normal(size=count), random.poisson(np.exp(signal))
    labels = {"poisson": counts, "tweedie": counts, "gamma": np.exp(noisy), "binary": noisy > 0}
    rows = rows.assign(shop=[f"s{at}" for at in level], y=labels.get(loss, noisy))
    if weight:
        rows[weight] = random.uniform(0.2, 3, count)
    grid = {"rounds": 30, "learning_rate": 0.2, "num_leaves": 6} | grid
    train = {"families": {"lightgbm": grid}, "loss": loss}
    sections = {"data": {"weight": weight}, "split": {"folds": folds}, "train": train}
    run = run_rows(workspace, rows, "rank", **sections)
    return rank.cross_validation(run, run.folder)


def spread(cv, executor, tasks=2, **train):
    """With a budget that needs so many tasks."""
    train["memory_mb"] = binned_megabytes(cv) / (tasks - 0.5)
    spec = cv.spec.model_copy(update={"train": cv.spec.train.model_copy(update=train)})
    return replace(cv, executor=executor, spec=spec)


def assert_as_good(cv, trial):
    """As the fit in one task, and with the sums that its models really have."""
    assert "across 2 tasks" in trial.note
    score = cv.objective.score
    assert score(trial.loss, 1) <= 1.02 * score(search(cv, "lightgbm")[0].loss, 1)
    scored = Trial(trial.params, trial.models)
    cv.score([scored])
    np.testing.assert_allclose(trial.sums, scored.sums, rtol=1e-6)


def test_folds_and_settings_stop_early_together(workspace, classic):
    cv = in_memory(workspace, folds=2, rounds=5000, learning_rate=0.3, num_leaves=[3, 5])
    cv = replace(cv, folds=cv.folds[:2], selectors=cv.selectors[:2])
    best, other = search(spread(cv, classic), "lightgbm")
    assert_as_good(cv, best)
    assert best.params["rounds"] < 500
    assert len(other.sums) == 2
    assert "cat_threshold" in best.models[0].text
    assert LOOPBACK not in best.models[0].text


@pytest.mark.parametrize("loss", ["absolute", "poisson", "binary"])
def test_objectives_with_weights(workspace, classic, loss):
    """To save time, other tests use the other objectives."""
    cv = in_memory(workspace, loss, weight="w")
    assert_as_good(cv, *search(spread(cv, classic), "lightgbm"))


def test_a_task_whose_counts_are_all_zero(workspace, classic):
    rows = linear_rows().assign(y=0)
    rows.loc[0, "y"] = 3
    train = {"families": {"lightgbm": {"rounds": 3}}, "loss": "poisson"}
    run = run_rows(workspace, rows, "rank", split={"folds": 0}, train=train)
    cv = spread(rank.cross_validation(run, run.folder).final(), classic)
    assert refit(cv, "lightgbm", *cv.spec.train.settings("lightgbm")).rounds == 3


def test_a_time_limit_ends_all_tasks_at_one_round(workspace, classic):
    cv = in_memory(workspace, "gamma", rounds=1_000_000, learning_rate=1e-5)
    (trial,) = search(spread(cv, classic, minutes=0.04), "lightgbm")
    assert 1 <= trial.params["rounds"] < 1_000_000


def test_a_fault_in_one_task_ends_the_one_that_waits_for_it(classic, monkeypatch):
    monkeypatch.setattr(barrier, "ATTEMPTS", 1)
    with pytest.raises(EngineError, match="last with: ZeroDivisionError"):
        classic.gang(lambda gang: gang.least(1 / gang.rank), 2)


def test_a_killed_worker_is_replaced(workspace, standalone, classic):
    cv = in_memory(workspace, "tweedie", rounds=300, learning_rate=0.01)
    with ThreadPoolExecutor(1) as pool:
        searched = pool.submit(search, spread(cv, classic), "lightgbm")
        victim, partner = wait_for(lambda: connected(*standalone[1]), seconds=30, pause=0.02)
        victim.kill()
        assert_as_good(cv, *searched.result(timeout=120))
    wait_for(lambda: not partner.is_running(), seconds=20)


# Last, since a classic job of this driver would ask for the Connect session's files.


def test_two_refits_at_once_over_connect(workspace, connect):
    cv = in_memory(workspace)
    final, (params,) = spread(cv.final(), connect), cv.spec.train.settings("lightgbm")
    first, second = connect.concurrently(lambda _: refit(final, "lightgbm", params), range(2))
    assert first.rounds == 30
    assert first.text == second.text


def test_too_few_slots_are_all_used(workspace, connect):
    (trial,) = search(spread(in_memory(workspace), connect, tasks=30), "lightgbm")
    assert "across 2 tasks" in trial.note


def connected(first, second):
    """A Python process of each Spark worker, once LightGBM has connected the two."""
    with suppress(psutil.NoSuchProcess):
        ends = {link.laddr: own for own in python_workers(first) for link in own.net_connections()}
        for own in python_workers(second):
            for link in own.net_connections():
                if link.raddr in ends:
                    return ends[link.raddr], own
    return None
