"""A setting that the user did not give comes from the folder, and one that they did is kept to."""

import copy
import dataclasses
import gc
import json
import pickle
import shutil
from pathlib import Path

import pytest

import jaxrl
from tests import toys

RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1"
QUICK = {"workers": 0, "envs": 2}


def test_flags_that_are_left_out_come_from_the_folder(cli, tmp_path):
    def run(*flags):
        return cli("evaluate", "random", tmp_path / "a", "--json", "--workers", 1, *flags)

    given = ("--seed", 5, "--protocol", "ale-v5", "--max-steps", 9, "--temperature", 2)
    first = json.loads(run("--game", "Pong", "--samples", 1, "--max-noops", 3, *given).out)
    for samples, flags in (2, ()), (3, ("--seed", 5, "--temperature", 2)):
        more = json.loads(run("--samples", samples, *flags).out)
        assert more["steps_played"] == 9 and more["episodes"][:1] == first["episodes"]
        assert all(more[name] == first[name] for name in ("seed", "env", "temperature"))
    for other in ("--seed", 1), ("--game", "Boxing"), ("--protocol", "sb3"), ("--temperature", 1):
        run("--samples", 4, *other).refused("other settings")


def test_what_the_user_wrote_into_an_agent_does_not_yield(tmp_path):
    agent, settings = toys.small_agent(), {"samples": 1, "output": tmp_path, **QUICK}
    jaxrl.evaluate_agent(agent, max_steps=3, epsilon=0.5, **settings)
    assert jaxrl.evaluate_agent(agent, **settings).setup.epsilon == 0.5
    for change in {"temperature": 0}, {"recipe": "sb3"}:
        edited = dataclasses.replace(agent, **change)
        with pytest.raises(ValueError, match=f"other settings.*{next(iter(change))}"):
            jaxrl.evaluate_agent(edited, max_steps=3, epsilon=0.5, **settings)


@pytest.mark.parametrize("built_by_hand", [False, True])
def test_a_changed_default_strands_no_run(tmp_path, built_by_hand):
    folder = shutil.copytree(RELEASED / "result", tmp_path / "result")
    before, agent = jaxrl.load_result(folder), jaxrl.load_agent(RELEASED / "agent.safetensors")
    assert agent.protocol.correct_score_wraps and not before.setup.env.protocol.correct_score_wraps
    given = {"max_steps": before.setup.env.max_steps} if built_by_hand else {}
    agent = dataclasses.replace(agent) if built_by_hand else agent
    after = jaxrl.evaluate_agent(agent, samples=3, output=folder, **given, **QUICK)
    assert after.setup == before.setup and after.summary["steps_played"] == after.lengths[2]
    toys.same_episodes(jaxrl.load_result(folder).episodes[:2], before.episodes[:2])


def test_a_sweep_takes_what_it_leaves_out_from_its_folder(cli, tmp_path):
    common = ("sweep", "random", "--games", "Pong", "--output", tmp_path / "s", "--workers", 1)
    cli(*common, "--samples", 1, "--seed", 4, "--max-steps", 5, "--max-noops", 2)
    (cell,) = json.loads(cli(*common, "--samples", 2, "--json").out)["cells"]
    assert (cell["status"], cell["episodes_played"]) == ("done", 1)
    cli(*common, "--seed", 1).refused("seed is 4, not 1")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_result_without_a_folder_takes_its_episodes_along(clone):
    result = jaxrl.evaluate_agent(jaxrl.load_agent("random", "Pong"), samples=1, max_steps=3)
    kept, episodes, folder = clone(result), list(result.episodes), result.folder
    del result
    gc.collect()
    assert not folder.exists()
    toys.same_episodes(kept.episodes, episodes)
