"""A made-up plant whose true remaining lives are known, and how a model is judged on it."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from tests.cases.scenarios import START

import emberfit
from emberfit.spec.load import parse_spec
from emberfit.stages.runner import run_pipeline


def tables(rng):
    """200 pumps for 300 days, and 120 more in the `later_` tables, which repeat the first 300.

    Wear starts at random and ends in failure 30 to 60 days on, unless the pump is serviced first,
    as 60% are. `truth` has the days that a pump would last if left alone. P000 is scrapped.
    """
    readings, pumps, alarms, maintenance, failures = [], [], [], [], []
    for number in range(200):
        pump, model = f"P{number:03}", rng.choice(["A", "B", "C"])
        pumps.append((pump, model, rng.choice(["north", "south", "east"])))
        base = {"A": 2.0, "B": 2.6, "C": 3.3}[model] + rng.normal(0, 0.15)
        heat, worn = 60 + rng.normal(0, 2), None
        for day in range(420):
            date = START + pd.Timedelta(days=day)
            if worn is None and (rng.random() < 1 / 250 or (number, day) == (0, 100)):
                worn, lasts = 0, int(rng.integers(30, 60))
                serviced = number and rng.random() < 0.6
                ends = int(lasts * rng.uniform(0.7, 0.95)) if serviced else lasts
            wear, load = 0 if worn is None else worn / lasts, rng.normal(0.7, 0.12)
            if rng.random() > 0.03:
                readings.append(
                    (
                        pump,
                        date,
                        load,
                        base + load + 2.5 * wear**2 + rng.normal(0, 0.2),
                        heat + 10 * load + 8 * wear**2 + rng.normal(0, 1.2),
                        30 + 12 * wear + rng.normal(0, 1.5) if day >= 150 else np.nan,
                        np.nan if worn is None else lasts - worn,
                    )
                )
            if rng.random() < 0.01 + 0.25 * wear**2:
                alarms.append((pump, date + pd.Timedelta(hours=3), rng.choice(["E1", "E2"])))
            if worn is not None and worn == ends:
                (maintenance if serviced else failures).append(
                    (pump, date + pd.Timedelta(hours=14))
                )
                worn = None
                if number == 0:
                    break
            elif worn is not None:
                worn += 1
    names = ["pump", "date", "load", "vibration", "temperature", "acoustic", "true_left"]
    rows = pd.DataFrame(readings, columns=names)
    rows[names[2:]] = rows[names[2:]].round(3)
    dated = {
        "readings": rows.drop(columns="true_left"),
        "alarms": pd.DataFrame(alarms, columns=["pump", "date", "code"]),
        "maintenance": pd.DataFrame(maintenance, columns=["pump", "date"]),
        "failures": pd.DataFrame(failures, columns=["pump", "date"]),
    }
    cutoff = START + pd.Timedelta(days=300)
    return {
        "pumps": pd.DataFrame(pumps, columns=["pump", "model", "site"]),
        "truth": rows[["pump", "date", "true_left"]],
        **{name: table[table.date < cutoff] for name, table in dated.items()},
        **{f"later_{name}": table for name, table in dated.items()},
    }


def in_service(workspace, folder, seed, train=()):
    """Trains on 300 days. Returns the figures of the later ones, and the last day's list."""
    written = tables(np.random.default_rng(seed))
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in written.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    keys = {"logs": "alarms", "life.events": "failures", "life.maintenance": "maintenance"}
    now, later = (
        {f"data.{k}": f"{folder}/{p}{n}.csv" for k, n in keys.items()} for p in ("", "later_")
    )
    data = {
        "train": f"{folder}/readings.csv",
        "join": f"{folder}/pumps.csv",
        "logs": now["data.logs"],
    }
    life = {key: now[f"data.life.{key}"] for key in ("events", "maintenance")}
    data |= {"unit": "pump", "time": "date", "target": "left", "life": life | {"horizons": [7, 14]}}
    name = f"plant_{seed}"
    run_pipeline(workspace, parse_spec({"name": name, "data": data, "train": dict(train)}))

    def score(latest):
        out, rows = folder / "out.csv", folder / "later_readings.csv"
        emberfit.score(name, rows, out=out, latest=latest, settings=later, home=workspace.home)
        return pd.read_csv(out, parse_dates=["date"])

    rows = score(False).merge(written["truth"])
    rows = rows[rows.date >= START + pd.Timedelta(days=300)]
    figures = {
        "average_precision": average_precision_score(rows.true_left <= 14, rows.risk_14),
        "bias": (rows.prediction - rows.true_left)[rows.true_left.between(7, 14)].mean(),
    }
    return figures, score(True)
