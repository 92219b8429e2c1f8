import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrl
from jaxrl.evaluation.sweep import local
from jaxrl.evaluation.sweep.run import run_sweep
from jaxrl.evaluation.sweep.settings import Sweep
from jaxrl.evaluation.sweep.shards import shard_size
from jaxrl.rollout.execution import Execution
from tests import toys
from tests.evaluation.sweep.results import contents
from tests.importers.foreign_files import flax_dqn, write_flax

HERE = Execution(workers=0, envs=1)
BROKEN = """
import flax.linen as nn, jax.numpy as jnp, jaxrl

class Net(nn.Module):
    def __call__(self, x):
        return jnp.full((len(x), 4), jnp.nan)

def make():
    return jaxrl.Agent(network=Net(), params={}, game="Breakout", recipe=jaxrl.atari.RECIPES["ram"])
"""


@pytest.fixture
def sweep(tmp_path):
    return Sweep(
        checkpoints=("random",),
        folder=str(tmp_path),
        output=str(tmp_path / "out"),
        games=("Breakout",),
        samples=3,
        max_steps=10,
    )


def column(table, name):
    return [cell[name] for cell in table["cells"]]


def test_each_cell_is_what_evaluate_would_give(sweep, tmp_path):
    path = write_flax(tmp_path / "breakout.model", flax_dqn())
    grid = {"protocols": ("own", "dopamine"), "temperatures": (None, 0.5), "values": True}

    table = run_sweep(dataclasses.replace(sweep, checkpoints=("*.model",), seed=5, **grid), HERE)

    variants = [folder.split("/")[0] for folder in column(table, "folder")]
    assert variants == ["own", "own-t0.5", "dopamine", "dopamine-t0.5"]
    got = jaxrl.load_result(tmp_path / "out/dopamine-t0.5/breakout_model/breakout")
    options = {"samples": 3, "seed": 5, "max_steps": 10, "workers": 0, "envs": 1}
    want = jaxrl.evaluate_agent(
        jaxrl.load_agent(path), protocol="dopamine", temperature=0.5, **options
    )
    assert (got.setup, got.summary["episodes"]) == (want.setup, want.summary["episodes"])
    for ours, theirs in zip(got.episodes, want.episodes, strict=True):
        np.testing.assert_array_equal(ours.actions, theirs.actions)
        np.testing.assert_array_equal(ours.values, theirs.values)


def test_a_report_follows_a_sweep_that_was_moved_and_had_failures(sweep, tmp_path):
    def run(project):
        places = {"folder": str(project), "output": str(project / "out")}
        run_sweep(dataclasses.replace(sweep, checkpoints=("{game}/seed*",), **places), HERE)
        return jaxrl.report.make_report([project / "out"], resamples=100).summary

    def write(path, seed):
        jaxrl.save_agent(toys.small_agent(seed=seed), tmp_path / f"{path}.safetensors")

    write("old/breakout/seed1", 1)
    write("old/breakout/seed2", 2)
    run(tmp_path / "old")
    (tmp_path / "old").rename(tmp_path / "new")
    for name, seed in (("breakout/seed2", 20), ("breakout/seed3", 3), ("brekout/seed4", 4)):
        write(f"new/{name}", seed)

    summary = run(tmp_path / "new")

    assert [row["resampled"] for row in summary["scores"]] == ["runs"]
    assert not any("seed2" in run["source"] for run in summary["runs"])
    for phrase in ("seed2.safetensors failed", "brekout"):
        assert any(phrase in warning for warning in summary["warnings"])


def test_an_interrupted_sweep_resumes_and_can_be_extended(sweep, tmp_path):
    whole = dataclasses.replace(sweep, temperatures=(1, 2), output=str(tmp_path / "whole"))
    run_sweep(whole, HERE)
    parts = dataclasses.replace(whole, output=sweep.output)

    def interrupt(row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_sweep(dataclasses.replace(parts, samples=2), HERE, on_cell=interrupt)
    resumed, again = run_sweep(parts, HERE), run_sweep(parts, HERE)

    assert column(resumed, "episodes_played") == [1, 3]
    assert column(again, "episodes_played") == [0, 0] and column(again, "status") == ["done"] * 2
    assert contents(tmp_path / "out") == contents(tmp_path / "whole") != {}


def test_asking_for_fewer_episodes_keeps_the_longer_result(sweep, tmp_path):
    run_sweep(sweep, HERE)

    (cell,) = run_sweep(dataclasses.replace(sweep, samples=2), HERE)["cells"]

    assert (cell["episodes"], cell["episodes_played"]) == (2, 0)
    assert len(jaxrl.load_result(tmp_path / "out" / cell["folder"]).scores) == 3


def test_a_damaged_episode_is_played_again(sweep, tmp_path):
    run_sweep(sweep, HERE)
    (tmp_path / "out/own/random/breakout/episode-000001.npz").write_text("oops")

    (cell,) = run_sweep(sweep, HERE)["cells"]

    assert cell["episodes_played"] == 1 and "was damaged" in cell["warnings"][-1]


def test_other_settings_or_weights_never_mix_with_stored_episodes(sweep, tmp_path):
    sweep = dataclasses.replace(sweep, checkpoints=("*.model",), samples=1)
    write_flax(tmp_path / "a.model", flax_dqn())
    run_sweep(sweep, HERE)
    before = contents(tmp_path / "out")
    write_flax(tmp_path / "a.model", flax_dqn(seed=1))

    with pytest.raises(ValueError, match="seed is 1, not 2"):
        run_sweep(dataclasses.replace(sweep, seed=2), HERE)
    (cell,) = run_sweep(sweep, HERE)["cells"]

    assert "agent_sha256" in cell["error"] and contents(tmp_path / "out") == before


def test_bad_checkpoints_do_not_stop_the_rest(sweep, tmp_path):
    (tmp_path / "junk.zip").write_text("junk")
    (tmp_path / "nan.py").write_text(BROKEN)
    write_flax(tmp_path / "pong.model", flax_dqn(6))
    write_flax(tmp_path / "breakout.model", flax_dqn(5))
    write_flax(tmp_path / "nameless.model", flax_dqn())
    checkpoints = ("junk.zip", "gone.zip", "nan.py:make", "*.model", "random")
    sweep = dataclasses.replace(sweep, checkpoints=checkpoints, games=("Breakout", "Qbert"))

    table = run_sweep(sweep, HERE)

    causes = ["not a checkpoint", "no checkpoint matches", "NaN", "5 actions", "which game"]
    errors = list(filter(None, column(table, "error")))
    assert all(cause in error for cause, error in zip(causes, errors, strict=True))
    assert column(table, "status")[-3:] == ["skipped", "done", "done"]
    assert column(table, "game")[-3:] == ["pong", "breakout", "qbert"]


@pytest.mark.parametrize(("deaths", "status"), [(2, "done"), (3, "failed")])
def test_a_shard_whose_worker_dies_is_tried_again(sweep, monkeypatch, deaths, status):
    play, asked = local.play_episodes, []

    def dying(plan, engine, indices, **options):
        asked.append(indices)
        yield from play(plan, engine, indices[:1] if len(asked) <= deaths else indices)
        if len(asked) <= deaths:
            raise RuntimeError("a worker process died")

    monkeypatch.setattr(local, "play_episodes", dying)

    table = run_sweep(dataclasses.replace(sweep, samples=4), HERE)

    assert asked == [[0, 1, 2, 3], [1, 2, 3], [2, 3]] and column(table, "status") == [status]


@given(st.integers(1, 3000), st.integers(1, 200))
def test_shards_cover_a_cell_and_occupy_the_players(total, players):
    sizes = []
    while missing := total - sum(sizes):
        sizes.append(shard_size(missing, remaining=missing, total=total, players=players))

    assert min(sizes) >= 1 and max(sizes) <= 64
    assert len(sizes) >= min(total, players) / 2
