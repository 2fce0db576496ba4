"""Small files in run folders, which may be local or behind a URI."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from pydantic_core import to_json
from upath import UPath


def as_json(value: Any, indent: int | None = None) -> bytes:
    """Strict JSON: NumPy values become plain ones and undefined numbers become null."""
    return to_json(value, indent=indent, inf_nan_mode="null", fallback=lambda item: item.tolist())


@contextmanager
def whole_file(path: UPath) -> Iterator[IO[bytes]]:
    """A file to write, of which a reader sees the old content or the new, never a part."""
    draft = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        with draft.open("wb") as file:
            if isinstance(path, Path) and path.exists():
                _copy_permissions(path, draft)
            yield file
        move(draft, path)
    finally:
        draft.unlink(missing_ok=True)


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
    source.fs.mv(source.path, target.path, recursive=True)


def remove(path: UPath) -> None:
    if path.exists():
        path.fs.rm(path.path, recursive=True)
