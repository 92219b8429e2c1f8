"""Every long command is killed at random moments, and resumed to the result of an unbroken run.

JAXRL_KILLS sets how many kills the slow test shares between the commands. The default is 200.
"""

import hashlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")

KILLS = int(os.environ.get("JAXRL_KILLS", 200))
EXIT_CODES = {"SIGTERM": 128 + signal.SIGTERM, "SIGKILL": -signal.SIGKILL, "full disk": 1}
EXPERT = "evaluate demo-pong ../expert --samples 4 --max-frames 100"
COMMANDS = {
    "evaluate": "evaluate demo-breakout out --samples 24 --max-frames 150 --envs 4"
    " --mv-samples 12 --mv-return-samples 4 --eval-horizons 1,10,30",
    "video": "evaluate video ../expert out/film.mp4 --episode 0",
    "sweep": "sweep demo-pong demo-breakout --output out --temperatures 0.5,1 --samples 6"
    " --max-frames 100 --envs 2",
    "train": "train Breakout out --steps 4096 --milestones 1024,2048 --samples 2 --num-envs 4"
    " --rollout-steps 32 --minibatch-size 64 --policy-epochs 1 --hidden-units 8 --resolution 16"
    " --tvf-heads 4 --step-cap 200 --sticky-probability 0.25 --normalise-rewards",
    "shift": "shift train out --seed 3 --width 5 --height 5 --steps 2560 --envs 2 --batch-size 8"
    " --learning-starts 2100 --eval-period 100 --eval-samples 4 --samples 4",
    "imitate": "imitate compare ../expert out --methods oreo:confounded --seeds 1 --samples 2"
    " --pretrain-epochs 4 --epochs 4 --batch-size 16 --num-codes 4",
    "vote": "vote train out --voting variance --sarsa-type tabular --variance-type tabular"
    " --credence-granularity 2 --seed 0 --steps 40960 --checkpoint-timesteps 8192",
    "diagnose": "diagnose demo-breakout out --samples 2 --max-frames 400 --budget 300 --futures 2"
    " --clips 1 --robustness 0 --trials 4",
    "collect": "data collect RandDistShift-v1 out/memory.npy --steps 3000 --overwrite",
    "export": "data export ../expert out/memory.npy --overwrite",
    "report": "report ../expert --output out --resamples 100",
}
# These say how a run went, and not what it found.
INCIDENTAL = {"seconds", "Other/sps", "ips", "steps_played", "episodes_played", "peak_memory_bytes"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    environment = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "JAXRL_CACHE_DIR": str(tmp_path_factory.mktemp("compiled")),
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",  # These runs are so short that compiling matters.
    }
    script, pipe = [sys.executable, Path(__file__).with_name("doomed.py")], subprocess.PIPE
    with subprocess.Popen(script, env=os.environ | environment, stdin=pipe, stdout=pipe) as server:

        def run(folder, command, fate="none", write=0, delay=0.0):
            folder.mkdir(exist_ok=True)
            request = [str(folder), command.split(), fate, write, delay]
            os.write(server.stdin.fileno(), json.dumps(request).encode() + b"\n")
            code, errors = json.loads(server.stdout.readline())
            return subprocess.CompletedProcess(command, code, stderr=errors)

        yield run


def essential(value):
    if isinstance(value, dict):
        return {key: essential(item) for key, item in value.items() if key not in INCIDENTAL}
    return list(map(essential, value)) if isinstance(value, list) else value


def content(path):
    if path.suffix in (".json", ".jsonl"):
        texts = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
        return [essential(json.loads(text)) for text in texts]
    if path.suffix == ".npz":
        with np.load(path) as arrays:  # A training state's header holds its times.
            return {name: array.tobytes() for name, array in arrays.items() if name != "header"}
    return hashlib.sha256(path.read_bytes()).hexdigest()


def contents(folder):
    paths = (p for p in folder.rglob("*") if p.is_file() and "tfevents" not in p.name)
    return {str(path.relative_to(folder)): content(path) for path in paths}


def kill_and_resume(run, root, command, kills, seed):
    rng, fates, folder = random.Random(seed), itertools.cycle(EXIT_CODES), root / "cut"
    if "../expert" in command:
        assert run(root / "whole", EXPERT).returncode == 0
    whole = run(root / "whole", command)
    assert whole.returncode == 0, whole.stderr
    wanted, writes = contents(root / "whole"), int(whole.stderr.split()[-1])

    def compare():
        found = contents(folder)
        assert found.keys() == wanted.keys()
        for name in wanted:
            assert found[name] == wanted[name], name
        shutil.rmtree(folder)

    for fate in itertools.islice(fates, kills):
        abandoned = set(folder.rglob(".partial-*"))
        for attempt in range(8):  # A run may finish before its fate, and then that is no kill.
            write = rng.randint(1, max(writes // (3 + attempt), 1)) + 2 * (writes > 2)
            ran = run(folder, command, fate, write, rng.expovariate(20) * (attempt < 2))
            if ran.returncode:
                break
            compare()
        assert "struck" in ran.stderr and "Traceback" not in ran.stderr, ran.stderr
        assert ran.returncode == EXIT_CODES[fate], ran.stderr
        assert ran.stderr.count("error:") == (fate == "full disk"), ran.stderr
        assert fate == "SIGKILL" or set(folder.rglob(".partial-*")) <= abandoned
    last = run(folder, command)
    assert last.returncode == 0, last.stderr
    compare()


def test_a_run_survives_one_kill_of_each_kind(run, tmp_path):
    kill_and_resume(run, tmp_path, COMMANDS["vote"], kills=3, seed=0)


def test_killed_training_resumes_byte_for_byte(run, tmp_path):
    kill_and_resume(run, tmp_path, COMMANDS["train"], kills=2, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_every_long_command_survives_random_kills(run, tmp_path, name):
    share = len(range(list(COMMANDS).index(name), KILLS, len(COMMANDS)))
    kill_and_resume(run, tmp_path, COMMANDS[name], kills=share, seed=name)
