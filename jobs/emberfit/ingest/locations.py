"""From a location to its files. Light to import: a run's start and the CLI both use it."""

import bz2
import gzip
import lzma
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from io import BufferedReader, RawIOBase
from typing import IO, Any, cast
from urllib.parse import unquote
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import fsspec
from upath import UPath

from emberfit.dataset.columns import NULL_PARTITION
from emberfit.errors import DataError
from emberfit.storage.files import as_path
from emberfit.storage.objects import HADOOP_NAMES, ObjectPath, reaching, require_bucket

TABLE, JDBC = "table:", "jdbc:"
MAX_FILES = 100_000

_HADOOP_SCHEMES = ("hdfs", "viewfs", "wasb", "wasbs", "abfss", "dbfs")
_READ_AHEAD = 1 << 20
"""On an object store, where the default would fetch 50 MB for each header or column."""
_TRANSACTION_LOGS = ("_delta_log", ".hoodie")
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"\xfd7zXZ": lzma}
_COMPRESSIONS |= {b"BZh%d" % level: bz2 for level in range(1, 10)}
_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_WILDCARD = re.compile(r"[*?[]")
_WITH_SHEET = re.compile(r"(?i)(?P<workbook>.*\.(xls[xmb]?|ods))#(?P<sheet>[^/]+)")
_NOT_DATA = re.compile(r"(?i)/$|(^|/)(\.|__MACOSX/|(readme|licen[cs]e)(\.\w+)?$)")


@dataclass(frozen=True)
class File:
    path: UPath
    size: int
    relative: str
    """Its path below the folder that the location names."""
    name: str
    """What messages call it."""
    version: str = ""
    sheet: str | None = None
    """Of a workbook, where the location names one: book.xlsx#Sales."""
    inode: str = ""
    """Of a local file, with its time of change: shows a rewrite that keeps the size and date."""

    @property
    def partition(self) -> dict[str, str]:
        """The values in folder names such as `day=2024-01-31`."""
        pairs = (folder.partition("=") for folder in self.relative.split("/")[:-1])
        return {
            unquote(key): unquote(value).replace(NULL_PARTITION, "")
            for key, equals, value in pairs
            if key and equals
        }

    @cached_property
    def magic(self) -> bytes:
        """Its first bytes, which tell its format."""
        if not self.size:
            return b""
        try:
            with reaching(self.path):
                return self.path.fs.cat_file(self.path.path, start=0, end=8)[:8]
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise DataError(f"{self.name} cannot be opened: {error.strerror or error}.") from None

    @property
    def is_parquet(self) -> bool:
        return self.magic.startswith(b"PAR1")

    @property
    def is_workbook(self) -> bool:
        if not self.magic.startswith(_ZIP):
            return self.magic.startswith(_XLS)
        with self._raw() as raw:
            return not _WORKBOOK_PARTS.isdisjoint(ZipFile(raw).namelist())

    @property
    def is_compressed(self) -> bool:
        return self.magic.startswith((_ZIP, *_COMPRESSIONS))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Decompressed, and buffered, since a remote file cannot read a line of limited length."""
        codec = next((c for mark, c in _COMPRESSIONS.items() if self.magic.startswith(mark)), None)
        with self._raw() as raw:
            if self.magic.startswith(_ZIP):
                yield self._only_member(ZipFile(raw))
            else:
                yield codec.open(raw) if codec else BufferedReader(cast(RawIOBase, raw))

    def _only_member(self, archive: ZipFile) -> IO[bytes]:
        names = [name for name in archive.namelist() if not _NOT_DATA.search(name)]
        if len(names) != 1:
            raise DataError(
                f"{self.name} holds {len(names)} data files, not one. Unpack it, and name the "
                "files of one table."
            )
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # a password, or a rare method
            raise DataError(f"{self.name} cannot be read. Unpack it first. ({error})") from None

    @contextmanager
    def _raw(self) -> Iterator[IO[bytes]]:
        try:
            is_object = isinstance(self.path, ObjectPath)
            with self.path.open("rb", _READ_AHEAD if is_object else -1) as raw:
                yield raw
        except (EOFError, OSError, ZlibError, lzma.LZMAError, BadZipFile) as error:
            is_disks_fault = not self.is_compressed or getattr(error, "errno", None)
            if is_disks_fault:
                raise
            raise DataError(
                f"{self.name} is truncated or damaged: {error}. Copy it again."
            ) from None


def needs_spark(location: str) -> bool:
    """Whether only Spark can reach it: a table, or a URI that has no fsspec driver here."""
    if location.startswith((TABLE, JDBC)):
        return True
    scheme, is_uri, _ = location.partition("://")
    if not is_uri or "/" in scheme:
        return False
    try:
        fsspec.get_filesystem_class(HADOOP_NAMES.get(scheme, scheme))
    except (ValueError, ImportError):
        return True
    return scheme in _HADOOP_SCHEMES


def list_files(location: str) -> list[File]:
    """The data files of a file, folder or glob, in the order of their names."""
    if named := _WITH_SHEET.fullmatch(location):
        return [replace(file, sheet=named["sheet"]) for file in list_files(named["workbook"])]
    with reaching(as_path(location)):
        root, found = _find(location)
    # A store's console shows a folder by an empty object whose key ends in a slash.
    files = [_file(root, path, found[path]) for path in sorted(found) if not path.endswith("/")]
    return data_files(location, files)


def data_files(location: str, files: list[File]) -> list[File]:
    """Leave out markers and hidden files, as Spark does."""
    if any(part in _TRANSACTION_LOGS for file in files for part in file.relative.split("/")):
        raise DataError(
            f"{location} is a Delta or Hudi table, whose files include deleted rows. "
            "Read it through Spark's catalog, as table:NAME."
        )
    files = [file for file in files if not re.search(r"(^|/)(\.|_[^=/]*(/|$))", file.relative)]
    if not files:
        raise DataError(f"{location} matches no data file.")
    if len(files) > MAX_FILES:
        raise DataError(f"{location} has {len(files):,} files; the limit is {MAX_FILES:,}.")
    return files


def _find(location: str) -> tuple[UPath, dict[str, Any]]:
    """The folder that names are relative to, and the details of every file, by path."""
    root = as_path(location)
    root, tops = (root, {root.path: root.fs.info(root.path)}) if root.exists() else _glob(location)
    found: dict[str, Any] = {}
    for path, details in tops.items():
        is_folder = details["type"] == "directory"
        found |= root.fs.find(path, detail=True) if is_folder else {path: details}
    return root, found


def _glob(location: str) -> tuple[UPath, dict[str, Any]]:
    """The folder above the first wildcard, and the details of what matches, by path."""
    require_bucket(pattern := as_path(location))
    plain = (each for each in pattern.parents if not _WILDCARD.search(str(each)) or each.exists())
    if not (_WILDCARD.search(location) and (root := next(plain)).exists()):
        raise DataError(f"{location} does not exist.")
    literal_root = _WILDCARD.sub(r"[\g<0>]", root.path)
    return root, root.fs.glob(literal_root + pattern.path[len(root.path) :], detail=True)


def _file(root: UPath, path: str, details: dict[str, Any]) -> File:
    relative = path.removeprefix(root.path).lstrip("/")
    full = root / relative if relative else root
    if details.get("islink"):
        details = root.fs.info(str(full.resolve()))
    stamps = ("mtime", "ETag", "etag", "generation", "LastModified", "last_modified", "created")
    version = next((str(details[stamp]) for stamp in stamps if stamp in details), "")
    if details.get("size") is None:
        raise DataError(f"{full}: its server does not tell its size. Download it first.")
    inode = f"{details['ino']} {details.get('created')}" if "ino" in details else ""
    return File(full, details["size"], relative, str(full), version, inode=inode)
