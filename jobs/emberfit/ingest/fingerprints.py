"""Telling whether a run's inputs have changed, without reading them."""

from hashlib import sha256

from emberfit.errors import DataError
from emberfit.ingest.locations import list_files, needs_spark
from emberfit.spec.data import is_simulated
from emberfit.spec.pipeline import Spec


def fingerprints(spec: Spec) -> dict[str, str | None]:
    """A digest for each input location, or None where a change cannot be seen."""
    locations = (*spec.data.locations.values(), spec.checks.suite)
    return {location: fingerprint(location) for location in locations if location}


def fingerprint(location: str) -> str | None:
    """From the files' names, sizes and times of change."""
    if is_simulated(location):
        return "seeded"
    if needs_spark(location):
        return None
    try:
        files = list_files(location)
    except DataError:  # the stage that reads it says what is wrong
        return None
    if not all(file.version for file in files):
        return None
    listing = [(file.relative, file.size, file.version) for file in files]
    return sha256(repr(listing).encode()).hexdigest()
