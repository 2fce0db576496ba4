"""Paths on an object store, which behave as the rest of emberfit expects of a file system.

A store has no folders and no rename, but an object appears whole. Its drivers cache listings, and
create a bucket when they are asked for a folder in one that is missing.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any, Self

import fsspec
from upath import UPath
from upath.implementations.cloud import CloudPath

from emberfit.errors import EngineError, UserError

SCHEMES = ("s3", "gs", "gcs", "az", "abfs")
HADOOP_NAMES = {"s3a": "s3", "s3n": "s3"}
S3_EXTRA = "Install emberfit with its `s3` extra, here and on Spark's executors."

_LOGIN_FAULTS = ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound")
"""Of botocore, which need not be installed."""


class ObjectPath(CloudPath):
    """Not registered with UPath, which would change the paths of other code in the process."""

    claim: str | None = None
    """An object that exists for as long as files may be written below this path."""

    def __new__(cls, *args: Any, **options: Any) -> Self:
        return object.__new__(cls)

    def __reduce__(self) -> tuple[Any, ...]:
        return ObjectPath, (str(self),), {"claim": self.claim}

    @classmethod
    def _fs_factory(cls, urlpath: str, protocol: str, storage_options: Mapping[str, Any]) -> Any:
        try:  # other processes write here too, so no listing is kept
            return fsspec.filesystem(protocol, use_listings_cache=False, **storage_options)
        except ImportError as error:
            advice = S3_EXTRA if protocol == "s3" else error
            raise UserError(f"{urlpath} needs a driver that is missing. {advice}") from None

    def with_segments(self, *segments: Any) -> Self:
        path = super().with_segments(*segments)
        path.claim = self.claim
        return path

    def mkdir(self, *args: Any, **options: Any) -> None:
        """A folder is there once a file is."""

    def iterdir(self) -> Iterator[Self]:
        """An empty folder cannot be told from a missing one."""
        with reaching(self), suppress(NotADirectoryError):
            yield from super().iterdir()

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        with reaching(self):
            return super().exists()

    def read_bytes(self) -> bytes:
        with reaching(self):
            return self.fs.cat_file(self.path)

    def write_bytes(self, data: Any) -> int:
        with self.upload() as file:
            return file.write(data)

    def open(self, *args: Any, **options: Any) -> Any:
        with reaching(self):
            file = super().open(*args, **options)
        file.read = reaching(self)(file.read)  # or a reader would take a fault for a damaged file
        return file

    @contextmanager
    def upload(self) -> Iterator[IO[bytes]]:
        """A file that appears only if the block ends well. Merely closing it would show a part."""
        file = self.open("wb")
        file.write = reaching(self)(file.write)
        try:
            yield file
            self.require_claim()
            with reaching(self):
                file.close()
        except BaseException:
            file.closed = True
            with suppress(Exception):  # the first fault says more
                file.discard()
            raise

    def require_claim(self) -> None:
        if self.claim and not ObjectPath(self.claim).exists():
            raise EngineError(f"{self} is not written: a later try of its task has taken over.")


def require_bucket(path: UPath) -> None:
    """For a path that is missing or new, which says nothing of whether its bucket is there."""
    if isinstance(path, ObjectPath):
        with reaching(path), suppress(PermissionError):  # a login may hold for a prefix alone
            try:
                path.fs.info(path.drive)
            except FileNotFoundError:
                raise UserError(
                    f"{path}: there is no bucket {path.drive!r}. Check its name, or create it."
                ) from None


@contextmanager
def reaching(path: UPath) -> Iterator[None]:
    """Tell a store's refusals, which the user must mend, from its faults, which may pass."""
    try:
        yield
    except Exception as error:
        if not isinstance(path, ObjectPath) or isinstance(error, UserError | MemoryError):
            raise
        if isinstance(error, FileNotFoundError):
            require_bucket(path)
            raise
        if isinstance(error, PermissionError) or type(error).__name__ in _LOGIN_FAULTS:
            raise UserError(
                f"No access to {path}: {str(error).rstrip('.')}. Check the store's credentials, "
                "here and on Spark's executors, and that they may list, read, write and delete."
            ) from None
        if type(error).__name__ == "ParamValidationError" or not path.drive:
            raise UserError(f"{path} does not begin with a valid bucket's name.") from None
        raise EngineError(f"The store of {path} failed: {error}") from error
