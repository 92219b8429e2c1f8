"""Other tools' logs and published scores."""

import gzip
import json
import random

import numpy as np
import pytest

from jaxrl.report import make_report, spreadsheet
from tests.report.sources import read_runs, write_events

TAG = "charts/episodic_return"


def test_a_log_of_episodes_is_scored_on_its_last_hundred(tmp_path):
    scores = np.random.default_rng(0).integers(0, 400, (2, 1500))
    for seed, row in enumerate(scores):
        folder = tmp_path / f"BreakoutNoFrameskip-v4__ppo__{seed}__1760000000"
        write_events(folder, {TAG: dict(enumerate(row, 1)), "losses/loss": {1: 0.5}})

    summary = make_report(tmp_path, resamples=100).summary

    assert [run["score"] for run in summary["runs"]] == scores[:, -100:].mean(axis=1).tolist()
    (source,) = summary["sources"]
    assert (source["agents"], source["games"], source["runs"]) == (["ppo"], ["breakout"], 2)
    assert TAG in source["read_as"] and source["left_out"] == ["the tags losses/loss"]


def test_an_evaluation_is_preferred_and_any_tag_can_be_named(tmp_path):
    tags = {"rollout/ep_rew_mean": {5: 1}, "eval/mean_reward": {5: 2}, "mine": {5: 3}}
    write_events(tmp_path, tags)
    assert read_runs(tmp_path, game="Pong")[0][0].score == 2
    assert read_runs(tmp_path, game="Pong", columns=("score=mine",))[0][0].score == 3
    with pytest.raises(ValueError, match="no log such a tag"):
        read_runs(tmp_path, game="Pong", columns=("score=mien",))


@pytest.mark.parametrize("purge", [3, None])
def test_a_resumed_log_drops_the_steps_that_were_played_again(tmp_path, purge):
    write_events(tmp_path, {"eval/mean_reward": {1: 1, 2: 2, 3: 9, 4: 9}}, filename_suffix=".0")
    write_events(tmp_path, {"eval/mean_reward": {3: 3}}, filename_suffix=".1", purge_step=purge)
    assert read_runs(tmp_path, game="Pong")[0][0].curves[0].scores.tolist() == [1, 2, 3]


def test_two_runs_in_one_folder_are_not_mixed(tmp_path):
    for suffix in (".0", ".1"):
        write_events(tmp_path / "a", {"eval/mean_reward": {1: 1, 2: 2}}, filename_suffix=suffix)
    with pytest.raises(ValueError, match="holds several runs"):
        read_runs(tmp_path / "a", game="Pong")


@pytest.mark.parametrize(
    ("names", "games", "alike"),
    [
        (("0", "1"), ("Pong", "Pong"), True),
        (("env_9", "env_10"), ("Pong", "Pong"), True),
        (("0", "1"), ("Pong", "Boxing"), False),
        (("train", "eval"), ("Pong", "Pong"), False),
        (("seed1", "seed2"), ("Pong", "Pong"), False),
    ],
)
def test_monitor_files_are_pooled_only_as_one_runs_environments(tmp_path, names, games, alike):
    for score, (name, game) in enumerate(zip(names, games, strict=True)):
        text = f'#{{"env_id": "ALE/{game}-v5"}}\nr,l,t\n{score},900,1\n'
        (tmp_path / f"{name}.monitor.csv").write_text(text)
    if alike:
        assert [run.score for run in read_runs(tmp_path)[0]] == [0.5]
    else:
        with pytest.raises(ValueError, match="not one run's environments"):
            read_runs(tmp_path)


def test_half_an_event_is_passed_over_and_a_damaged_one_is_refused(tmp_path):
    (path,) = write_events(tmp_path, {"eval/mean_reward": {1: 1, 2: 2, 3: 3}}).iterdir()
    data = path.read_bytes()
    path.write_bytes(data[:-5])
    assert read_runs(tmp_path, game="Pong")[0][0].score == 2
    path.write_bytes(data[:-6] + bytes([data[-6] ^ 1]) + data[-5:])
    with pytest.raises(ValueError, match="is damaged"):
        read_runs(tmp_path, game="Pong")


def test_a_download_is_read_only_if_its_tag_is_a_score(tmp_path):
    for tag in ("rollout_ep_rew_mean", "train_loss"):
        path = tmp_path / f"run-PPO_1-tag-{tag}.csv"
        path.write_text("Wall time,Step,Value\n1760000000.5,1000,-21\n1760000001.5,2000,-3.5\n")
    with pytest.raises(ValueError, match="'train_loss', which is not a score"):
        make_report(path, game="Pong")
    summary = make_report(tmp_path / "run-PPO_1-tag-rollout_ep_rew_mean.csv", game="Pong").summary
    assert [(run["agent"], run["score"], run["steps"]) for run in summary["runs"]] == [
        ("PPO", -3.5, 2000)
    ]


def test_runs_that_crashed_are_left_out_of_a_table_of_runs(tmp_path):
    rows = "Name,State,env_id,seed,score\na,finished,Pong,1,20\nb,crashed,Pong,2,-21\n"
    (tmp_path / "runs.csv").write_text(rows)
    (run,), _ = read_runs(tmp_path / "runs.csv")
    assert run.score == 20 and "1 row of runs that did not finish" in run.readings[0].left_out


@pytest.mark.parametrize(
    ("game", "scores", "length", "refused"),
    [
        ("Seaquest", [0, 1, 2, 1], 150, True),
        ("Breakout", [0, 1, 0, 2], 30, True),
        ("Seaquest", [0, 20, 80, 40], 600, False),
        ("Qbert", [0, 25, 25, 50], 300, False),
        ("Breakout", [0, 1, 0, 2], 170, False),
    ],
)
def test_clipped_rewards_of_single_lives_are_refused(tmp_path, game, scores, length, refused):
    rows = "".join(f"{score},{length},1\n" for score in scores)
    (tmp_path / "monitor.csv").write_text(f'#{{"env_id": "ALE/{game}-v5"}}\nr,l,t\n{rows}')
    if refused:
        with pytest.raises(ValueError, match="clipped rewards of single lives"):
            make_report(tmp_path)
    summary = make_report(tmp_path, check_scores=not refused, resamples=100).summary
    assert summary["scores"][0]["mean"] == np.mean(scores)


@pytest.mark.parametrize(
    ("content", "want"),
    [
        ({"Pong": [1, 2.125]}, [("", 1), ("", 2.125)]),
        ({"atari_pong": {"A": 1, "B": [2, 3]}}, [("A", 1), ("B", 2), ("B", 3)]),
        ({"A": {"Pong": 1}, "B": {"Pong": 2}}, [("A", 1), ("B", 2)]),
        ([{"game": "Pong", "algo": "A", "score": 1, "std": 5}], [("A", 1)]),
        ([{"task": "atari_pong", "method": "A", "xs": [1, 99], "ys": [-21, 4]}], [("A", 4)]),
        (
            [{"Iteration": i % 2, "Value": i, "Agent": "A"} for i in range(4)],
            [("A", 1), ("A", 3)],
        ),
    ],
)
def test_published_json(tmp_path, content, want):
    (path := tmp_path / "pong.json.gz").write_bytes(gzip.compress(json.dumps(content).encode()))
    runs, _ = read_runs(path)
    assert sorted((run.agent, run.score) for run in runs) == want
    assert {run.game for run in runs} == {"pong"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"Pong": [1], "Pong": [2]}', "gives 'Pong' twice"),
        ('{"Pong": [1, true]}', "'True' is not a number"),
        ('{"Pong": [[1, 2]]}', r"'\[1, 2\]' is not a number"),
        ('{"Pong": [1', "not valid JSON"),
        ("[1, 2]", "its JSON is not"),
        ('[{"task": "pong", "xs": [1], "ys": []}]', "as many numbers in xs as in ys"),
    ],
)
def test_bad_json(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_runs(tmp_path / "a.json")


def test_compressed_input_is_not_unpacked_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_BYTES", 2**20)
    # Unpacking it to the end would find the damage, and give another message.
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b" " * 2**22)[:-9])
    with pytest.raises(ValueError, match="larger than 1 MiB"):
        read_runs(tmp_path / "a.json.gz")


def test_an_evaluation_after_training_is_scored_on_all_its_episodes(tmp_path):
    curve, episodes = {500_000: 4, 1_000_000: 350}, dict(enumerate([400, 410, 30]))
    write_events(tmp_path, {"charts/avg_episodic_return": curve, "eval/episodic_return": episodes})
    (tmp_path / "run-a-tag-eval_episodic_return.csv").write_text("Step,Value\n0,400\n1,410\n2,30")

    summary = make_report(tmp_path, game="Breakout", resamples=100).summary

    assert [(row["mean"], row["episodes"]) for row in summary["scores"]] == [(280, 3)]
    assert summary["curves"][0]["scores"][-1]["step"] == 1_000_000
    assert read_runs(next(tmp_path.glob("*.csv")), game="Breakout")[0][0].score == 280


@pytest.mark.parametrize("tag", ["reward/reward", "train/returns_stat/mean"])
def test_a_tag_that_is_clipped_on_atari_is_a_score_only_elsewhere(tmp_path, tag):
    write_events(tmp_path, {tag: {1000: 61}})
    with pytest.raises(ValueError, match="clipped rewards"):
        make_report(tmp_path, game="Breakout")
    assert make_report(tmp_path, game="Hopper-v5").summary["scores"][0]["mean"] == 61


@pytest.mark.parametrize(("name", "spread"), [("exp_name: ppo", 0), ("ppo", 5)])
def test_the_means_in_a_chart_are_not_episodes(tmp_path, name, spread):
    header = ",".join(["global_step", *(f"{name} - {TAG}{end}" for end in ("", "__MIN", "__MAX"))])
    rows = "".join(
        f"{1000 * i},{10 * i},{10 * i - spread},{10 * i + spread}\n" for i in range(1, 21)
    )
    (tmp_path / "breakout.csv").write_text(f"{header}\n{rows}")

    (row,) = make_report(tmp_path / "breakout.csv").summary["scores"]

    assert (row["agent"], row["mean"], row["episodes"], row["ci95"]) == ("ppo", 190, None, None)


def test_a_charts_columns_may_come_in_any_order_among_others(tmp_path):
    text = f"note,a - {TAG}__MAX,a - {TAG},global_step\nfine,5,5,1000\nfine,7,7,2000"
    (tmp_path / "breakout.csv").write_text(text)
    assert read_runs(tmp_path / "breakout.csv")[0][0].curves[0].steps.tolist() == [1000, 2000]


def test_dopamines_records_may_come_in_any_order(tmp_path):
    records = [
        {"Iteration": i, "Value": 5 * i + run, "Agent": "A"} for run in (0, 1) for i in range(4)
    ]
    path = tmp_path / "pong.json"
    for seed in range(5):
        path.write_text(json.dumps(random.Random(seed).sample(records, 8)))
        assert sorted(run.score for run in read_runs(path)[0]) == [15, 16]
    path.write_text(json.dumps(records[:2] + records[4:]))
    assert sorted(run.score for run in read_runs(path)[0]) == [5, 16]
    path.write_text(json.dumps(sorted(records[:2] + records[4:], key=lambda r: r["Iteration"])))
    with pytest.raises(ValueError, match="cannot be told apart"):
        read_runs(path)
