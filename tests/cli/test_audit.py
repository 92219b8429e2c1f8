import json

import pytest

import jaxrl
from tests.compiling import quick_compilation  # noqa: F401

MINE = """
import jaxrl
from tests.audit import exact

def make_agent():
    return exact.grid_agent(exact.LOGITS, outputs="logits")

def critic(observations):
    return exact.grid_q(exact.POLICY)[exact.cells(observations)] + 0.5

told = jaxrl.Critic(critic, jaxrl.ValueMeaning(gamma=exact.GAMMA))
"""
SMALL = ("--states", 20, "--futures", 4, "--workers", 1)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MINE)


def test_a_users_critic(cli):
    command = ("audit", "mine.py:make_agent", "--samples", 8, *SMALL)
    cli(*command).refused("--critic")
    cli(*command, "--critic", "mine.py:critic").refused("--gamma")
    ran = cli(*command, "--critic", "mine.py:critic", "--gamma", 0.8, "--actions", "--name", "Mine")
    assert "The critic overestimates by 0." in ran.out and "Ranking:" in ran.out, ran
    summary = json.loads(cli(*command, "--critic", "mine.py:told", "--json").out)
    assert summary["audit"]["rows"][0]["bias"] == pytest.approx(0.5, abs=0.1)


def test_a_stored_result_and_its_chosen_states(cli, tmp_path):
    cli("evaluate", "demo-pong", "r", "--samples", 2, "--max-steps", 60, "--workers", 1)
    flags = ("--horizons", 5, "--states", 2, "--futures", 4, "--at", "1:30", "--blunders")
    summary = json.loads(cli("audit", "r", *flags, "--name", "Pong", "--json").out)
    assert summary["steps_played"] == 0 and summary["audit"]["name"] == "Pong"
    assert jaxrl.load_result("r").summary["audit"] == summary["audit"]
    assert (tmp_path / "r" / "audit-blunders-chosen.pdf").exists()
    assert "does not replace" in cli("audit", "r", "--futures", 0).out
    cli("audit", "r", "--seed", 9).refused("played already")


def test_greedy_play_is_not_set_against_a_sampling_policys_values(cli):
    ran = cli("evaluate", "demo-pong", "--samples", 1, "--max-steps", 5, "--temperature", 0)
    assert "Value audit" not in ran.out and "jaxrl audit" in ran.out


def test_a_sweep_gives_bias_over_training(cli, tmp_path):
    agent = jaxrl.load_agent("demo-pong", env_options={"step_cap": 400}, value_units={"gamma": 0.8})
    for seed, step in (1, 10_000), (1, 20_000), (2, 10_000), (2, 20_000):
        agent.params["params"]["policy_net"]["policy"]["bias"][0] += 0.1
        jaxrl.save_agent(agent, tmp_path / f"ppo/seed{seed}/step-{step}.safetensors")
    flags = ("--samples", 2, "--states", 2, "--futures", 2, "--workers", 1, "--json")
    cells = json.loads(cli("sweep", "ppo/*/*", "--audit", *flags).out)["cells"]
    assert all("predicts" in cell["verdict"] for cell in cells)
    (curve,) = json.loads(cli("report", "sweep", "--output", "page", "--json").out)["curves"]
    leads = [
        jaxrl.load_result(f"sweep/{cell['folder']}").summary["audit"]["rows"][-1] for cell in cells
    ]
    point, at_first_step = curve["value_bias"][0], leads[::2]
    assert point["true"]["mean"] == pytest.approx(sum(row["true"] for row in at_first_step) / 2)
    assert point["normalised"]["mean"] == pytest.approx(
        sum(row["normalised_bias"] for row in at_first_step) / 2
    )
    assert point["predicted"]["ci95"] and (tmp_path / "page" / "values.pdf").exists()
