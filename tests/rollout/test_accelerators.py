"""What can be shown of the GPU and TPU path without one. `make gpu-check` does the rest."""

import dataclasses
import json
import os
import re
import subprocess
import sys
import types
from pathlib import Path

import jax
import numpy as np
import pytest
from jax._src.interpreters import mlir

import jaxrl
from jaxrl import training
from jaxrl.atari import VectorEnv, make, xla
from jaxrl.evaluation.run import evaluated
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution
from jaxrl.rollout.tuning import compiler_options
from jaxrl.training import trainer
from jaxrl.training.learner import Learner
from tests import toys
from tests.compiling import quick_compilation  # noqa: F401
from tests.console.twins import needs_native

GPU = types.SimpleNamespace(platform="gpu")


@pytest.fixture
def for_cuda(monkeypatch):
    """Lowers whatever is compiled for CUDA and for a TPU too, and lists the programs for CUDA."""
    programs, lower = [], mlir.lower_jaxpr_to_module
    # A callback asks for its backend, though only a TPU's has anything to do with it.
    cpu = jax.devices("cpu")[0].client
    monkeypatch.setattr(mlir.ModuleContext, "get_backend", lambda *_, **__: cpu)

    def for_each_platform(*args, **kwargs):
        for platform in ("tpu", "cuda"):
            text = str(lower(*args, **kwargs | {"platforms": (platform,)}).module)
            assert not re.findall(r"custom_call @(jaxrl\w*|\w*(?:cpu|lapack)\w*)", text)
        programs.append(text)
        return lower(*args, **kwargs)

    monkeypatch.setattr(mlir, "lower_jaxpr_to_module", for_each_platform)
    return programs


def having(word, programs):
    return [text for text in programs if word in text]


def test_the_batch_size_depends_on_neither_the_episodes_left_nor_the_cores():
    layouts = [
        Execution(workers=workers).layout(GPU, tasks, 32, 4)
        for workers, tasks in [(2, 1000), (64, 3), (8, 64)]
    ]
    assert {layout.size for layout in layouts} == {128}
    assert [(each.active, each.threads) for each in layouts] == [(128, 2), (2, 64), (32, 8)]


def test_xla_knows_the_option_for_deterministic_kernels():
    assert jax.jit(lambda x: x + 1).lower(1).compile(compiler_options(GPU))(1) == 2


def on_the_accelerators_path(agent, **settings):
    plan, engine = toys.plan(agent, **settings), Engine(Execution(workers=2, envs=2, split=True))
    with engine, evaluated(plan, engine, None, progress=False) as result:
        return result


@needs_native
def test_a_device_that_is_sent_only_new_frames_plays_the_same_episodes(request):
    agent, rules = toys.small_agent(), {"samples": 5, "max_steps": 40, "protocol": "sb3"}
    wanted = jaxrl.evaluate_agent(agent, **rules)
    programs = request.getfixturevalue("for_cuda")
    toys.same_episodes(on_the_accelerators_path(agent, **rules).episodes, wanted.episodes)
    (step,) = having("@jit_step", programs)
    assert "6x84x84xui8" in (inputs := re.search(r"@main\(.*?\) ->", step)[0])
    assert "4x4x84x84xui8" not in inputs


def test_convolutions_in_bfloat16_stay_in_it_on_a_gpu(for_cuda):
    agent = jaxrl.load_agent("demo-pong")
    on_the_accelerators_path(agent, samples=1, max_steps=1, precision="bfloat16")
    (step,) = having("@jit_step", for_cuda)
    assert set(re.findall(r"stablehlo.convolution.*-> tensor<.*x(\w+)>", step)) == {"bf16"}


@needs_native
def test_the_environments_lower_for_accelerators(for_cuda, monkeypatch):
    env = make("Pong", auto_reset=True)
    game = jax.vmap(lambda seed: env.render(env.step(env.reseed(env.reset(seed), 1), 0)))
    jax.jit(game).lower(np.arange(2))
    assert for_cuda[-1].count("gpu_callback") == 4

    monkeypatch.setattr(xla, "is_direct", lambda envs: False)
    handle, _, _, step = VectorEnv("Pong", 2).xla()
    jax.jit(step).lower(handle, np.zeros(2, int))
    assert "gpu_callback" in for_cuda[-1]


def test_the_fused_loop_lowers_for_accelerators(for_cuda, monkeypatch):
    monkeypatch.setattr("jaxrl.rollout.fused.programs._in_kernel", lambda *_: None)  # A CPU's.

    def step(place, action, key):
        return place + action, place + action, jax.random.normal(key), False

    walk = jaxrl.envs.from_functions(lambda key: (np.zeros(1),) * 2, step, actions=2, max_steps=3)
    weights = np.float32([[1, -1]])
    agent = jaxrl.Agent.from_function(lambda w, x: x @ w, weights, env=walk, outputs="logits")
    on_the_accelerators_path(agent, samples=2)
    assert having("@jit_play_steps", for_cuda)


def test_training_lowers_for_accelerators(for_cuda, monkeypatch, tmp_path):
    def learner_for_a_gpu(*args, **options):
        return Learner(*args, **options | {"platform": "gpu"})

    monkeypatch.setattr(trainer, "Learner", learner_for_a_gpu)
    monkeypatch.setattr(Execution, "is_split", lambda *_: True)
    protocol = dataclasses.replace(jaxrl.atari.PROTOCOLS["dopamine"], step_cap=2)
    sizes = {"num_envs": 4, "rollout_steps": 2, "minibatch_size": 8, "warmup_steps": 1}
    settings = training.TrainSettings(steps=8, hidden_units=8, protocol=protocol, **sizes)
    training.train("Pong", tmp_path, settings, samples=1, workers=1)
    assert having("stablehlo.while", having("stablehlo.convolution", for_cuda))


@pytest.mark.slow
@needs_native
def test_the_check_for_accelerators_passes_on_a_cpu():
    root = Path(__file__).parents[2]
    command = [sys.executable, "-m", "benchmarks.accelerator", "--device", "cpu"]
    subprocess.run(command, cwd=root, check=True)


@pytest.mark.parametrize(
    ("flags", "before", "after"), [(["--device", "cpu"], "", "cpu"), ([], "cuda", "cuda,cpu")]
)
def test_every_command_sets_up_its_process(flags, before, after, tmp_path):
    script = """if True:
        import json, os, sys
        from jaxrl.cli import diagnose, main
        diagnose.run = lambda args: print(json.dumps(dict(os.environ)))
        main.main(sys.argv[1:])"""
    variables = {"PATH": os.defpath, "JAX_PLATFORMS": before, "JAXRL_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script, "diagnose", "demo-pong", "out", *flags]
    found = json.loads(subprocess.check_output(command, env=variables))
    assert (found["JAX_PLATFORMS"], found["XLA_PYTHON_CLIENT_PREALLOCATE"]) == (after, "false")
    assert found["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path)
