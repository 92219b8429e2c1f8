"""The usual loop that audits a SAC critic on MuJoCo, with Stable-Baselines3's `predict`."""

import argparse
import copy
import json
import time
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from stable_baselines3 import SAC


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("env")
    for name in ("episodes", "states", "futures", "steps", "time_limit"):
        parser.add_argument(name, type=int)
    args = parser.parse_args()
    env: Any = gymnasium.make(args.env).unwrapped
    replaced = {"observation_space": env.observation_space, "action_space": env.action_space}
    replaced |= {"learning_rate": 0.0, "lr_schedule": None, "buffer_size": 1}
    model = SAC.load(args.checkpoint, custom_objects=replaced)
    started, steps, seen = time.perf_counter(), 0, []
    for seed in range(args.episodes):
        observation, _ = env.reset(seed=seed)
        for step in range(1000):
            action, _ = model.predict(observation, deterministic=True)
            seen.append((step, copy.copy(env.data), action))
            observation, _, ended, _, _ = env.step(action)
            if ended:
                break

    returns = []
    for index in np.random.default_rng(0).choice(len(seen), args.states, replace=False):
        step, state, first_action = seen[index]
        for _ in range(args.futures):
            mujoco.mj_copyData(env.data, env.model, state)
            total, action = 0.0, first_action
            for later in range(min(args.steps, args.time_limit - step)):
                observation, reward, ended, _, _ = env.step(action)
                total, steps = total + model.gamma**later * reward, steps + 1
                if ended:
                    break
                action, _ = model.predict(observation, deterministic=False)
            returns.append(total)
    steps += len(seen)
    ips = steps / (time.perf_counter() - started)
    print(json.dumps({"steps": steps, "ips": ips, "true_points": np.mean(returns)}))


if __name__ == "__main__":
    main()
