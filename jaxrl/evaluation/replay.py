"""Rebuild what an agent saw and predicted in a stored episode."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxrl.agents.agent import Agent
from jaxrl.agents.prediction import Prediction
from jaxrl.data.compressed import CompressedFrames, compress_frame
from jaxrl.data.episode import Episode
from jaxrl.data.setup import Setup
from jaxrl.errors import require
from jaxrl.rollout.networks import predict_episode
from jaxrl.settings import with_unstored


class _Items(NamedTuple):
    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    final_observation: np.ndarray
    predictions: Prediction | None


class Replay(_Items):
    """A replayed episode. Row t describes the moment before action t, and that action's result.

    Attributes:
        observations: [T, ...]; on Atari, uint8 [T, C, H, W]. An array, or `CompressedFrames`.
        actions: [T], or [T, D] if they are continuous.
        rewards: [T]; raw points.
        final_observation: The one after the last action.
        predictions: NumPy arrays, [T, ...] each; None without an agent.
        screens: uint8 [T, H, W, 3] in the same form as the observations, if asked for. It is
            not one of the five items that a replay unpacks to.
    """

    screens: Any = None


def replay(
    episode: Episode, agent: Agent | None = None, *, screens: bool = False, compress: bool = False
) -> Replay:
    """Replay an episode's action log. To stream it instead, use `episode.moments()`.

    Args:
        episode: One of a result's `episodes`.
        agent: An agent to predict at every step. It need not be the one that played: it watches
            the same game through its own recipe.
        screens: Keep the RGB screens too.
        compress: Hold uint8 observations and screens as lz4 blocks, which are indexed like arrays.
            As arrays, Atari's take about 28 kB and 100 kB a step.

    Returns:
        The observations, actions, rewards and predictions.

    Example:
        >>> import jaxrl
        >>> result = jaxrl.evaluate_agent(jaxrl.load_agent("demo-pong"), samples=1, max_steps=10)
        >>> jaxrl.replay(result.episodes[0], screens=True, compress=True).screens[-1].shape
        (210, 160, 3)
    """
    if agent is not None and episode.setup is not None:
        episode = dataclasses.replace(episode, setup=_seen_by(agent, episode.setup))
    observations, pictures = (_Collected(episode.length, compress) for _ in range(2))
    rewards = np.zeros(episode.length + 1)
    for t, moment in enumerate(episode.moments(screens=screens)):
        rewards[t] = moment.reward
        if t < episode.length:
            observations.put(t, moment.observation)
            if moment.screen is not None:
                pictures.put(t, moment.screen)
    seen = observations.frames
    predictions = predict_episode(agent, seen, episode.seed, episode.life_lost) if agent else None
    replayed = Replay(seen, episode.actions, rewards[1:], moment.observation, predictions)
    replayed.screens = pictures.frames
    return replayed


def _seen_by(agent: Agent, setup: Setup) -> Setup:
    """The same environment, with this agent's observations, and any code that no file holds."""
    env = setup.env
    require(
        agent.env.family == env.family,
        f"{agent.name} is not an agent for {env.id}, so it cannot watch this episode",
    )
    if agent.recipe:
        return dataclasses.replace(setup, env=env.with_options({"recipe": agent.recipe}))
    require(
        agent.observation_shape == env.observation.shape,
        f"{agent.name} takes observations of shape {agent.observation_shape}, and this episode "
        f"has {env.observation.shape}",
    )
    return dataclasses.replace(setup, env=with_unstored(env, agent.env))


class _Collected:
    """Frames that arrive in order. The first shows their shape."""

    def __init__(self, length: int, compress: bool) -> None:
        self._length, self._compress = length, compress
        self.frames: Any = None

    def put(self, t: int, frame: np.ndarray) -> None:
        if self._compress and frame.dtype == np.uint8:
            self.frames = self.frames or CompressedFrames(frame.shape)
            self.frames.blocks.append(compress_frame(frame))
        else:
            if t == 0:
                self.frames = np.empty((self._length, *frame.shape), frame.dtype)
            self.frames[t] = frame
