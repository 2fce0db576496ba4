"""A spec's assets as Airflow's, which are the same only if both name and URI are."""

from functools import reduce
from operator import or_
from typing import Any

from airflow.sdk import Asset

from emberfit.orchestration.names import champion_asset
from emberfit.spec.pipeline import DeclaredAsset, Spec
from emberfit.spec.scoring import ScoringSpec


def declare(entry: str | DeclaredAsset) -> Asset:
    return Asset(entry) if isinstance(entry, str) else Asset(entry.name, entry.uri or entry.name)


def awaited(spec: Spec) -> Any:
    """The condition that any of the assets that start a run is updated. None if there are none."""
    assets = [asset for entry in spec.schedule.assets for asset in _meanings(entry)]
    if isinstance(spec, ScoringSpec):
        assets.append(Asset(champion_asset(spec.model)))
    return reduce(or_, assets) if assets else None


def _meanings(entry: str | DeclaredAsset) -> list[Any]:
    """Text only refers to an asset. A second declaration would put one of the two out of action."""
    if isinstance(entry, DeclaredAsset):
        return [declare(entry)]
    return [Asset.ref(name=entry), Asset.ref(uri=Asset(entry).uri)]  # as Airflow spells the URI
