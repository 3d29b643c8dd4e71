"""Where a dataset is: paths, URLs and pyarrow's file systems."""

import dataclasses
import os
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

from . import _native
from ._errors import InvalidArgumentError
from ._options import Limits, Names, StrPath, names

Paths: TypeAlias = StrPath | Sequence[StrPath]

# The schemes that the native module reads with its own client.
_S3 = ("s3", "s3a")
_BUILT_IN = (*_S3, "az", "gs", "gcs", "http", "https")


class FileSystem:
    """A pyarrow or fsspec file system, with the methods that the native module calls."""

    def __init__(self, files: Any) -> None:
        from pyarrow import fs

        is_pyarrows = isinstance(files, fs.FileSystem)
        self._files = files if is_pyarrows else fs.PyFileSystem(fs.FSSpecHandler(files))

    def size(self, path: str) -> int | None:
        info = self._files.get_file_info(path)
        return int(info.size) if info.is_file else None

    def list(self, directory: str) -> Sequence[tuple[str, int]]:
        from pyarrow import fs

        if self._files.get_file_info(directory).type != fs.FileType.Directory:
            return []
        found = self._files.get_file_info(fs.FileSelector(directory, recursive=True))
        return [(_below(directory, info.path), info.size) for info in found if info.is_file]

    def read(self, path: str, offset: int, length: int) -> bytes:
        with self._files.open_input_file(path) as file:
            return bytes(file.read_at(length, offset))


def _below(directory: str, path: str) -> str:
    # Some file systems give back a path in another form: with a leading slash, or absolute.
    for prefix in (directory, os.path.abspath(directory)):
        prefix = f"{prefix.strip('/')}/".lstrip("/")
        if path.lstrip("/").startswith(prefix):
            return path.lstrip("/").removeprefix(prefix)
    raise OSError(f"the file system listed {path!r} as being under {directory!r}")


def _scheme(path: str) -> str | None:
    found = re.match(r"([A-Za-z][A-Za-z0-9+.-]+)://", path)
    return found[1].lower() if found else None


def _needs_pyarrow(path: str) -> bool:
    scheme = _scheme(path)
    if scheme in ("gs", "gcs"):
        # The settings of such an address are those of pyarrow's client.
        return re.search(r"\?\w+=", path) is not None
    return scheme not in (None, *_BUILT_IN)


def _within_file_system(path: str) -> str:
    """A path without the parts of a URI that only choose a file system."""
    scheme = _scheme(path)
    if scheme is None:
        return path
    rest = path.split("://", 1)[1]
    if scheme in (*_S3, "gs", "gcs"):
        # The user, and a query of settings. A `?` without a setting is a glob's.
        return re.sub(r"^[^/]*@|\?\w+=[^/]*$", "", rest)
    return rest


def _resolve(uris: list[str]) -> tuple[Any, list[str]]:
    """The one pyarrow file system that holds all of `uris`, and their paths in it."""
    from pyarrow import fs

    def refuse(uri: str) -> InvalidArgumentError:
        # Only the positions are given, since a URI may hold a password.
        return InvalidArgumentError(
            f"paths 0 and {uris.index(uri)} are not in the same storage; read them separately"
        )

    # Checked first, because making a file system may connect to it.
    schemes = [_scheme(uri) or "file" for uri in uris]
    for uri, scheme in zip(uris, schemes, strict=True):
        if (scheme in _S3) != (schemes[0] in _S3):
            raise refuse(uri)
    first, paths = None, []
    for uri in uris:
        filesystem, path = fs.FileSystem.from_uri(uri if _scheme(uri) else os.path.abspath(uri))
        first = filesystem if first is None else first
        if not filesystem.equals(first):
            raise refuse(uri)
        paths.append(path)
    return first, paths


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read files, as the native module takes it."""

    columns: list[str] | None
    pickled: list[str]
    filesystem: FileSystem | None
    skip_damaged_files: bool = False
    rows: str | None = None
    file_column: str | None = None
    limits: Limits | None = None


@dataclasses.dataclass(frozen=True)
class Source:
    paths: list[str]
    reading: Reading

    @classmethod
    def of(
        cls, paths: Paths, columns: Names | None, pickled: Names, filesystem: Any, **reading: Any
    ) -> "Source":
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        texts = [os.fspath(path) for path in given]
        if filesystem is not None:
            texts = [_within_file_system(path) for path in texts]
        elif any(map(_needs_pyarrow, texts)):
            filesystem, texts = _resolve(texts)
        files = None if filesystem is None else FileSystem(filesystem)
        source = cls(
            texts,
            Reading(None if columns is None else names(columns), names(pickled), files, **reading),
        )
        return source if len(texts) == 1 else source.absolute()

    def with_rows(
        self, rows: str | None, file_column: str | None, limits: Limits | None
    ) -> "Source":
        """The same files, with the options on the rows of pickle files."""
        reading = dataclasses.replace(
            self.reading, rows=rows, file_column=file_column, limits=limits
        )
        return dataclasses.replace(self, reading=reading)

    def absolute(self) -> "Source":
        """The same files, for a process whose working directory is another."""
        if self.reading.filesystem is not None:
            return self
        paths = [
            path if not path or "://" in path else os.path.abspath(path) for path in self.paths
        ]
        return Source(paths, self.reading)

    def find(self) -> _native.Files:
        return _native.Files.find(self.paths, self.reading)
