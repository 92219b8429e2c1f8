"""Agents in the shapes that people have, against the tables in their folder's README."""

import re

import jax
import numpy as np
import pytest

import jaxrl
from tests import references

# What a user would write in place of `from model import Network`.
MODELS = {
    "two_conv_pong.pth": """
class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Sequential(nn.Conv2d(4, 8, 8, 4), nn.ReLU(), nn.Conv2d(8, 16, 4, 2))
        self.fc = nn.Sequential(nn.Linear(1296, 24), nn.ReLU(), nn.Linear(24, 6))

    def forward(self, x):
        return self.fc(self.conv(x).relu().view(len(x), -1))
""",
    "dueling_breakout.pt": """
class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(4, 8, 8, 4), nn.Conv2d(8, 16, 4, 2)
        self.conv3 = nn.Conv2d(16, 16, 3)
        self.adv1, self.adv2 = nn.Linear(784, 16), nn.Linear(16, 4)
        self.val1, self.val2 = nn.Linear(784, 16), nn.Linear(16, 1)

    def forward(self, x):
        x = self.conv3(self.conv2(self.conv1(x).relu()).relu()).relu().flatten(1)
        advantage = self.adv2(self.adv1(x).relu())
        return self.val2(self.val1(x).relu()) + advantage - advantage.mean(1, keepdim=True)
""",
}


def row(path):
    folder = references.folder("user-files")
    name = path.relative_to(folder / "agents").as_posix()
    lines = (folder / "README.md").read_text(encoding="utf-8").splitlines()
    return next(line for line in lines if line.startswith(f"| `{name}`")).split("|")[1:-1]


def numbers(cell):
    return [float(number) for number in re.findall(r"-?[\d.]+", cell)]


def predict(agent):
    c, h, w = np.indices(agent.observation_shape)
    pixels = ((7 * c + 3 * h + 5 * w) % 256).astype(np.uint8)[None]
    return (agent.apply if agent.on_host else jax.jit(agent.apply))(agent.params, pixels, ())[0]


@pytest.mark.parametrize("path", references.cases("user-files", "agents/**/*.zip"))
def test_stable_baselines3_outputs_and_game_lengths(path):
    *_, frames, lengths, value, probabilities = row(path)

    try:
        agent = jaxrl.load_agent(path)
    except jaxrl.InputError as refusal:  # Nothing beside it shows whether both of them skipped.
        assert f"--frame-skip {int(frames)}" in str(refusal) and not [*path.parent.glob("*.csv")]
        agent = jaxrl.load_agent(path, env_options={"frame_skip": int(frames)})

    got, want = predict(agent), numbers(probabilities)
    np.testing.assert_allclose(jax.nn.softmax(got.logits)[0, : len(want)], want, atol=1e-4)
    np.testing.assert_allclose(got.value, numbers(value), atol=1e-4)
    assert (agent.protocol.frame_skip, agent.protocol.sticky_probability) == (int(frames), 0.25)
    # The library's range is of a few games, so it is the typical game that should lie within it.
    shortest, longest, _ = numbers(lengths)
    played = jaxrl.evaluate_agent(agent, samples=7, values=False).lengths
    assert shortest <= np.median(played) <= longest


@pytest.mark.parametrize("path", references.cases("user-files", "agents/*.pt*"))
def test_torch_outputs(path, tmp_path):
    want = numbers(row(path)[-1])

    try:
        agent = jaxrl.load_agent(path)
    except jaxrl.InputError as refusal:
        if path.name not in MODELS:
            raise
        (tmp_path / "agent.py").write_text(refusal.__notes__[0])
        (tmp_path / "model.py").write_text("from torch import nn\n" + MODELS[path.name])
        agent = jaxrl.load_agent(f"{tmp_path}/agent.py:make_agent")

    np.testing.assert_allclose(predict(agent).logits[0], want, atol=1e-4)
    assert agent.on_host == (path.name in MODELS)
    assert agent.num_actions == len(agent.protocol.action_codes(agent.game))
