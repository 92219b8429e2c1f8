import errno
import os

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxrl import files
from jaxrl.training.state import load_state, save_state


def make(seed):
    params = {"w/1": jnp.full((2, 3), seed + 0.5), "half": jnp.full(2, seed + 1, jnp.bfloat16)}
    return {
        "params": params,
        "adam": jax.tree.map(lambda leaf: leaf + seed, optax.adam(1e-3).init(params)),
        "key": jax.random.key(seed),
        "host": (seed, seed / 3, np.float64(seed), np.full(2, seed / 3), None),
    }


def test_every_kind_of_leaf_comes_back_as_it_was(tmp_path):
    save_state(tmp_path / "state.npz", make(7), {"step": 2**40})

    state, notes = load_state(tmp_path / "state.npz", like=make(0))

    assert notes == {"step": 2**40}
    for got, want in zip(jax.tree.leaves(state), jax.tree.leaves(make(7)), strict=True):
        assert type(got) is type(want) and np.all(got == want)
        assert getattr(got, "dtype", None) == getattr(want, "dtype", None)


@pytest.mark.parametrize(
    "like, message",
    [
        ({"a": np.zeros(3), "b": 0}, r"\['a'\] is float64\[2\], not float64\[3\]"),
        ({"a": np.zeros(2), "b": 0, "c": 0}, r"lacks state\['c'\]"),
        ({"a": np.zeros(2)}, r"also holds state\['b'\]"),
    ],
)
def test_a_state_that_does_not_fit_names_the_leaf(tmp_path, like, message):
    save_state(tmp_path / "state.npz", {"a": np.ones(2), "b": 1})
    with pytest.raises(ValueError, match=message):
        load_state(tmp_path / "state.npz", like)


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "state.npz"
    files.write_arrays(path, {"a": np.ones(2)})
    with pytest.raises(ValueError, match="not a jaxrl training state"):
        load_state(path, {})
    files.write_arrays(path, {"header": np.frombuffer(b'{"format": 9, "notes": {}}', np.uint8)})
    with pytest.raises(ValueError, match="upgrade jaxrl"):
        load_state(path, {})
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(ValueError, match="not a readable"):
        load_state(path, {})


def test_the_old_state_stays_until_the_new_one_is_on_the_disk(tmp_path, monkeypatch):
    path, synced = tmp_path / "state.npz", []
    save_state(path, {"step": 1})

    def record(descriptor):
        synced.append((os.fstat(descriptor).st_ino, load_state(path, {"step": 0})[0]["step"]))

    monkeypatch.setattr(os, "fsync", record)
    save_state(path, {"step": 2})
    assert synced[0] == (path.stat().st_ino, 1) and synced[-1] == (tmp_path.stat().st_ino, 2)

    def fail(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"state\.npz"):
        save_state(path, {"step": 3})
    assert load_state(path, {"step": 0})[0]["step"] == 2 and list(tmp_path.iterdir()) == [path]
