"""Atomic writes, HDF5 writes that survive I/O errors and signals, and safe file names."""

import errno
import io
import os
import re
import tempfile
import unicodedata
from collections.abc import Buffer, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_MAX_STEM_BYTES = 120
_MAX_BYTES_PER_WRITE = 1 << 26
_MAX_METADATA_BYTES = 1 << 16  # the size to which HDF5 grows a global heap collection
_WINDOWS_DEVICE_NAME = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)")


def make_safe_file_names(labels: Iterable[object]) -> list[str]:
    """Return a file stem for each label, valid on any file system and shell, and unique if case is ignored.

    >>> make_safe_file_names(["CD4+/CD25 T Reg", "../B", "b"])
    ['CD4+_CD25_T_Reg', 'B', 'b_2']
    """
    names = []
    casefolded_names = set()
    for label in labels:
        stem = re.sub(r"[^\w+.-]+", "_", unicodedata.normalize("NFKC", str(label)))
        stem = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore").lstrip("._-").rstrip("._") or "unnamed"
        if _WINDOWS_DEVICE_NAME.match(stem):
            stem = f"_{stem}"
        name = stem
        suffix = 1
        while name.upper().casefold() in casefolded_names:
            suffix += 1
            name = f"{stem}_{suffix}"
        casefolded_names.add(name.upper().casefold())
        names.append(name)
    return names


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same file name, which replaces ``path`` only if the block succeeds."""
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no directory {path.parent}.")
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a directory.")
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        yield temporary_path
        temporary_path.replace(path)


class DeferredErrorFile(io.FileIO):
    """A new file for ``h5py.File``, which stores its first write error in ``error`` instead of raising it.

    HDF5 crashes the interpreter if I/O fails while it closes a dataset. After an error, large writes are discarded.
    Small ones are buffered in memory, because they include the metadata that HDF5 reads back.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.error: OSError | None = None
        self._buffered_writes: list[tuple[int, bytes]] = []

    def __fspath__(self) -> str:  # mudata reopens the file by its path, to write the user block.
        return os.fspath(self.name)

    def write(self, data: Buffer, /) -> int:
        view = memoryview(data).cast("B")
        offset = self.tell()
        n_written = 0
        try:
            while self.error is None and n_written < len(view):  # h5py does not retry a partial write.
                n_written += super().write(view[n_written : n_written + _MAX_BYTES_PER_WRITE])
        except OSError as error:
            self.error = error
        if n_written < len(view) <= _MAX_METADATA_BYTES:
            self._buffered_writes.append((offset, bytes(view)))
        return len(view)

    def readinto(self, buffer: Buffer, /) -> int:
        view = memoryview(buffer).cast("B")
        start = self.tell()
        stop = start + len(view)
        n_read = super().readinto(view) or 0
        view[n_read:] = bytes(len(view) - n_read)  # HDF5 expects zeros beyond the end of the file.
        for offset, data in self._buffered_writes:
            if offset < stop and start < offset + len(data):
                overlap = data[max(start - offset, 0) : stop - offset]
                view[max(offset - start, 0) :][: len(overlap)] = overlap
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


def write_hdf5(write: Callable[[Any], object], path: Path) -> None:
    """Call ``write`` with a ``DeferredErrorFile`` at ``path``, and raise ``OSError`` if the file could not be written.

    The call runs in a worker thread. Signal handlers run in the main thread, where h5py's finalizers would otherwise
    suppress their ``KeyboardInterrupt`` or ``SystemExit``.
    """
    with DeferredErrorFile(path) as file, ThreadPoolExecutor(1) as executor:
        try:
            executor.submit(write, file).result()
        except Exception:
            if file.error is None:  # Otherwise the exception is a consequence of the write error.
                raise
        except BaseException:
            file.error = OSError(errno.ECANCELED, "Interrupted")  # The worker finishes without further output.
            raise
    if file.error is not None:
        message = f"Could not write {path.name}: {file.error.strerror}. No existing file was changed."
        raise OSError(file.error.errno, message) from None
