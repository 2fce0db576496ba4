"""Accuracy on the real data in EMBERFIT_TEST_DATA, as the mean over three seeds."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from tests.benchmarks.harness import FOLDER, generated
from tests.regression import PIPELINES

from emberfit.spec.load import load_spec, parse_spec
from emberfit.stages.runner import result, run_pipeline
from emberfit.workspace import Workspace

HEADER = "| Data | Figure | Mean | Seeds 0, 1, 2 |\n| --- | --- | --- | --- |"
HOME = Workspace.locate(FOLDER / "home")
SEEDS = (0, 1, 2)
HELD_OUT = [f"cross_validation.{name}" for name in ("rmse", "coverage", "width")]
LAST_CYCLE = [
    f"last_cycle.{name}" for name in ("rmse", "rmse_uncapped", "nasa_score", "coverage", "width")
]


def rows():
    if not (folder := os.environ.get("EMBERFIT_TEST_DATA")):
        yield "Skipped: EMBERFIT_TEST_DATA does not name the folder of real data."
        return
    cmapss, tables = Path(folder, "cmapss"), Path(folder, "tables")
    for subset in ("FD001", "FD002"):
        yield from table(subset, turbofan(files(cmapss, subset)), HELD_OUT + LAST_CYCLE)
    yield from table("FD003", turbofan({"data.train": f"{cmapss}/train_FD003.txt"}), HELD_OUT)
    yield from table("FD001, 60% still running", lambda seed: censored(cmapss, seed), LAST_CYCLE)
    houses = default_fit(tables / "california_housing.csv", "median_house_value")
    yield from table("California, `fit`", houses, ["test.r2", "test.coverage"])
    songs = tables / "millionsong.txt"
    yield from table("Songs, `fit`", default_fit(songs, "c0"), ["test.rmse", "baseline.rmse"])
    yield from table(
        "Songs, song_year.yaml", shipped("song_year", {"data.train": str(songs)}), ["test.rmse"]
    )


def table(name, spec_for, figures):
    found = pd.json_normalize(
        [result(run_pipeline(HOME, spec_for(seed)))["metrics"] for seed in SEEDS]
    )
    for figure in figures:
        each = ", ".join(f"{value:.4g}" for value in found[figure])
        yield f"| {name} | {figure} | {found[figure].mean():.4g} | {each} |"


def files(cmapss, subset):
    prefixes = {"train": "train", "test": "test", "truth": "RUL"}
    return {f"data.{key}": f"{cmapss}/{prefix}_{subset}.txt" for key, prefix in prefixes.items()}


def shipped(name, overrides):
    return lambda seed: load_spec(PIPELINES / f"{name}.yaml", overrides | {"seed": seed})


def turbofan(overrides):
    return shipped("turbofan", overrides)


def default_fit(path, target):
    data = {"train": str(path), "target": target}
    return lambda seed: parse_spec({"name": path.stem, "seed": seed, "data": data})


def censored(cmapss, seed):
    """Three units in five stop at a random 30% to 90% of their life, with no failure recorded."""
    columns = load_spec(PIPELINES / "turbofan.yaml").data.columns

    def write(path):
        train = pd.read_csv(cmapss / "train_FD001.txt", sep=r"\s+", names=columns)
        life, random = train.groupby("id").cycle.max(), np.random.default_rng(seed)
        running = random.permutation(len(life)) < 0.6 * len(life)
        end = life.mask(running, (life * random.uniform(0.3, 0.9, len(life))).astype(int))
        train["failed"] = train.cycle == train.id.map(life)
        train[train.cycle <= train.id.map(end)].to_parquet(path)

    overrides = {
        "data.train": str(generated(f"censored-{seed}.parquet", write)),
        "data.life": {"failure": "failed", "cap": 125},
        "validate.suite": None,
    }
    return turbofan(files(cmapss, "FD001") | overrides)(seed)
