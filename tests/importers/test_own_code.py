import pickle
import re
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import jaxrl

MODEL = """
import flax.linen as nn
import jax.numpy as jnp

class Net(nn.Module):
    def __call__(self, x):
        return jnp.full((len(x), 4), {})
"""
AGENT = """
import jaxrl, model

def make(game):
    print("building")
    return jaxrl.Agent(network=model.Net(), params={}, outputs="logits", game=game, recipe="ram")
"""


def write_agent(folder, logit):
    folder.mkdir()
    (folder / "model.py").write_text(MODEL.format(logit))
    (folder / "mine.py").write_text(AGENT)
    return f"{folder}/mine.py:make"


def test_the_documented_example_plays(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "own-agents.md").read_text(encoding="utf-8")
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(# mine.py.*?)```", page, re.S)[1])

    agent = jaxrl.load_agent(f"{tmp_path}/mine.py:make_agent")
    result = jaxrl.evaluate_agent(agent, samples=2, max_steps=5, workers=0, envs=2)

    assert (agent.name, result.lengths.tolist()) == ("mine", [5, 5])


def test_neighbouring_modules_travel_with_their_own_agent(tmp_path, capsys):
    search_path = list(sys.path)

    agents = [jaxrl.load_agent(write_agent(tmp_path / str(n), n), "Breakout") for n in (1.0, 2.0)]

    copies = pickle.loads(cloudpickle.dumps(agents))
    logits = [agent.apply({}, np.zeros((1, 1, 1, 128)), ())[0].logits[0, 0] for agent in copies]
    assert logits == [1, 2]
    assert "model" not in sys.modules and sys.path == search_path
    assert capsys.readouterr() == ("", "building\n" * 2)


@pytest.mark.parametrize(
    ("source", "function", "cause"),
    [
        ("", "", "name the function"),
        ("", ":make", "has no function make"),
        ("def make(game): pass", ":make", "name one with --game"),
        ("def make(): return 3", ":make", "returned a int, not a jaxrl.Agent"),
        ("def make():\n    1 / 0", ":make", "at line 2: ZeroDivisionError"),
        ("def make(:", ":make", "SyntaxError"),
        ("raise SystemExit(0)", ":make", "__main__"),
    ],
)
def test_mistakes_are_named(tmp_path, source, function, cause):
    (tmp_path / "mine.py").write_text(source)

    with pytest.raises(ValueError, match=cause):
        jaxrl.load_agent(f"{tmp_path}/mine.py{function}")
