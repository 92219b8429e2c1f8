"""Writing files atomically, and reading them without trusting them."""

import contextlib
import gzip
import io
import json
import math
import mmap
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.errors import InputError, is_users_mistake, require
from jaxrl.settings import differences, to_plain, with_defaults

PathLike = str | os.PathLike[str]

MAX_UNPACKED_BYTES = 2**31
MAX_JSON_BYTES = 2**28
SIGNATURE = "written-by-jaxrl"  # In a file's metadata, it lets the same command replace that file.
_PARTIAL = ".partial-"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


@contextlib.contextmanager
def atomic_path(path: PathLike, *, slow: bool = False) -> Iterator[Path]:
    """Yield a temporary name beside `path`, with its suffix; rename it there on success.

    A `slow` write is one that a kill may well have cut short before, so its leftovers go first.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    for other in path.parent.iterdir() if slow else ():
        if re.fullmatch(rf"{re.escape(_PARTIAL)}\d+-{re.escape(path.name)}", other.name):
            _remove(other)
    temporary = path.with_name(f"{_PARTIAL}{os.getpid()}-{path.name}")
    try:
        yield temporary
        os.replace(temporary, path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        _remove(temporary)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def is_signed(path: Path) -> bool:
    """Whether a file holds `SIGNATURE`, as our videos, figures and exports do."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(SIGNATURE.encode()) >= 0


def check_writable(path: Path, is_ours: Callable[[Path], bool] = is_signed) -> None:
    """Refuse now, before any work, a file that could not be written, or that is someone else's."""
    require(not path.is_dir(), f"{path} is a folder; the output is a file")
    require(
        not os.path.lexists(path) or is_ours(path),
        f"{path} already exists, and this command did not write it; move it or choose another name",
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> Exception:
    """A bad path is the user's mistake, and a full disk is not."""
    if is_users_mistake(error):
        return InputError(f"cannot write to {path}: {error.strerror}")
    return OSError(error.errno, error.strerror, str(path))


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def read_text(path: PathLike, *, max_bytes: int) -> str:
    """Read a text file that a user typed, saved or exported.

    Args:
        path: A file in UTF-8, UTF-16 or Windows-1252. It is unpacked if its name ends in `.gz`.
        max_bytes: The most that it may hold, after unpacking. No more than this is read.

    Returns:
        The text, with `\\n` for every kind of line ending and no byte-order mark.

    Raises:
        InputError: With a cause that begins with "it", for the caller to put after the file's name.
    """
    import charset_normalizer

    with open(path, "rb") as file:
        stream = gzip.GzipFile(fileobj=file) if os.fspath(path).lower().endswith(".gz") else file
        try:
            data = stream.read(max_bytes + 1)
        except DAMAGED as error:
            raise InputError(f"it cannot be unpacked: {error}") from None
    limit = f"{max_bytes >> 20} MiB" if max_bytes >> 20 else f"{max_bytes >> 10} KiB"
    require(len(data) <= max_bytes, f"it is larger than {limit}")
    # The library ranks by how much a text looks like prose, which says nothing of a table. So we
    # take every reading, and prefer UTF-8, then Windows-1252. UTF-16 shows as NULs in those two.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    ranked = sorted(matches, key=lambda m: (m.encoding != "utf_8", m.encoding != "cp1252"))
    texts = (str(match).replace("\ufeff", "").rstrip("\x1a\0") for match in ranked)
    text = next((text for text in texts if "\0" not in text), None)
    if text is None:
        raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return re.sub(r"\r+\n?", "\n", text)


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(to_plain(value), indent=1, allow_nan=False) + "\n")


def read_json(path: PathLike) -> dict[str, Any]:
    """Read a JSON object, in any Unicode encoding."""
    path = Path(path)
    require(path.stat().st_size <= MAX_JSON_BYTES, f"{path} is larger than 256 MiB")
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    require(isinstance(value, dict), f"{path} does not hold a JSON object")
    return value


def check_format(found: object, newest: int, source: PathLike) -> None:
    """Refuse a format version that this release does not know."""
    require(type(found) is int and found >= 1, f"{source} has no jaxrl format version")
    require(
        found in range(1, newest + 1),
        f"{source} has format {found}, and this release reads up to {newest}; upgrade jaxrl",
    )


def write_arrays(
    path: PathLike, arrays: Mapping[str, Any], *, compress: bool = False, signed: bool = False
) -> None:
    """Write an `.npz` file that holds no pickle."""
    save = np.savez_compressed if compress else np.savez
    with atomic_path(path) as temporary:
        with temporary.open("wb") as file:
            save(file, allow_pickle=False, **arrays)
        if signed:
            with zipfile.ZipFile(temporary, "a") as archive:
                archive.comment = SIGNATURE.encode()


def read_arrays(path: PathLike, only: Collection[str] | None = None) -> dict[str, np.ndarray]:
    """Read an `.npz` file, or `only` some of its arrays. Refuses pickles and oversized content."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
                members = {k: m for k, m in members.items() if only is None or k in only}
                unpacked = sum(member.file_size for member in members.values())
                require(unpacked <= MAX_UNPACKED_BYTES, "it unpacks to more than 2 GiB")
                return {name: _read_array(archive, member) for name, member in members.items()}
        except (*DAMAGED, SyntaxError) as error:
            raise InputError(f"{path} is not a readable .npz file: {error}") from None


# What the standard library raises on a damaged zip or gzip stream.
DAMAGED = (ValueError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    data = archive.read(member)  # Reading it whole checks its CRC before anything parses it.
    with io.BytesIO(data) as stream:
        version = np.lib.format.read_magic(stream)
        require(version == (1, 0), f"{member.filename} has an unusual header")
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
        start = stream.tell()
    require(not dtype.hasobject, f"{member.filename} holds Python objects")
    require(
        math.prod(shape) * dtype.itemsize == len(data) - start, f"{member.filename} is cut short"
    )
    array = np.frombuffer(data, dtype, math.prod(shape), start)
    return array.reshape(shape, order="F" if fortran else "C").copy()


@contextlib.contextmanager
def claim_folder(
    folder: PathLike,
    settings: Any,
    *,
    name: str = "settings.json",
    upgrade: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> Iterator[Path]:
    """Own an output folder for one run, which may be resuming an earlier one.

    A new or empty folder gets `settings`, under `name`. Refused: a folder that another run is
    using, one made with other settings, and one that holds something else. `settings` is a
    dataclass or a dict; a field of a dataclass in it that the folder lacks counts as its default.
    `upgrade` brings stored settings to today's format, before they are compared.
    """
    import filelock

    folder = Path(folder)
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file; the output is a folder")
    record = folder / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        require(
            record.exists() or all(p.name.startswith(".") for p in folder.iterdir()),
            f"{folder} already holds other files; choose a new or empty folder",
        )
        lock = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another run") from None
    except OSError as error:
        raise _unwritable(folder, error) from None
    with lock:
        if record.exists():
            stored = with_defaults(upgrade(read_json(record)), settings)
            changed = differences(stored, to_plain(settings))
            require(
                not changed,
                f"{folder} was made with other settings (its {'; '.join(changed[:4])}); "
                "choose another folder",
            )
        else:
            write_json(record, settings)
        _remove_leftovers(folder)
        yield folder


def _remove_leftovers(folder: Path) -> None:
    """Delete what a killed run was writing. A subfolder with a lock belongs to another run."""
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [s for s in subfolders if not os.path.exists(Path(parent, s, ".lock"))]
        for name in names:
            if name.startswith(_PARTIAL):
                Path(parent, name).unlink(missing_ok=True)
