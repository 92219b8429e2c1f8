"""Damaged checkpoints are refused with a ValueError and no warning. Fuzzing found these kinds."""

import pickle
import zipfile

import numpy as np
import pytest
import safetensors.numpy

import jaxrl
from tests.importers.foreign_files import flax_dqn, write_flax

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("names", [("a", "a/b"), ("a/" * 2000 + "b",)], ids=["clash", "deep"])
def test_weights_that_cannot_form_a_tree(tmp_path, names):
    arrays = {name: np.ones(2, np.float32) for name in names}
    safetensors.numpy.save_file(arrays, tmp_path / "agent", {"jaxrl": "{}"})

    with pytest.raises(ValueError, match="wrongly nested"):
        jaxrl.load_agent(tmp_path / "agent")


def test_weights_of_a_type_that_numpy_lacks(tmp_path):
    header = (
        b'{"__metadata__":{"jaxrl":"{}"},"a":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}}'
    )
    (tmp_path / "agent").write_bytes(len(header).to_bytes(8, "little") + header + b"\0")

    with pytest.raises(ValueError, match="unsupported type F8_E4M3"):
        jaxrl.load_agent(tmp_path / "agent")


def test_weights_too_large_for_float32(tmp_path):
    weights = flax_dqn()
    weights["params"]["Conv_0"]["bias"] = np.full(2, 1e300)

    with pytest.raises(ValueError, match="infinite weights in params/encoder/conv1/bias"):
        jaxrl.load_agent(write_flax(tmp_path / "agent", weights))


@pytest.mark.parametrize(
    ("pickled", "cause"),
    [
        (b"S'\\q'\n", "damaged or cut short"),
        (pickle.dumps(dict.fromkeys(["network.0.weight", *range(2000)])), "2,000 tensors"),
    ],
    ids=["bad escape", "many tensors"],
)
def test_torch_files(tmp_path, pickled, cause):
    with zipfile.ZipFile(tmp_path / "agent", "w") as archive:
        archive.writestr("model/data.pkl", pickled)

    with pytest.raises(ValueError, match=cause):
        jaxrl.load_agent(tmp_path / "agent")
