"""Each command as a script for one machine: `local_peers.py COMMAND SOURCE FOLDER`.

They hold the whole table in memory, check nothing and write no report. The curves are approximate.
"""

import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

BANDWIDTH, POINTS = 0.5, 128


def inspect(source, folder):
    print(pd.read_parquet(source).describe(percentiles=[]))


def rank(source, folder):
    rows = pd.read_parquet(source)
    for table in (rows, rows.rank()):
        print(table.drop(columns="y").corrwith(table.y))


def fit(source, folder):
    import joblib
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    x = pd.read_parquet(source).drop(columns="unit", errors="ignore")
    y = x.pop("y")
    x, x_test, y, y_test = train_test_split(x, y, test_size=0.1, random_state=0)
    search = GridSearchCV(Ridge(), {"alpha": [1, 100, 1000]}, cv=ShuffleSplit(1, test_size=1 / 9))
    model = make_pipeline(StandardScaler(), search).fit(x, y)
    print(model.score(x_test, y_test))
    joblib.dump(model, f"{folder}/model.joblib")


def score(source, folder):
    import joblib

    rows, model = pd.read_parquet(source), joblib.load(f"{folder}/model.joblib")
    rows["prediction"] = model.predict(rows[model.feature_names_in_])
    rows.to_parquet(f"{folder}/scored.parquet")


def density(source, folder):
    _plot([_kde(rows.y) for rows in _groups(source, "y")], folder)


def smooth(source, folder):
    """Nadaraya-Watson as the ratio of two densities. KDEpy's weights must be positive."""

    def curve(rows):
        above = rows.y - rows.y.min() + 1
        (grid, weighted), (_, plain) = _kde(rows.x0, above.to_numpy()), _kde(rows.x0)
        return grid, weighted / np.maximum(plain, 1e-12) * above.mean() + rows.y.min() - 1

    _plot([curve(rows) for rows in _groups(source, "x0", "y")], folder)


def _groups(source, *columns):
    by = ["unit"] * ("unit" in pq.ParquetDataset(source).schema.names)
    rows = pd.read_parquet(source, columns=[*columns, *by])
    return (group for _, group in rows.groupby("unit")) if by else [rows]


def _kde(values, weights=None):
    from KDEpy import FFTKDE

    return FFTKDE("epa", bw=BANDWIDTH / 5**0.5).fit(values.to_numpy(), weights).evaluate(POINTS)


def _plot(curves, folder):
    from matplotlib.figure import Figure

    figure = Figure()
    figure.add_subplot().plot(*curves[0])
    figure.savefig(f"{folder}/curve.svg")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
