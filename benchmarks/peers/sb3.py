"""Stable-Baselines3's `evaluate_policy`, with its standard Atari wrappers."""

import argparse
import contextlib
import json
import time
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import ActorCriticCnnPolicy
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecFrameStack,
    VecTransposeImage,
)


def load_policy(checkpoint: str, env: Any) -> Any:
    policy = ActorCriticCnnPolicy(env.observation_space, env.action_space, lambda _: 0.0)
    weights, trunk = load_file(checkpoint), policy.features_extractor
    layers = {f"encoder/conv{n + 1}": trunk.cnn[2 * n] for n in range(3)}
    layers |= {"encoder/dense": trunk.linear[0], "policy": policy.action_net}
    for name, layer in layers.items():
        kernel = weights[f"params/policy_net/{name}/kernel"]
        if name == "encoder/dense":
            kernel = kernel.reshape(7, 7, 64, -1)
        kernel = kernel.transpose(3, 2, 0, 1) if kernel.ndim == 4 else kernel.T
        layer.weight.data = torch.tensor(np.ascontiguousarray(kernel)).reshape(layer.weight.shape)
        layer.bias.data = torch.tensor(weights[f"params/policy_net/{name}/bias"])
    return policy


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("checkpoint")
    parser.add_argument("episodes", type=int)
    parser.add_argument("setting", help="Environments, vector class and threads: 8,dummy,2")
    parser.add_argument("--seconds", type=float, help="Stop early, to compare settings.")
    args = parser.parse_args()
    envs, kind, threads = args.setting.split(",")
    torch.set_num_threads(int(threads))
    # Forking spares each environment's process from importing torch again.
    vector: dict[str, Any] = {
        "dummy": {"vec_env_cls": DummyVecEnv},
        "subproc": {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}},
    }[kind]
    env = make_atari_env("ale_py:PongNoFrameskip-v4", int(envs), seed=1, **vector)
    env = VecTransposeImage(VecFrameStack(env, 4))
    policy, times, scores = load_policy(args.checkpoint, env), [], [np.nan]

    def count(*_: object) -> None:  # Called once for each step of a counted episode.
        times.append(time.perf_counter())
        if args.seconds and times[-1] - times[0] > args.seconds:
            raise TimeoutError

    with contextlib.suppress(TimeoutError):
        scores, _ = evaluate_policy(
            policy, env, args.episodes, False, callback=count, return_episode_rewards=True
        )
    ips = len(times) / (times[-1] - times[0])
    print(json.dumps({"steps": len(times), "ips": ips, "mean": np.mean(scores)}))


if __name__ == "__main__":
    main()
