import dataclasses
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import flax.linen as nn
import imageio.v3 as iio
import jax.numpy as jnp
import numpy as np
import pytest
from msgspec.structs import replace

import jaxrl
from jaxrl.atari import PROTOCOLS, RECIPES, AtariLanes
from jaxrl.audit.failures import Stakes
from jaxrl.diagnosis import page, saliency
from jaxrl.diagnosis.avoiding import Attempt, try_attempts, waiting
from jaxrl.diagnosis.branches import Branch, Brancher
from jaxrl.diagnosis.controls import Controls
from jaxrl.diagnosis.exhibits import Exhibit
from jaxrl.diagnosis.findings import findings, worst_first
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.tasks import State, Task
from tests import toys

NOOP, FIRE = 0, 1
BALL_HEIGHT, PADDLE_ROW = 101, 51  # Addresses in Breakout's RAM, and in Pong's.
NAME = "<script>alert(1)</script> & $x_1$"
QUICK = ("--futures", 2, "--clips", 0, "--robustness", 0, "--trials", 0, "--workers", 1)
LIVES = Stakes(lives=True, penalties=True)


class Frozen(nn.Module):
    """Another network, which does nothing from step `start` up to `stop`."""

    inner: nn.Module
    start: int
    stop: int

    def initial_carry(self, batch_size):
        return jnp.zeros(batch_size, jnp.int32)

    def __call__(self, observations, step):
        inner = self.inner.clone(parent=None)
        prediction, _ = inner.apply(self.variables, observations, ())
        frozen = ((self.start <= step) & (step < self.stop))[:, None]
        idle = jnp.where(jnp.arange(prediction.logits.shape[1]) == NOOP, 0.0, -1e9)
        return prediction._replace(logits=jnp.where(frozen, idle, prediction.logits)), step + 1


def frozen_agent(start, stop):
    agent = jaxrl.load_agent("demo-breakout")
    return dataclasses.replace(agent, network=Frozen(agent.network, start, stop), name=NAME)


def assert_rescues_hold_on_ale(diagnosis):
    setup = diagnosis.setup
    lanes = AtariLanes(setup.env.id, setup.env.protocol, RECIPES["ram"], 1, backend="ale")
    for failure in (failure for failure in diagnosis.failures if failure["rescue"]):
        episode, start = diagnosis.episodes[failure["episode"]], failure["last_chance"]
        lanes.start(0, episode.seed)
        for action in episode.actions[:start]:
            lanes.step(np.array([0]), np.array([action]))
        for t, action in enumerate(failure["rescue"], start):
            step = lanes.step(np.array([0]), np.array([action]))
            assert not step.life_lost[0] and step.rewards[0] >= 0 and not step.truncated[0]
            if setup.env.id == "breakout" and t >= failure["step"]:
                assert not step.terminated[0] and lanes.observations[0, 0, 0, BALL_HEIGHT]
        assert t == failure["step"] + 50 or (step.terminated[0] and step.rewards[0] > 0)


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    sticky = dataclasses.replace(PROTOCOLS["envpool"], sticky_probability=0.25)
    settings = {"samples": 1, "max_steps": 140, "futures": 3, "robustness": 0, "workers": 1}
    return jaxrl.diagnose(
        frozen_agent(40, 80), tmp_path_factory.mktemp("why"), protocol=sticky, trials=0, **settings
    )


def test_a_frozen_agents_failure_is_traced_to_the_freeze(diagnosis):
    failure = diagnosis.failures[0]
    assert diagnosis.episodes[0].life_lost[failure["step"]]
    assert 40 <= failure["last_chance"] < 80
    assert jaxrl.load_result(diagnosis.folder).summary["failures"] == diagnosis.failures
    assert failure["survival_with_rescue"] >= failure["survival_without"] + 0.25
    assert_rescues_hold_on_ale(diagnosis)


def test_each_figure_is_a_pdf_and_each_clip_a_strip(diagnosis):
    name = f"episode-0-step-{diagnosis.failures[0]['step']}"
    for figure in (name, "timelines"):
        assert (diagnosis.folder / f"figures/{figure}.pdf").read_bytes().startswith(b"%PDF")
    height, width, _ = iio.imread(diagnosis.folder / f"clips/{name}.png").shape
    assert width > 1.5 * height > 1000


def test_a_tree_gives_what_each_branch_would_alone_in_fewer_steps():
    agent, settings = jaxrl.load_agent("demo-pong"), {"samples": 1, "max_steps": 200}
    (episode,) = jaxrl.evaluate_agent(agent, workers=0, **settings).episodes
    changes = [(action,) * hold for action in range(6) for hold in (0, 1, 2, 5)]
    branches = [Branch(State(0, step), 130, forced) for step in (100, 101) for forced in changes]
    branches.append(Branch(State(0, 100), 130, (2, 2), seed=5))
    with Engine(Execution(workers=2, envs=4)) as engine:
        player = Brancher.of(toys.plan(agent, **settings), engine, Stakes(penalties=True))
        player.study({0: episode})
        shared, points = player.branch(branches), player.clone(b.start for b in branches)
        steps, stops = player.steps_played - 2 * 102, {"stop_at_penalty": True}
        tasks = [
            Task(
                index=i,
                seed=seed or episode.seed,
                origin=points[start],
                forced=forced,
                max_steps=stop - start.step,
                **stops,
            )
            for i, (start, stop, forced, seed) in enumerate(branches)
        ]
        alone = sorted((p.episode for p in player.play(tasks, len(tasks))), key=lambda e: e.index)
    for ours, theirs in zip(shared, alone, strict=True):
        np.testing.assert_array_equal(
            [ours.actions, ours.rewards], [theirs.actions, theirs.rewards]
        )
    assert steps < 0.5 * sum(each.length for each in alone)


def test_pongs_actions_read_up_and_down():
    env = jaxrl.envs.env_spec("Pong")
    heights = {}
    with AtariLanes("Pong", env.protocol, "ram", 1) as lanes:
        for action, name in enumerate(Controls.of(env).names):
            lanes.start(0, 0)
            for _ in range(40):
                lanes.step(np.array([0]), np.array([action]))
            heights[name] = int(lanes.ram(0)[PADDLE_ROW])
    assert heights["up (RIGHT)"] < heights["NOOP"] < heights["down (LEFT)"]


def test_a_diagnosis_of_format_1_opens_whole_and_resumes(tmp_path):
    archive = Path(__file__).parents[1] / "fixtures" / "diagnosis-0.2.0.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    folder = tmp_path / "diagnosis"
    stored, opened = json.loads((folder / "summary.json").read_text()), jaxrl.load_result(folder)
    assert all(opened.summary[key] == stored[key] for key in ("diagnosis", "failures"))

    marked = folder / "failures" / "200x2000x2" / "000000-000101.json"
    marked.write_text(json.dumps(json.loads(marked.read_text()) | {"rescue": None}))
    settings = {"budget": 2000, "futures": 2, "clips": 0, "robustness": 0, "trials": 0}
    resumed = jaxrl.diagnose("demo-breakout", folder, workers=1, **settings)
    assert resumed.summary["steps_played"] == 0
    (first, *later), (_, *earlier) = resumed.failures, stored["failures"]
    assert first["rescue"] is None and "fluke" not in first  # A new search would find a change.
    for new, old in zip(later, earlier, strict=True):
        assert bool(new["rescue"] or new.get("fluke")) == bool(old["rescue"])
    gains = [
        new["survival_with_rescue"] - new["survival_without"] for new in later if new["rescue"]
    ]
    assert gains and min(gains) >= 0.25


def test_the_page_is_self_contained_and_names_stay_text(diagnosis):
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed(diagnosis.page.read_text(encoding="utf-8"))
    names = [tag for tag, _ in tags]
    assert "script" not in names and f"Diagnosis of {NAME} on Breakout" in text
    assert set(diagnosis.summary["diagnosis"]["findings"]) <= set(text)
    assert names.count("video") == len(diagnosis.failures) and names.count("polyline") == 1
    links = [given[key] for _, given in tags for key in ("src", "href") if key in given]
    assert all(link.startswith(("data:", "#")) for link in links)


def test_a_clips_two_sides_part_at_the_last_chance(diagnosis):
    frames = iio.imread(
        diagnosis.folder / f"clips/episode-0-step-{diagnosis.failures[0]['step']}.mp4"
    )
    left, right = (frames[[*range(21), -1], 68:482, x : x + 320].astype(np.int16) for x in (8, 336))
    differing = (np.abs(left - right) > 100).any(axis=3).sum(axis=(1, 2))
    assert not differing[:21].any() and differing[-1] > 50


def test_a_search_that_ran_out_of_budget_claims_no_last_chance_and_is_shown_later(diagnosis):
    sure = replace(diagnosis.parts.additions.failures[0], value_drop=0.0)
    unsure = replace(sure, step=1, exhaustive=False, value_drop=9.0)
    unsolved, repeated = replace(sure, step=2, rescue=None), replace(sure, episode=1)
    assert worst_first([unsolved, sure, repeated, unsure]) == [sure, unsure, unsolved, repeated]
    for row in (sure, unsure):
        text = page.as_page(diagnosis, LIVES, page.Exhibits([], [(row, Exhibit("", []))]))
        assert ("The last chance was" in text) == row.exhaustive


def test_the_findings_count_each_verdict_and_leave_out_those_that_never_occurred(diagnosis):
    verdicts = [("luck", "never"), ("habit", "in_time"), ("habit", "in_time")]
    first = diagnosis.parts.additions.failures[0]
    rows = [replace(first, cause=cause, saw_it_coming=saw) for cause, saw in verdicts]
    *_, causes, foresight = findings(rows, [], [1.0], LIVES, deterministic=False)
    assert re.findall(r"\d [a-z ]+", causes) == ["2 were bad habit", "1 was bad luck"]
    assert foresight.endswith("fell in time to act before 2, and not at all before 1.")


class ServesOnce(nn.Module):
    def initial_carry(self, batch_size):
        return jnp.zeros(batch_size, jnp.int32)

    def __call__(self, observations, step):
        return 1e9 * jnp.eye(4)[jnp.where(step == 5, FIRE, NOOP)], step + 1


def test_not_serving_is_no_rescue_even_where_the_agents_input_keeps_changing():
    agent = jaxrl.Agent(
        network=ServesOnce(), params={}, outputs="logits", game="Breakout", recipe=RECIPES["ram"]
    )
    settings = {"samples": 1, "max_steps": 120}
    result = jaxrl.evaluate_agent(agent, workers=0, envs=1, **settings)
    stakes, execution = Stakes.of(result.episodes), Execution(workers=0, envs=1)
    (failure,) = stakes.failures(result.episodes[0])
    with Engine(execution) as engine:
        player, attempt = (
            Brancher.of(toys.plan(agent, **settings), engine, stakes),
            Attempt(failure, 5, [NOOP]),
        )
        player.study({0: result.episodes[0]})
        (outcome,) = try_attempts([attempt], player)
        assert waiting([(attempt, outcome.played)], player) == [True]
    assert outcome.played.length == failure.step + 46 and not outcome.played.life_lost.any()
    assert not outcome.avoided


def test_a_game_that_ends_on_its_clock_is_not_lost():
    result = jaxrl.evaluate_agent(jaxrl.load_agent("random", "FlagCapture"), samples=2, workers=1)
    stakes = Stakes.of(result.episodes, result.setup.env)
    assert not any(episode.truncated or stakes.failures(episode) for episode in result.episodes)


def test_saliency_finds_the_one_place_that_a_network_reads():
    def read(params, observations):
        spot = observations[:, 0, 20:22, 62:64].sum(axis=(1, 2)) / 255
        return jnp.stack([spot, -spot], axis=1)

    agent = jaxrl.Agent.from_function(read, {}, game="Pong", recipe="envpool")
    observation, background = np.zeros((2, 4, 84, 84), np.uint8)
    observation[:, 20:22, 62:64] = observation[:, 60:70, 10:20] = 255
    found = saliency.SaliencyMeter(agent).measure(observation, background).policy
    assert np.unravel_index(found.argmax(), found.shape) == (21 // 6, 63 // 6)
    assert not found[8:].any()


def test_a_game_with_nothing_to_lose_gets_a_plain_statement_and_robustness(cli, tmp_path):
    flags = ("--game", "Freeway", "--samples", 2, "--max-frames", 20, "--workers", 1, "--envs", 2)
    ran = cli("diagnose", "random", tmp_path, *flags, "--trials", 0)
    assert ran.code == 0 and "won nothing and lost nothing" in " ".join(ran.out.split())
    summary = jaxrl.load_result(tmp_path).summary
    rows = summary["diagnosis"]["robustness"]
    assert summary["failures"] == []
    modes = [(row["value"], row["own"]) for row in rows if row["rule"] == "mode"]
    assert modes == [(mode, mode == 0) for mode in range(8)]  # The default is not played twice.
    varied = jaxrl.load_result(tmp_path / "robustness" / "sticky_probability-0.25")
    assert varied.setup.env.protocol.sticky_probability == 0.25
    assert varied.episodes[1].seed == jaxrl.load_result(tmp_path).episodes[1].seed
    assert (tmp_path / "diagnosis.html").read_text(encoding="utf-8").count("Score against") == 4


def test_a_stored_result_needs_the_agent_that_played_it(cli, tmp_path):
    agent, checkpoint = jaxrl.load_agent("demo-breakout"), tmp_path / "agent.safetensors"
    jaxrl.save_agent(agent, checkpoint)
    stored, output = tmp_path / "stored", tmp_path / "why"
    result = jaxrl.evaluate_agent(
        jaxrl.load_agent(checkpoint), samples=2, seed=5, max_steps=9, output=stored, workers=0
    )
    ran = cli("diagnose", stored, output, "--json", *QUICK)
    assert json.loads(ran.out)["episodes"] == result.summary["episodes"]
    assert json.loads(ran.out)["steps_played"] == 0 and "failures" in json.loads(ran.out)
    cli("diagnose", stored, output, "--seed", 2).refused("played already", "seed")
    cli("diagnose", stored, output, "--samples", 1).refused("holds 2 episodes")
    cli("diagnose", checkpoint, output, "--agent", checkpoint).refused("for a stored result")
    cli("diagnose", stored, output, "--futures", 0).refused("futures")

    agent.params["params"]["policy_net"]["policy"]["bias"][0] += 1
    jaxrl.save_agent(agent, checkpoint)
    cli("diagnose", stored, tmp_path / "no").refused("weights differ", "--agent")
    checkpoint.unlink()
    cli("diagnose", stored, tmp_path / "no").refused("is not there", "--agent")

    code = tmp_path / "code.py"
    code.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    summary = result.summary | {"agent": {"name": "mine", "source": f"{code}:make"}}
    (stored / "summary.json").write_text(json.dumps(summary))
    cli("diagnose", stored, tmp_path / "no").refused("never causes code to run")
    assert not (tmp_path / "ran").exists() and not (tmp_path / "no").exists()
    assert cli("diagnose", stored, stored, "--agent", "demo-breakout", *QUICK).code == 0


def test_a_page_stays_under_20_mb_however_much_there_is_to_show(diagnosis, tmp_path, monkeypatch):
    rng, steps = np.random.default_rng(0), 27_000
    long = {
        "actions": np.zeros(steps, int),
        "rewards": rng.random(steps),
        "values": rng.random(steps),
    }
    episodes = [dataclasses.replace(diagnosis.episodes[0], index=i, **long) for i in range(40)]
    first = diagnosis.parts.additions.failures[0]
    rows = [replace(first, episode=i) for i in range(40) for _ in range(1000)]
    monkeypatch.setattr(type(diagnosis), "episodes", episodes)
    (tmp_path / "clip.mp4").write_bytes(bytes(1_000_000))
    exhibits = page.Exhibits([], [(first, Exhibit("", [], tmp_path / "clip.mp4"))] * 24)
    large = dataclasses.replace(diagnosis, parts=diagnosis.parts.adding(failures=rows))
    text = page.as_page(large, LIVES, exhibits)
    assert len(text.encode()) < 20e6 and text.count("did not fit") == 13


@pytest.mark.slow
def test_failures_that_a_freeze_causes_are_traced_to_it():
    """It is the cause if the agent would otherwise have lasted as long as a rescue must.

    The freeze is short. If the ball came back during it, no single change could save the life.
    """
    traced = []
    for start in (60, 130, 200):
        settings, stop = {"samples": 8, "max_steps": start + 110}, start + 20
        free = jaxrl.evaluate_agent(jaxrl.load_agent("demo-breakout"), **settings)
        frozen = jaxrl.diagnose(
            frozen_agent(start, stop), clips=0, robustness=0, trials=0, **settings
        )
        traced += [
            failure["last_chance"] in range(start, stop + 1)
            for failure in frozen.failures
            if start < failure["step"] < stop + 10
            and not free.episodes[failure["episode"]].life_lost[start : failure["step"] + 51].any()
        ]
        assert_rescues_hold_on_ale(frozen)
    assert len(traced) >= 6 and all(traced)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "protocol"), [("demo-breakout", None), ("demo-pong", "dopamine")])
def test_whole_games_rescues_hold_on_ale_and_do_not_depend_on_workers(name, protocol):
    settings = {"samples": 2, "protocol": protocol, "clips": 0, "robustness": 0, "trials": 8}
    one, two = (jaxrl.diagnose(name, workers=n, envs=5 * n, **settings) for n in (1, 2))
    assert one.failures == two.failures and one.causes == two.causes
    avoided = [failure for failure in one.failures if failure["rescue"] or failure.get("fluke")]
    assert len(avoided) >= 0.8 * len(one.failures) > 0
    assert_rescues_hold_on_ale(one)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [360, 1280])
def test_in_a_browser_the_page_fits_and_its_pictures_load(diagnosis, tmp_path, width):
    shutil.copy(diagnosis.page, tmp_path / "page.html")
    (tmp_path / "frame.html").write_text(
        f"""<iframe src="page.html" width="{width}" height="3000"></iframe><script>
        onload = () => {{
          const page = frames[0].document, root = page.documentElement;
          page.querySelectorAll("details").forEach(each => each.open = true);
          const sizes = [...page.querySelectorAll("video, img")]
            .map(each => each.videoWidth || each.naturalWidth || 0);
          document.title = JSON.stringify([root.scrollWidth - root.clientWidth, sizes]);
        }}</script>"""
    )
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --dump-dom"
    flags += " --disable-component-update --allow-file-access-from-files"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run(
        [*command, (tmp_path / "frame.html").as_uri()], capture_output=True, timeout=120
    )
    overflow, sizes = json.loads(re.search(rb"<title>(.*)</title>", shown.stdout)[1])
    assert overflow == 0 and len(sizes) >= 3 and all(sizes)
