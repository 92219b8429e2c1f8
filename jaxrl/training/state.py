"""Saving any training state for resuming: one `.npz` file, one array per leaf of a pytree."""

import errno
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl import files
from jaxrl.errors import InputError, require
from jaxrl.settings import to_plain

FORMAT = 1
_HEADER = "header"

T = TypeVar("T")


def save_state(path: files.PathLike, state: Any, notes: Mapping[str, Any] | None = None) -> None:
    """Write `state`, whose leaves are arrays, PRNG keys or numbers. `notes` is any JSON.

    The state before it is replaced only once this one is on the disk, so a power cut leaves one.
    """
    header = json.dumps({"format": FORMAT, "notes": to_plain(notes or {})})
    arrays = {_name(at): _storable(leaf) for at, leaf in jax.tree.leaves_with_path(state)}
    arrays[_HEADER] = np.frombuffer(header.encode(), np.uint8)
    with files.atomic_path(path) as temporary:
        with temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        sync(temporary)
    sync(Path(path))


def sync(*paths: Path) -> None:
    """Wait until these files, and their names, are on the disk."""
    for path in (*paths, *{path.parent for path in paths}):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some file systems cannot sync a folder.
                raise OSError(error.errno, error.strerror, str(path)) from error
        finally:
            os.close(descriptor)


def load_state(
    path: files.PathLike, like: T, *, free_field: str | None = None
) -> tuple[T, dict[str, Any]]:
    """Read a state and its notes. `like`, such as a new state, gives shapes and types.

    `free_field` names a field of a NamedTuple that is a dict of arrays. It comes back with
    whichever arrays were saved in it, if any.
    """
    arrays = files.read_arrays(path)
    try:
        header = json.loads(arrays.pop(_HEADER).tobytes())
        version, notes = header["format"], dict(header["notes"])
    except (KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f"{path} is not a jaxrl training state") from None
    files.check_format(version, FORMAT, path)

    if free_field:
        matches = (re.fullmatch(rf"state\.{free_field}\['(.*)'\]", name) for name in arrays)
        saved = {match[1]: arrays[match[0]] for match in matches if match}
        like = like._replace(**{free_field: saved})  # type: ignore[attr-defined]

    def restore(at: Any, leaf: Any) -> Any:
        name, want = _name(at), _storable(leaf)
        require(name in arrays, f"{path} does not fit this run: it lacks {name}")
        found = arrays.pop(name)
        require(
            (found.shape, found.dtype) == (want.shape, want.dtype),
            f"{path} does not fit this run: {name} is {found.dtype}{list(found.shape)}, "
            f"not {want.dtype}{list(want.shape)}",
        )
        return _revived(found, leaf)

    state = jax.tree.map_with_path(restore, like)
    require(not arrays, f"{path} does not fit this run: it also holds {', '.join([*arrays][:3])}")
    return state, notes


def _name(at: Any) -> str:
    return "state" + jax.tree_util.keystr(at)


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _storable(leaf: Any) -> np.ndarray:
    array = np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
    # NumPy's files have no bfloat16, so its bits travel as integers.
    return array.view(np.uint16) if array.dtype == jnp.bfloat16 else array


def _revived(array: np.ndarray, like: Any) -> Any:
    if _is_key(like):
        return jax.random.wrap_key_data(jnp.asarray(array), impl=jax.random.key_impl(like))
    if not hasattr(like, "dtype"):
        return array.item()
    array = array.view(like.dtype)
    if isinstance(like, jax.Array):
        return jnp.asarray(array)
    return array if isinstance(like, np.ndarray) else array[()]
