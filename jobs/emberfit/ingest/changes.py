"""Telling whether inputs have changed, between two runs or during one, without reading them."""

from hashlib import sha256
from typing import Self

from emberfit.errors import DataError, InputChangedError
from emberfit.ingest.locations import File, list_files, needs_spark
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


class Watch:
    """Stops when an input changes while it is read, since its rows would mix two versions."""

    def __init__(self) -> None:
        self.planned: list[tuple[str, list[File]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """Checks after a failure too, which a truncated or vanished file may have caused."""
        if error is None or isinstance(error, Exception):
            self.check()

    def add(self, location: str, files: list[File]) -> None:
        """Those of the location's files that will be read. The others may come and go."""
        self.planned.append((location, files))

    def check(self) -> None:
        for location, files in self.planned:
            for system in {file.path.fs for file in files if file.path.protocol}:
                system.invalidate_cache()
            now = _states(location)
            for file in files:
                if now.get(file.name) != (file.size, file.version, file.inode):
                    raise InputChangedError.of(file.name) from None


def _states(location: str) -> dict[str, object]:
    """From a listing, as before: an object store spells its tags otherwise for a single file."""
    try:
        return {file.name: (file.size, file.version, file.inode) for file in list_files(location)}
    except (DataError, FileNotFoundError):
        return {}
