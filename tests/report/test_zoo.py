import collections
import shutil

import numpy as np
import pytest
import yaml

from jaxrl.importers.zoo_settings import find_settings, read_yaml
from jaxrl.report import make_report
from tests.report.sources import WRAPPER, read_runs, write_zoo_run

MONITOR = '#{"t_start": 0, "env_id": "PongNoFrameskip-v4"}\r\nr,l,t\r\n'


def test_the_score_is_the_mean_of_the_last_evaluations(tmp_path):
    (run,), _ = read_runs(write_zoo_run(tmp_path, [[0, 0], [1, 2], [3, 6]]), last=2)
    assert (run.game, run.score, run.curves[0].scores.tolist()) == ("pong", 3, [0, 1.5, 4.5])


def test_monitor_files_count_the_frames_of_one_environment_each(tmp_path):
    folder = write_zoo_run(tmp_path, [], n_envs=8)
    (folder / "0.monitor.csv").write_text(MONITOR + "1,400,1\r\n5,800,2\r\n9")  # Cut mid-line.
    (folder / "1.monitor.csv").write_text(MONITOR + "3,600,1\r\n")

    (run,), _ = read_runs(folder, last=10)

    assert run.curves[0].steps.tolist() == [frames / 4 * 8 for frames in (400, 600, 1200)]
    assert run.score == 3 and run.protocol["episodes"] == "training"


@pytest.mark.parametrize(
    ("env", "steps"),
    [("PongNoFrameskip-v4", 200), ("ALE/Pong-v5", 200), ("Pong-ram-v4", 800), ("Hopper-v5", 800)],
)
def test_a_lone_monitor_lies_beneath_the_atari_wrappers_skip(tmp_path, env, steps):
    (tmp_path / "monitor.csv").write_text(f'#{{"env_id": "{env}"}}\nr,l,t\n1,800,1\n')
    assert read_runs(tmp_path)[0][0].curves[0].steps.tolist() == [steps]


@pytest.mark.parametrize("settings", [True, False])
def test_only_the_run_that_stopped_early_is_flagged(tmp_path, settings):
    for algo, evaluations in (("a2c", 10), ("dqn", 4)):
        folder = write_zoo_run(tmp_path, np.ones((evaluations, 2)), algo=algo, n_timesteps=1090)
        if not settings:
            shutil.rmtree(folder / "PongNoFrameskip-v4")

    summary = make_report(tmp_path, resamples=100).summary

    assert {run["agent"]: run["stopped_early"] for run in summary["runs"]} == dict(a2c=0, dqn=1)
    assert "dqn on pong stopped early: its log ends at step 400" in summary["warnings"][0]


def test_repeats_are_pooled_but_other_settings_are_not(tmp_path):
    sticky = [{WRAPPER: {"action_repeat_probability": 0.25}}]
    for number, config in enumerate([{}, {}, {"gamma": 0.9}], 1):
        write_zoo_run(tmp_path, [[number]], number=number, **config)
    write_zoo_run(tmp_path, [[1]], algo="dqn", env_wrapper=sticky)

    summary = make_report(tmp_path, resamples=100).summary

    runs = {row["agent"]: row["runs"] for row in summary["scores"]}
    assert runs == {"dqn": 1, "ppo [default]": 2, "ppo [gamma 0.9]": 1}
    assert list(summary["protocol_differences"]) == ["sticky_probability"]
    assert summary["scores"][-1]["protocol"] == "sb3 (frame_cap not recorded)"


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"results": [[1]]}, "lacks timesteps"),
        ({"timesteps": [1, 2], "results": [[1]]}, "but results"),
        ({"timesteps": [1], "results": [[np.nan]]}, "not finite"),
        ({"timesteps": [1], "results": [["a"]]}, "does not hold numbers"),
        ({"timesteps": [1], "results": np.array([[None]])}, "Python objects"),
    ],
)
def test_damaged_evaluations_are_refused(tmp_path, arrays, cause):
    folder = write_zoo_run(tmp_path, [])
    np.savez(folder / "evaluations.npz", **arrays)
    with pytest.raises(ValueError, match=cause):
        make_report(folder)


def test_settings_with_python_tags_become_plain_values(tmp_path):
    values = collections.OrderedDict(sizes=(1, 2), kind=ValueError, lr=0.5)
    (tmp_path / "args.yml").write_text(yaml.dump(values))
    got = read_yaml(tmp_path / "args.yml")
    assert (got["sizes"], got["kind"], got["lr"]) == ([1, 2], "builtins.ValueError", 0.5)


def test_a_tag_is_never_called(tmp_path):
    (tmp_path / "args.yml").write_text(f"a: !!python/object/apply:os.mkdir ['{tmp_path}/made']")
    assert read_yaml(tmp_path / "args.yml") == {"a": "os.mkdir"}
    assert not (tmp_path / "made").exists()


def test_the_command_line_overrides_the_config(tmp_path):
    (tmp_path / "args.yml").write_text("n_timesteps: 50\nhyperparams: {gamma: 0.5}")
    (tmp_path / "config.yml").write_text("n_timesteps: 1000\ngamma: 0.9")
    found = find_settings(tmp_path)
    assert (found.planned_steps, found.config["gamma"]) == (50, 0.5)


BOMB = "k0: &k0 [1, 1]\n" + "".join(f"k{i + 1}: &k{i + 1} [*k{i}, *k{i}]\n" for i in range(25))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB, "too many values"),
        ("a: &a [*a]", "nested too deeply"),
        ("a: " + "[" * 40 + "]" * 40, "nested too deeply"),
        ("a: " + "x" * 2**16, "64 KiB"),
        ("a: !!bool maybe", "does not fit its tag"),
        ("a: !!int many", "does not fit its tag"),
        ("- 1", "names and values"),
        ("a: [", "not a readable"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_settings_are_refused(tmp_path, text, cause):
    (tmp_path / "args.yml").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_yaml(tmp_path / "args.yml")
