"""Stopping when an input changes while it is read, since its rows would mix two versions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from emberfit.errors import DataError, InputChangedError
from emberfit.ingest.locations import File, list_files


@dataclass(frozen=True)
class Watch:
    planned: list[tuple[str, list[File]]] = field(default_factory=list)

    def add(self, location: str, files: list[File]) -> None:
        """Those of the location's files that will be read. The others may come and go."""
        self.planned.append((location, files))

    def check(self) -> None:
        for location, files in self.planned:
            for system in {file.path.fs for file in files if file.path.protocol}:
                system.invalidate_cache()
            now = _states(location)
            for file in files:
                if now.get(file.name) != _state(file):
                    raise InputChangedError.of(file.name) from None


@contextmanager
def watching() -> Iterator[Watch]:
    """Checks after a failure too, which a truncated or vanished file may have caused."""
    watch = Watch()
    try:
        yield watch
    except Exception:
        watch.check()
        raise
    watch.check()


def _states(location: str) -> dict[str, tuple[int, str, str]]:
    """From a listing, as before: an object store spells its tags otherwise for a single file."""
    try:
        return {file.name: _state(file) for file in list_files(location)}
    except (DataError, FileNotFoundError):
        return {}


def _state(file: File) -> tuple[int, str, str]:
    return file.size, file.version, file.inode
