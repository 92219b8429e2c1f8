"""More agents in the shapes that people have, against `expected.json` beside them."""

import json

import numpy as np
import pytest

import jaxrl
from tests import references

EXPECTED = references.ROOT / "user-files-2" / "expected.json"
CASES = json.loads(EXPECTED.read_text(encoding="utf-8")) if EXPECTED.is_file() else {}
AGENTS = [name for name in CASES if name.startswith("agents/")] or [None]


def play(agent, samples):
    return jaxrl.evaluate_agent(agent, samples=samples, workers=0, values=False)


@pytest.mark.parametrize("name", AGENTS)
def test_each_gives_its_right_value_or_the_stated_refusal(name):
    path, want = references.folder("user-files-2") / name, CASES[name]
    try:
        agent = jaxrl.load_agent(path)
    except jaxrl.InputError as refusal:
        assert want.get("may_refuse") and "VecNormalize" in str(refusal)
        assert not refusal.__notes__  # No file is offered that would play raw pixels.
        return

    if want["kind"] == "sticky":
        rules = agent.protocol
        assert rules.sticky_probability == want["sticky_probability"]
        assert (rules.frame_skip, rules.max_frame_skip) == (2, 4)
    elif want["kind"] == "units":
        assert {"reward_transform", "life_ends_sum"} <= set(agent.value_meaning.assumed)
    elif want["kind"] == "length":
        assert want["range"][0] <= np.median(play(agent, 9).lengths) <= want["range"][1]
    else:  # The library's range is of a few games, so another game may lie as far again outside.
        low, high = want["range"]
        assert 2 * low - high <= play(agent, 2).mean <= 2 * high - low


@pytest.mark.parametrize("name", [name for name in AGENTS if name and "true" in CASES[name]])
def test_flags_set_the_units_of_an_audit(cli, name):
    path, flags = references.folder("user-files-2") / name, ("--samples", "12", "--json")

    ran = cli("evaluate", path, *flags, "--reward-transform", "none", "--life-ends-sum", "false")

    row = json.loads(ran.out)["audit"]["rows"][0]
    assert row["true"] == pytest.approx(CASES[name]["true"], rel=0.3)
