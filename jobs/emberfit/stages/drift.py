"""drift: how far each of the model's columns has moved from training. It never stops a run."""

from typing import Any

from upath import UPath

from emberfit.runs.files import read_json, write_json
from emberfit.runs.folder import Run, Summary
from emberfit.scoring.card import FILE, Card
from emberfit.scoring.distributions import distance, summarise
from emberfit.scoring.fleet import SCORED_ROWS
from emberfit.spec.scoring import ScoringSpec
from emberfit.tables import ingested
from emberfit.tables.columns import PROBLEM
from emberfit.tables.parts import list_parts

EXAMPLES = 10


def run(run: Run, out: UPath) -> Summary:
    spec, score = run.spec_as(ScoringSpec), run.summary("score")
    card = Card.model_validate(read_json(run.folder / "score" / FILE))
    rows = score["rows"] - score["unscored"]
    scored = run.folder / "score" / SCORED_ROWS
    inputs = list_parts(scored) if scored.exists() else ingested.parts(run)
    types = {name: card.types[name] for name in card.distributions}
    found = summarise(run, inputs, types, rows, card.limits, PROBLEM, card.distributions)
    parts = list_parts(run.folder / "score" / "predictions")
    predicted = summarise(run, parts, {"prediction": "number"}, rows, unless="problem")
    write_json(out / "predictions.json", predicted)
    write_json(out / "distributions.json", found)

    features: list[dict[str, Any]] = []
    for name, training in card.distributions.items() if rows else ():
        moved, chance = distance(training, found[name])
        drifted = moved > max(spec.drift_threshold, chance)
        features.append({"feature": name, "distance": moved, "chance": chance, "drifted": drifted})
    features.sort(key=lambda feature: (-feature["drifted"], -feature["distance"]))
    names = [feature["feature"] for feature in features if feature["drifted"]]
    listed = ", ".join(names[:EXAMPLES]) + ", …" * (len(names) > EXAMPLES)
    return {
        "features": features,
        "result": {"drift": features},
        "headline": [f"Drifted from training: {listed}"] if names else [],
    }
