"""Stable-Baselines3's `evaluate_policy` on a control task, for a model in rl-zoo's layout."""

import argparse
import json
import pickle
import time
import types
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize


class WithoutGym(pickle.Unpickler):
    """Old statistics hold the spaces of `gym`, which are not needed."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "gym" or name == "VecNormalize":
            return type(name, (), {})
        if "random" in module:
            return lambda *_: types.SimpleNamespace(__setstate__=lambda _: None)
        return super().find_class(module, name)


def make_env(args: argparse.Namespace, envs: int, kind: str) -> Any:
    settings, options = args.checkpoint.with_suffix(""), dict[str, Any]()
    if settings.is_dir() and "TimeFeatureWrapper" in (settings / "config.yml").read_text():
        from sb3_contrib.common.wrappers import TimeFeatureWrapper

        options["wrapper_class"] = TimeFeatureWrapper
    if kind == "subproc":  # Forking spares each environment's process from importing torch again.
        options["vec_env_kwargs"] = {"start_method": "fork"}
    vector = {"dummy": DummyVecEnv, "subproc": SubprocVecEnv}[kind]
    env: Any = make_vec_env(args.env, envs, seed=0, vec_env_cls=vector, **options)
    if (settings / "vecnormalize.pkl").exists():
        with open(settings / "vecnormalize.pkl", "rb") as file:
            saved = WithoutGym(file).load()
        env = VecNormalize(env, training=False, norm_reward=False, clip_obs=saved.clip_obs)
        env.obs_rms = saved.obs_rms
    return env


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("algorithm")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("env")
    parser.add_argument("episodes", type=int)
    parser.add_argument("setting", help="Environments, vector class and threads: 20,dummy,1")
    args = parser.parse_args()
    mujoco.set_mju_user_warning(lambda _: None)  # Or HalfCheetah leaves a log in this folder.
    envs, kind, threads = args.setting.split(",")
    if threads != "default":
        torch.set_num_threads(int(threads))
    env = make_env(args, int(envs), kind)
    replaced = {"observation_space": env.observation_space, "action_space": env.action_space}
    replaced |= {"learning_rate": 0.0, "lr_schedule": None, "clip_range": 0.0, "buffer_size": 1}
    model = getattr(stable_baselines3, args.algorithm).load(
        args.checkpoint, custom_objects=replaced
    )
    started = time.perf_counter()
    scores, lengths = evaluate_policy(model, env, args.episodes, return_episode_rewards=True)
    steps = int(np.sum(lengths))
    ips = steps / (time.perf_counter() - started)
    print(json.dumps({"steps": steps, "ips": ips, "mean": np.mean(scores)}))


if __name__ == "__main__":
    main()
