"""drift: how far each of the model's columns has moved from training. It never stops a run."""

from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from upath import UPath

from emberfit.engine.paths import read_parquet
from emberfit.models.pipeline import OUTPUTS
from emberfit.runs.files import read_json, write_json
from emberfit.runs.folder import Run, Summary
from emberfit.scoring.card import FILE, Card
from emberfit.scoring.distributions import distance, summarise
from emberfit.scoring.model import output_name
from emberfit.spec.scoring import ScoringSpec
from emberfit.tables.columns import ROW
from emberfit.tables.expressions import column

EXAMPLES = 10


def run(run: Run, out: UPath) -> Summary:
    spec, score = run.spec_as(ScoringSpec), run.summary("score")
    card = Card.model_validate(read_json(run.folder / "score" / FILE))
    predictions = read_parquet(run.spark, run.folder / "score" / "predictions")
    scored = predictions.where(F.col("problem").isNull())
    types = {output_name(name): card.types[name] for name in card.distributions}
    rows = score["rows"] - score["unscored"]
    found = summarise(scored, types | {"prediction": "number"}, rows, spec.seed)
    write_json(out / "distributions.json", found)

    features: list[dict[str, Any]] = []
    for name, training in card.distributions.items() if rows else ():
        moved, chance = distance(training, found[output_name(name)])
        drifted = moved > max(spec.drift_threshold, chance)
        features.append({"feature": name, "distance": moved, "chance": chance, "drifted": drifted})
    features.sort(key=lambda feature: (-feature["drifted"], -feature["distance"]))
    names = [feature["feature"] for feature in features if feature["drifted"]]
    listed = ", ".join(names[:EXAMPLES]) + ", …" * (len(names) > EXAMPLES)
    return {
        "features": features,
        "soonest": _soonest(scored, spec) if spec.data.life and rows else [],
        "problems": _problems(predictions) if score["unscored"] else [],
        "result": {"drift": features},
        "headline": [f"Drifted from training: {listed}"] if names else [],
    }


def _soonest(scored: DataFrame, spec: ScoringSpec) -> list[dict[str, Any]]:
    """The units with the least life left at their latest row."""
    unit, time = (column(output_name(name or "")) for name in (spec.data.unit, spec.data.time))
    latest = F.max(F.struct(time.alias("time"), *OUTPUTS)).alias("latest")
    units = scored.groupBy(unit.alias("unit")).agg(latest).select("unit", "latest.*")
    return units.orderBy("prediction", "unit").limit(EXAMPLES).toArrow().to_pylist()


def _problems(predictions: DataFrame) -> list[str]:
    unscored = predictions.where(F.col("problem").isNotNull())
    return [row.problem for row in unscored.orderBy(ROW).select("problem").take(EXAMPLES)]
