"""drift: how far each of the model's columns has moved from training. It never stops a run."""

from typing import Any

from upath import UPath

from emberfit.runs.files import read_json, write_json
from emberfit.runs.folder import Run, Summary
from emberfit.scoring.card import FILE, Card
from emberfit.scoring.distributions import distance, summarise
from emberfit.scoring.model import output_name
from emberfit.spec.scoring import ScoringSpec
from emberfit.tables.parts import list_parts

EXAMPLES = 10


def run(run: Run, out: UPath) -> Summary:
    spec, score = run.spec_as(ScoringSpec), run.summary("score")
    card = Card.model_validate(read_json(run.folder / "score" / FILE))
    parts = list_parts(run.folder / "score" / "predictions")
    types = {output_name(name): card.types[name] for name in card.distributions}
    rows = score["rows"] - score["unscored"]
    found = summarise(run, parts, types | {"prediction": "number"}, rows, unless="problem")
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
        "result": {"drift": features},
        "headline": [f"Drifted from training: {listed}"] if names else [],
    }
