"""What every command shares: reading its words, its exit codes and its output."""

import errno
import io
import signal
import subprocess
import sys

import pytest

from jaxrl.cli import convert, evaluate, sweep, vote
from jaxrl.cli.main import COMMANDS, main
from jaxrl.cli.parser import Parser
from jaxrl.importers.load import bundled_agents


def parsed(command, line):
    parser = Parser()
    command.configure(parser)
    return parser.parse_args(line.split())


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("evaluate random --episodes 3", "did you mean --samples?"),
        ("evaluate random --n_eval_episodes=3", "did you mean --samples?"),
        ("evaluate random --output here", "give OUTPUT as an argument, without a flag"),
        ("evaluate --checkpoint random", "give CHECKPOINT as an argument"),
        ("evaluate random --deterministic", "did you mean --temperature 0?"),
        ("evaluate random --temp 0", "did you mean --temperature?"),
        ("evaluate random --smaples 3", "did you mean --samples?"),
        ("evaluate random -samples 3", "did you mean --samples?"),
        ("evaluate random —samples 3", "did you mean --samples?"),
        ("evaluate random --num_timesteps 3", "did you mean --max-frames?"),
        ("evaluate random --num-steps 3", "did you mean --max-frames?"),
        ("evaluate random --render", "did you mean 'jaxrl video'?"),
        ("evaluate random --gpu", "did you mean --device?"),
        ("train Pong out --num_timesteps 3", "did you mean --steps?"),
        ("evaluate random --zebra", "unknown flag --zebra (see jaxrl evaluate --help)"),
        ("train Pong out --lr 1e-3", "did you mean --learning-rate?"),
        ("train out --env Pong", "give ENV as an argument"),
        ("sweep random -o here", "did you mean --output?"),
        ("vote train --num_timesteps 10", "did you mean --steps? (see jaxrl vote train --help)"),
        ("vote train --save_to here", "give FOLDER as an argument"),
        ("evalute demo-pong", "did you mean 'evaluate'?"),
        ("shift eval random", "did you mean 'evaluate'?"),
        ("shift dance", "choose from train, evaluate, plot"),
    ],
)
def test_a_near_miss_gets_a_suggestion(cli, line, hint):
    cli(*line.split()).refused(hint)


@pytest.mark.parametrize(
    "command",
    [
        *("evaluate demo-pong", "diagnose demo-pong", "train Pong", "vote train", "shift train"),
        *("imitate train expert", "sweep demo-pong --output"),
        *("imitate demonstrate demo-pong", "experiment tvf"),
    ],
)
def test_no_command_makes_a_folder_that_was_meant_as_something_else(
    cli, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    cli(*command.split(), "out/PONG.GIF").refused("jaxrl video", "out/PONG.GIF")
    cli(*command.split(), "scores.json").refused("looks like a file")
    for name in (*bundled_agents(), "./random", "a.safetensors", "ppo.zip", "mine.py:make"):
        cli(*command.split(), name).refused("names an agent")
    assert not list(tmp_path.iterdir())


def test_words_after_two_hyphens_are_never_flags():
    args = parsed(evaluate, "--samples 2 video -- --my_agent -out.mp4")
    assert (args.samples, args.words) == (2, ["video", "./--my_agent", "./-out.mp4"])
    args = parsed(sweep, "a --games Pong Qbert -- b")
    assert (args.sources, args.games) == (["a", "b"], ("Pong", "Qbert"))


def test_flags_and_arguments_mix_in_a_subcommand():
    args = parsed(vote, "train --stochastic_voting here --anneal-eps no")
    assert (args.folder, args.stochastic_voting, args.anneal_eps) == ("here", True, False)


def test_a_list_may_start_with_a_negative_number():
    assert parsed(sweep, "a --temperatures -1,0.5").temperatures == (-1, 0.5)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_prints_in_any_encoding(command, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])


def test_a_summary_prints_in_any_encoding(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    monkeypatch.setattr(convert, "run", lambda _: print("ε 0, 1 ± 2"))
    assert main(["convert", "x"]) == 0
    assert written.getvalue().decode("cp1252") == "\\u03b5 0, 1 ± 2\n"


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (OSError(errno.ENOSPC, "No space left", "a"), 1, "error: a: No space left"),
        (OSError(errno.ENOENT, "No such file", "a"), 2, "error: a: No such file"),
        (ValueError("shapes differ"), 1, "a fault in jaxrl, not in your input"),
    ],
)
def test_only_a_users_mistake_exits_with_2(cli, monkeypatch, error, code, message):
    def fail(_):
        raise error

    monkeypatch.setattr(convert, "run", fail)
    ran = cli("convert", "x")
    assert ran.code == code and message in ran.err


def test_sigterm_unwinds_the_command_as_ctrl_c_does(cli, monkeypatch):
    tidied = []

    def run(_):
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)  # `timeout` sends it twice.
            tidied.append(True)

    monkeypatch.setattr(convert, "run", run)
    before = signal.getsignal(signal.SIGTERM)
    assert cli("convert", "x") == (143, "", "Interrupted.\n") and tidied
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize("command", ["evaluate", "audit"])
def test_a_command_that_plays_sets_jax_up_for_its_own_threads(command):
    code = (
        f"from jaxrl.cli.main import main; main([{command!r}, 'no-such-agent']); import jax\n"
        "assert not jax.config.values['jax_cpu_enable_async_dispatch']"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
