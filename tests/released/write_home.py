"""Write a home as a release does, with what that release predicts, and pack it for the tests.

Usage, with the release's `emberfit` importable: python write_home.py format-1.tar.xz
"""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

ROOT = Path("/tmp/emberfit-released")
"""Runs and the registry hold absolute paths. The tests replace this prefix with their own."""

LIGHTGBM = "lightgbm: {num_leaves: 4, rounds: 40, learning_rate: 0.2}"
SPECS = {
    "pumps_scoring": {"kind": "scoring", "model": "pumps", "data": {"train": "feed.csv"}},
    "areas": {"kind": "density", "columns": "area", "data": {"train": "houses.csv"}},
}


def houses(random, count):
    rows = pd.DataFrame(
        {
            "town": random.choice(["Aix", "Nice", "Lyon"], count),
            "zip": random.choice(["02134", "10001"], count),
            "garage": random.choice([True, False], count),
            "built": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(3, size=count), "D"),
            "rooms": random.integers(1, 6, count),
            "area": random.normal(90, 20, count).round(1),
        }
    )
    steps = 30 * (rows.rooms == 3) + 20 * (rows.town == "Nice") + 10 * (rows.zip == "02134")
    rows["price"] = (2 * rows.area + steps + 9 * rows.garage + random.normal(0, 3, count)).round(2)
    return rows.assign(area=rows.area.mask(random.random(count) < 0.02))


def pumps(random):
    """Each pump fails, is repaired and fails again."""
    lives = []
    for pump in range(14):
        lengths = random.integers(16, 24, 2)
        used = np.concatenate([np.arange(1, length + 1) / length for length in lengths])
        heat = (60 + 8 * used**3 + random.normal(0, 0.3, len(used))).round(2)
        days = pd.date_range("2026-01-01", periods=len(used))
        lives.append(
            pd.DataFrame({"pump": f"P{pump}", "day": days, "heat": heat, "failed": used == 1})
        )
    return pd.concat(lives)


def emberfit(*arguments):
    subprocess.run([sys.executable, "-m", "emberfit", *arguments], cwd=ROOT, check=True)


def write_home():
    random = np.random.default_rng(0)
    houses(random, 400).to_csv(ROOT / "houses.csv", index=False)
    houses(random, 30).to_csv(ROOT / "new_houses.csv", index=False)
    fleet = pumps(random)
    fleet.to_csv(ROOT / "pumps.csv", index=False)
    fleet[fleet.day <= "2026-01-25"].to_csv(ROOT / "feed.csv", index=False)

    families = f"train.families={{ridge: , tree: {{maxDepth: 4}}, {LIGHTGBM}}}"
    emberfit("fit", "houses.csv", "--target", "price", "--set", families, "--set", "split.folds=2")
    emberfit(
        *("fit", "pumps.csv", "--target", "left", "--unit", "pump", "--time", "day"),
        *("--set", "data.life={failure: failed, cap: 15}", "--set", "features.fleet.windows=4"),
        *("--set", f"train.families={{ridge: , degradation: {{samples: 64}}, {LIGHTGBM}}}"),
        *("--set", "split.folds=2"),
    )
    for name, values in SPECS.items():
        (ROOT / f"{name}.yaml").write_text(yaml.dump(values))
        emberfit("run", f"{name}.yaml")
    for name, rows in (("houses", "new_houses.csv"), ("pumps", "pumps.csv")):
        emberfit("score", name, rows, "--out", f"{name}_expected.csv")
        shutil.rmtree(ROOT / ".emberfit" / "runs" / f"{name}_scored")
    shutil.rmtree(ROOT / ".emberfit" / "logs")


if __name__ == "__main__":
    ROOT.mkdir()
    write_home()
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        archive.add(ROOT, ".")
    shutil.rmtree(ROOT)
