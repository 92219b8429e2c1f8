"""Which runs make one agent, by a table's columns, by paths, and by saved settings."""

import json

import pytest
from tensorboardX import SummaryWriter

from jaxrl.report import make_report
from tests.report.sources import write_events, write_result

UUIDS = [f"{digit * 8}-abcd-4bcd-8bcd-0123456789ab" for digit in "1e7"]


def means(*paths, **settings):
    scores = make_report(paths, resamples=100, **settings).summary["scores"]
    return {row["agent"]: (row["runs"], row["mean"]) for row in scores}


def with_column(tmp_path, heading, cells):
    rows = (f"PPO,Breakout,{seed},{cell},{100 * seed}\n" for seed, cell in enumerate(cells, 1))
    (tmp_path / "a.csv").write_text(f"agent,game,seed,{heading},score\n{''.join(rows)}")
    return tmp_path / "a.csv"


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("network", ("small", "small", "large")),
        ("network", ("small", "wide", "large")),
        ("network", ("small", "small", "")),
        ("config/lr", ("0.01", "0.01", "0.0001")),
        ("hidden", ("64", "128", "256")),
        ("buffer", ("100000", "200000", "500000")),
        ("total_timesteps_planned", ("1000000", "1000000", "5000000")),
        ("env_id", ("Breakout-v4", "Breakout-v4", "Breakout-v5")),
        ("path", ("small/1.zip", "small/2.zip", "large/3.zip")),
        ("Name", ("a", "a", "b")),
        ("tau", ("0.12345", "0.54321", "0.98765")),
        ("params", ("1M", "1M", "8M")),
        ("target_kl", ("0.5", "0.5", "10")),
        ("loss", ("mse", "mse", "huber")),
        ("finished", ("True", "True", "False")),
        ("mixed", ("true", "true", "false")),
        ("update_epochs", ("4", "4", "8")),
        ("learning_starts", ("1000", "1000", "50000")),
    ],
)
def test_any_column_that_sets_runs_apart_stops_the_report(tmp_path, heading, cells):
    path = with_column(tmp_path, heading, cells)
    with pytest.raises(ValueError, match=f"differ in '{heading}'.*agent=agent,agent={heading}"):
        means(path)
    assert means(path, columns={"ignore": heading}) == {"PPO": (3, 200)}
    assert len(means(path, columns=["agent=agent", f"agent={heading}"])) == len(set(cells))


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("Created", ("2025-03-04", "2025-03-04", "2025-03-05")),
        ("Start Time", ("9am", "9am", "noon")),
        ("Name", ("fluent-sky-1", "calm-sea-2", "odd-owl-3")),
        ("folder", [f"ppo_{each}" for each in UUIDS]),
        ("path", ("runs/ppo_1.zip", "runs/ppo_2.zip", "runs/ppo_3.zip")),
        ("config.seed", ("1", "2", "3")),
        ("train/value_loss", ("0.5", "0.5", "0.25")),
        ("charts/SPS", ("900", "900", "1000")),
        ("lr", ("0.00025", "2.5e-4", "2.5E-04")),
        ("network", ("small", "small", "small")),
    ],
)
def test_seeds_times_and_measurements_do_not(tmp_path, heading, cells):
    assert means(with_column(tmp_path, heading, cells)) == {"PPO": (3, 200)}


@pytest.mark.parametrize(("heading", "word"), [("state", "crashed"), ("Run Status", "FAILED")])
def test_a_run_that_did_not_finish_is_left_out(tmp_path, heading, word):
    assert means(with_column(tmp_path, heading, ("done", "done", word))) == {"PPO": (2, 150)}


@pytest.mark.parametrize(("last", "want"), [(1_000_000, (2, 150)), (9_000_000, (3, 200))])
def test_a_run_that_is_much_shorter_than_the_others_is_left_out(tmp_path, last, want):
    assert means(with_column(tmp_path, "step", (10**7, 10**7, last))) == {"PPO": want}


def test_environment_ids_split_an_agent_in_tables_and_in_paths(tmp_path):
    ids = {"BreakoutNoFrameskip-v4": 400, "breakoutnoframeskip-v4": 410, "Breakout-ram-v4": 10}
    ids["ALE/Breakout-v5"] = 100
    rows = "".join(f"ppo,{name},{seed},{ids[name]}\n" for seed, name in enumerate(ids))
    (tmp_path / "a.csv").write_text(f"agent,env,seed,score\n{rows}")
    for seed, (name, score) in enumerate(ids.items()):
        folder = tmp_path / "logs" / f"{name.replace('/', '-')}__ppo__{seed}__1760000000"
        write_events(folder, {"eval/mean_reward": {1: score}})

    want = {"ppo [NoFrameskip-v4]": (2, 405), "ppo [ram-v4]": (1, 10), "ppo [v5]": (1, 100)}
    assert means(tmp_path / "a.csv") == means(tmp_path / "logs") == want


@pytest.mark.parametrize(
    "path",
    [
        "Breakout-v5__{agent}__{seed}__{uuid}",
        "Breakout-v5__{agent}__{odd}__17600000{i}7",
        "BreakoutNoFrameskip-v4/{agent}/{odd}/25030{seed}-154411",
        "{agent}_breakout_{odd}_2025030410{i}746",
        "{agent}_Breakout-v5_{i}_env=Breakout-v5_2025-03-04_11-20-0{i}h9ngg{i}",
        "{agent}_Breakout-v5_a1b2c_0000{i}_{i}_seed={odd}_2025-03-04_11-20-02",
        "breakout/{agent}-{i}",
        "breakout/{agent}_{seed}/.summary/0",
        "{agent}/breakout/seed{odd}",
        "{agent}/breakout/{seed}",
        "{agent}/breakout/2025-03-0{seed}/11-20-0{i}",
        "atari_breakout-{agent}-run{odd}",
        "Hopper-v4/{agent}/{odd}/25030{seed}-154411",
        "{agent}-Hopper-v4-seed{odd}",
        "cheetah-run-v0__{agent}__{odd}__17600000{i}7",
        "Breakout-MinAtar__{agent}__{odd}__17600000{i}7",
    ],
)
def test_a_path_less_its_game_seed_and_time_is_the_agent(tmp_path, path):
    for agent, base in (("ppo_fast", 100), ("c51", 200)):
        for i, odd in enumerate((7, 42, 1234)):
            name = path.format(agent=agent, i=i, seed=i + 1, odd=odd, uuid=UUIDS[i])
            write_events(tmp_path / name, {"eval/mean_reward": {1: base + i}})
    assert means(tmp_path) == {"c51": (3, 201), "ppo_fast": (3, 101)}


@pytest.mark.parametrize(
    ("names", "agents"),
    [
        (("ppo-64", "ppo-128"), 2),
        (("ppo_64_20250304101746", "ppo_128_20250304101747"), 2),
        (("nstep_1", "nstep_2", "nstep_3"), 3),
        (("lr_1e-3", "lr_1e-4"), 2),
        (("ppo_v1", "ppo_v2"), 2),
        (("ppo_2_0", "ppo_2_1", "ppo_3_0", "ppo_3_1"), 2),
        (("ppo_2_seed0", "ppo_2_seed1", "ppo_3_seed0", "ppo_3_seed1"), 2),
    ],
)
def test_other_numbers_in_a_path_are_not_seeds(tmp_path, names, agents):
    for name in names:
        write_events(tmp_path / "breakout" / name, {"eval/mean_reward": {1: 5}})
    assert len(means(tmp_path)) == agents


@pytest.mark.parametrize(("game", "agents"), [("coinrun", 2), ("Hopper-v4", 1)])
def test_a_number_after_another_task_is_a_run_only_after_its_id(tmp_path, game, agents):
    for number in (64, 128):
        write_events(tmp_path / f"ppo_{game}_{number}", {"eval/mean_reward": {1: 5}})
    assert len(means(tmp_path, game=game)) == agents


def test_an_agents_version_is_not_an_environment(tmp_path):
    write_events(tmp_path / "breakout" / "Rainbow-v2", {"eval/mean_reward": {1: 5}})
    (row,) = make_report(tmp_path).summary["scores"]
    assert (row["agent"], row["game"]) == ("Rainbow-v2", "breakout")


def test_names_of_runs_in_a_table_are_read_as_paths_are(tmp_path):
    rows = "".join(f"Pong-v5__ppo__{i}__176000000{i},Pong-v5,{i}\n" for i in (1, 2))
    (tmp_path / "a.csv").write_text(f"Name,env_id,score\n{rows}")
    assert means(tmp_path / "a.csv") == {"ppo": (2, 1.5)}


def test_the_user_can_say_that_numbers_are_seeds(tmp_path):
    for seed in (7, 42):
        write_events(tmp_path / "breakout" / f"ppo-{seed}", {"eval/mean_reward": {1: seed}})
    assert "say --numbered runs" in " ".join(make_report(tmp_path).summary["warnings"])
    assert means(tmp_path, numbered="runs") == {"ppo": (2, 24.5)}


def test_checkpoints_trained_on_other_ids_stay_apart(tmp_path):
    for name in ("Pong-v5", "PongNoFrameskip-v4"):
        write_result(tmp_path / name, [1, 2], checkpoint=f"/runs/ppo/{name}.zip")
    assert set(means(tmp_path)) == {"ppo [trained on v5]", "ppo [trained on NoFrameskip-v4]"}


@pytest.mark.parametrize("saved_as", ["text", "params.json"])
def test_settings_saved_with_a_log_split_its_agent(tmp_path, saved_as):
    for seed, rate in ((1, 0.1), (2, 0.1), (3, 0.5)):
        folder = tmp_path / f"Breakout-v5__ppo__{seed}__176000000{seed}"
        saved = {"seed": seed, "lr": rate, "wandb_entity": f"user{seed}", "log_dir": str(folder)}
        write_events(folder, {"eval/mean_reward": {1: seed}})
        if saved_as == "text":
            rows = "".join(f"\n|{key}|{value}|" for key, value in saved.items())
            with SummaryWriter(str(folder), filename_suffix=".1") as writer:
                writer.add_text("hyperparameters", f"|param|value|\n|-|-|{rows}")
        else:
            (folder / saved_as).write_text(json.dumps(saved))
    assert means(tmp_path) == {"ppo [lr 0.1]": (2, 1.5), "ppo [lr 0.5]": (1, 3)}
    assert means(tmp_path, columns={"ignore": "lr"}) == {"ppo": (3, 2)}


def test_a_folder_of_hparams_is_no_run(tmp_path):
    with SummaryWriter(str(tmp_path / "ppo_breakout")) as writer:
        writer.add_scalar("eval/mean_reward", 300, 1000)
        writer.add_hparams({"lr": 0.1}, {"hparam/reward": 7})
    assert means(tmp_path) == {"ppo": (1, 300)}


def test_code_is_named_after_its_file_folder_or_function(tmp_path):
    sources = {
        "/a/lstm/agent.py:make_agent": "agent",
        "/a/dqn.py:make_agent": "dqn",
        "/a/nets.py:make_wide": "nets",
        "/a/b/agent.py:make_agent": "Heron",
    }
    for i, (source, name) in enumerate(sources.items()):
        extra = {"agent": {"source": source, "name": name}}
        write_result(tmp_path / str(i), [i], extra=extra)
    assert list(means(tmp_path)) == ["lstm", "dqn", "wide", "Heron"]
