"""Each command as a whole process on a small table: cold, and with a running engine."""

import pandas as pd
from tests.benchmarks import inputs
from tests.benchmarks.harness import (
    FOLDER,
    Row,
    emberfit,
    generated,
    measure,
    python,
    warm_engine,
)
from tests.regression import PIPELINES


def rows():
    parquet = inputs.table(10_000, 10)
    csv = generated("small.csv", lambda path: pd.read_parquet(parquet).to_csv(path, index=False))
    commands = {
        "inspect": ["inspect", csv],
        "rank": ["rank", csv, "--target", "y"],
        "fit": ["fit", csv, "--target", "y"],
        "score": ["score", "small", csv, "--out", FOLDER / "scored.csv"],
        "density": ["density", parquet, "--column", "y"],
        "smooth": ["smooth", parquet, "--x", "x0", "--y", "y"],
        "run song_year.yaml": ["run", PIPELINES / "song_year.yaml"],
        "run song_year.yaml --airflow": ["run", PIPELINES / "song_year.yaml", "--airflow"],
        "run density.yaml --airflow": ["run", PIPELINES / "density.yaml", "--airflow"],
    }
    yield Row("`--help`", measure(lambda: python("-m", "emberfit", "--help"), 5))
    for name, arguments in commands.items():
        yield Row(f"`{name}`, cold", measure(lambda a=arguments: emberfit(*a)))
    with warm_engine():
        for name, arguments in commands.items():
            yield Row(f"`{name}`, warm", measure(lambda a=arguments: emberfit(*a), 2))
