"""Hashes that tell a stored result whether it is of this agent."""

import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Hashable, Iterable
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxrl.agents.networks import FLAX_FIELDS
from jaxrl.settings import to_plain


def as_numpy(leaf: Any) -> np.ndarray:
    """An array or number as a NumPy array. A JAX random key gives its bits."""
    is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf) if is_key else leaf)


def named_leaves(tree: Any) -> list[tuple[str, np.ndarray]]:
    return [
        (jax.tree_util.keystr(path, simple=True, separator="/"), as_numpy(leaf))
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]


def hash_weights(named: Iterable[tuple[str, np.ndarray]]) -> str:
    digest = hashlib.sha256()
    for name, leaf in named:
        array = np.ascontiguousarray(leaf)
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def hash_computation(text: str, arrays: Iterable[Any] = ()) -> str:
    """Memory addresses are left out of `text`, since they differ from run to run."""
    digest = hashlib.sha256(re.sub(r"0x[0-9a-f]+", "", text).encode())
    for array in arrays:
        digest.update(as_numpy(array).tobytes())
    return digest.hexdigest()


@functools.lru_cache(maxsize=16)
def remembered(computation: Hashable) -> dict[str, Any]:
    """A place for what is known of each of the latest computations, so new weights are cheap."""
    return {}


def module_settings(value: Any) -> str:
    """A module's class and fields, less those at their defaults, which a release may add to."""
    if not isinstance(value, nn.Module):
        return json.dumps(to_plain(value))
    fields = {
        field.name: module_settings(getattr(value, field.name))
        for field in dataclasses.fields(value)
        if field.name not in FLAX_FIELDS and getattr(value, field.name) != field.default
    }
    return f"{type(value).__name__}{sorted(fields.items())}"
