import numpy as np
import pytest
import scipy.stats

from jaxrl import stats
from jaxrl.report import make_report
from tests.report.sources import write_result


def summarise(*paths, **settings):
    return make_report(paths, resamples=200, **settings).summary


def column(summary, field):
    return {(row["agent"], row["game"]): row[field] for row in summary["scores"]}


def warned(summary, phrase):
    return any(phrase in warning for warning in summary["warnings"])


def table(tmp_path, text):
    (tmp_path / "scores.csv").write_text(text)
    return tmp_path / "scores.csv"


def test_checkpoints_that_differ_only_in_game_and_seed_are_runs_of_one_agent(tmp_path):
    paths = {
        "/runs/tvf_Pong_seed1/agent.safetensors": "pong",
        "/runs/tvf_Pong_seed2/agent.safetensors": "pong",
        "/runs/tvf_MsPacman_seed1/agent.safetensors": "ms_pacman",
        "/runs/ppo_Pong_seed1/agent.safetensors": "pong",
        "/runs/ppo_Pong_seed1/checkpoint-5.safetensors": "pong",
    }
    for i, (path, game) in enumerate(paths.items()):
        write_result(tmp_path / "deep" / str(i), [i, i + 2], checkpoint=path, game=game)

    summary = summarise(tmp_path)

    assert column(summary, "resampled") == {
        ("tvf", "pong"): "runs",
        ("tvf", "ms_pacman"): "episodes",
        ("ppo", "pong"): "episodes",
        ("checkpoint-5", "pong"): "episodes",
    }
    want = scipy.stats.ttest_1samp([1, 2], 0).confidence_interval()
    assert column(summary, "ci95")["tvf", "pong"] == pytest.approx(list(want))
    assert warned(summary, "not ms_pacman (missing for ppo, checkpoint-5)")


def test_any_spelling_of_a_game_leaves_one_agent(tmp_path):
    spelled = {"Q*bert": "qbert", "Ms. Pac-Man": "ms_pacman", "Pong": "pong"}
    for name, game in (spelled | {"MontezumasRevenge": "montezuma_revenge"}).items():
        path = f"/pong-study/{name}DQN/seed1.zip"
        write_result(tmp_path / game, [1, 2], checkpoint=path, game=game)

    assert [row["agent"] for row in summarise(tmp_path)["scores"]] == ["DQN"] * 4


def test_an_episode_played_twice_counts_once(tmp_path):
    for name, scores, seed in (("a", [1, 2], 1), ("b", [1, 2, 3], 1), ("c", [10], 2)):
        write_result(tmp_path / name, scores, checkpoint="/ppo.zip", seed=seed)
    (row,) = summarise(tmp_path)["scores"]
    assert (row["mean"], row["episodes"], row["runs"]) == (4, 4, 1)


def test_an_overwritten_checkpoint_is_not_a_second_run(tmp_path):
    for weights in ("early", "late"):
        write_result(tmp_path / weights, [1, 2], checkpoint="/ppo.zip", agent_sha256=weights)
    assert list(column(summarise(tmp_path), "runs").values()) == [1, 1]


def test_protocols_and_temperatures_are_kept_apart_even_under_one_name(tmp_path):
    write_result(tmp_path / "a", [1, 2])
    write_result(tmp_path / "b", [3, 4], protocol="dopamine")
    write_result(tmp_path / "c", [5, 6], temperature=0.5)

    summary = summarise(f"X={tmp_path}")

    assert column(summary, "mean") == {
        ("X [dqn_zoo, temperature 1.0]", "pong"): 1.5,
        ("X [dopamine, temperature 1.0]", "pong"): 3.5,
        ("X [dqn_zoo, temperature 0.5]", "pong"): 5.5,
    }
    assert list(summary["protocol_differences"]) == ["sticky_probability", "min_noops", "max_noops"]
    assert warned(summary, "sticky_probability (0.0 or 0.25)")
    assert sorted(row["same_protocol"] for row in summary["comparisons"]) == [False, False, True]
    assert len(summary["paired"]) == 1


def test_an_aggregate_across_protocols_is_not_silent(tmp_path):
    text = "agent,game,protocol,score\nA,pong,sb3,1\nA,qbert,dqn_zoo,1\n"
    assert warned(summarise(table(tmp_path, text)), "mix protocols: sb3 on pong; dqn_zoo on qbert")


def test_a_table_without_a_protocol_is_not_assumed_to_match(tmp_path):
    paths = table(tmp_path, "game,DQN\npong,1"), write_result(tmp_path / "ours", [1, 2])
    assert warned(summarise(*paths), "not recorded for DQN; dqn_zoo for ours")


def test_only_shared_episodes_are_paired(tmp_path):
    write_result(tmp_path / "a", [5, 1, 9, 100])
    write_result(tmp_path / "b", [3, 1, 10])
    write_result(tmp_path / "c", [0, 0, 0], seed=2)

    (row,) = summarise(tmp_path)["paired"]

    assert [row[key] for key in ("first", "second", "wins", "ties", "losses")] == [*"ab", 1, 1, 1]
    assert row["difference"]["value"] == pytest.approx(1 / 3)


def test_one_unreadable_result_is_reported_and_the_rest_are_used(tmp_path):
    write_result(tmp_path / "good", [1])
    (write_result(tmp_path / "bad", [1]) / "summary.json").unlink()
    (tmp_path / "loop").symlink_to(tmp_path)

    summary = summarise(tmp_path, tmp_path / "good" / "summary.json")

    assert column(summary, "runs") == {("good", "pong"): 1} and warned(summary, "unfinished")
    with pytest.raises(ValueError, match="unfinished"):
        summarise(tmp_path / "bad")


@pytest.mark.parametrize(
    ("normalise", "mean"), [("human", 41.7 / 35.3), ("record", 1), ("none", 12)]
)
def test_scales(tmp_path, normalise, mean):
    summary = summarise(table(tmp_path, "game,A\npong,21\nBrekout,3"), normalise=normalise)
    want = {"value": pytest.approx(mean), "ci95": None, "resampled": None}
    assert summary["agents"][0]["aggregates"]["mean"] == want
    assert warned(summary, "Brekout (did you mean 'breakout'?)") == (normalise != "none")


def test_atari5_estimate_comes_with_its_five_games(tmp_path):
    scores = {game: np.array([9000, 11_000]) for game in stats.suite_games("atari-5")}
    scores["double_dunk"] = np.array([9, 11])
    rows = "".join(f"{game},{a},{b}\n" for game, (a, b) in scores.items())

    (agent,) = summarise(table(tmp_path, "game,seed1,seed2\n" + rows))["agents"]

    want = stats.atari5_estimate({game: runs.mean() for game, runs in scores.items()})
    assert agent["name"] == "scores" and agent["atari5_estimate"]["value"] == pytest.approx(want)
    assert agent["atari5_estimate"]["ci95"][0] < want < agent["atari5_estimate"]["ci95"][1]


def test_the_same_run_in_two_tables_is_refused(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("agent,game,run,score\nA,pong,1,2")
    with pytest.raises(ValueError, match="run 1 is in both"):
        summarise(tmp_path / "a", tmp_path / "b")
