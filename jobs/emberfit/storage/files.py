"""Files and folders, on a file system or an object store, that appear whole or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from pydantic_core import to_json
from upath import UPath

from emberfit.errors import EngineError, UserError
from emberfit.storage.objects import HADOOP_NAMES, SCHEMES, ObjectPath, reaching

_DRAFT = "_draft-"


def as_path(location: str | UPath) -> UPath:
    """The way from a location to a path that is safe to list and to write below."""
    if isinstance(location, ObjectPath):
        return location
    scheme, is_uri, key = str(location).partition("://")
    scheme = HADOOP_NAMES.get(scheme, scheme)
    return ObjectPath(f"{scheme}://{key}") if is_uri and scheme in SCHEMES else UPath(location)


def as_json(value: Any, indent: int | None = None) -> bytes:
    """Strict JSON: NumPy values become plain ones and undefined numbers become null."""
    return to_json(value, indent=indent, inf_nan_mode="null", fallback=lambda item: item.tolist())


@contextmanager
def whole_file(path: UPath) -> Iterator[IO[bytes]]:
    """A file to write, of which a reader sees the old content or the new, never a part."""
    if isinstance(stored := as_path(path), ObjectPath):
        with stored.upload() as file:
            yield file
        return
    draft = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        with draft.open("wb") as file:
            if isinstance(path, Path) and path.exists():
                _copy_permissions(path, draft)
            yield file
        move(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: UPath) -> Iterator[UPath]:
    """A folder to fill, which replaces the path's. What a failed or outlived try writes is lost.

    On an object store it is filled in place, so only a file written afterwards shows it complete.
    """
    with _in_place(path) if isinstance(path, ObjectPath) else _renamed(path) as folder:
        yield folder


def is_draft(path: UPath) -> bool:
    """Whether it is a folder that `whole_folder` has begun and not ended."""
    if isinstance(path, ObjectPath):
        return any(child.name.startswith(_DRAFT) for child in path.iterdir())
    return path.name.startswith(_DRAFT)


@contextmanager
def _renamed(path: UPath) -> Iterator[UPath]:
    for stale in path.parent.glob(f"{_DRAFT}{path.name}-*"):
        remove(stale)
    draft = path.with_name(f"{_DRAFT}{path.name}-{uuid4().hex[:8]}")
    draft.mkdir()
    try:
        yield draft
        remove(path)
        move(draft, path)
    finally:
        remove(draft)


@contextmanager
def _in_place(path: ObjectPath) -> Iterator[UPath]:
    """Spark's tasks can outlive a killed driver. They write only while their own claim is there."""
    remove(path)
    write_whole(claim := path / f"{_DRAFT}{uuid4().hex[:8]}", b"")
    folder = ObjectPath(str(path))
    folder.claim = str(claim)
    try:
        yield folder
        folder.require_claim()
    except BaseException:
        with suppress(UserError):  # the first fault says more
            folder.require_claim()
            remove(path)
        raise
    remove(claim)


def _copy_permissions(source: Path, target: Any) -> None:
    was = source.stat()
    with suppress(PermissionError):  # only root may give a file away
        os.chown(target, was.st_uid, was.st_gid)
    target.chmod(was.st_mode)


def write_whole(path: UPath, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def write_json(path: UPath, value: Any) -> None:
    write_whole(path, as_json(value, indent=1))


def read_json(path: UPath) -> Any:
    return json.loads(path.read_bytes())


def move(source: UPath, target: UPath) -> None:
    """To a path that is free. On an object store this is a copy, which may be seen half done."""
    if not isinstance(source, ObjectPath):
        source.fs.mv(source.path, target.path, recursive=True)
        return
    with reaching(source):
        if keys := source.fs.find(source.path):
            source.fs.copy(keys, [target.path + key.removeprefix(source.path) for key in keys])
    remove(source)


def remove(path: UPath) -> None:
    if not (path := as_path(path)).exists():
        return
    with reaching(path):
        path.fs.rm(path.path, recursive=True)
    if isinstance(path, ObjectPath) and path.exists():  # s3fs ignores the keys that S3 refuses
        raise EngineError(f"Cannot delete {path}. Check that the credentials may delete objects.")
