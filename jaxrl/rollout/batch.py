"""The one step: the agent looks at some lanes, actions are drawn, and the games play them."""

from typing import NamedTuple

import numpy as np

from jaxrl.agents import actions as rule
from jaxrl.agents.agent import Agent
from jaxrl.envs import Box
from jaxrl.lanes import Lanes, Step
from jaxrl.rollout.policy import Policy
from jaxrl.rollout.tasks import BranchPoint, Task
from jaxrl.timing import Stopwatch


class Decision(NamedTuple):
    """What the agent makes of B lanes."""

    logits: np.ndarray  # [B, A] float32; -inf where an action is not legal. See `Prediction`.
    values: np.ndarray  # [B, 1 + K] float32: the value, then the heads. [B, 0] if not wanted.
    probabilities: np.ndarray  # [B, A] float64; after temperature and ε. [B, 0] if continuous.
    actions: np.ndarray  # [B] int32, or [B, D] float32; what the environment gets.
    samples: np.ndarray  # The actions, but continuous ones are not yet within their bounds.


def choose(
    agent: Agent,
    logits: np.ndarray,  # [B, A]
    values: np.ndarray,  # [B, V]
    legal: np.ndarray | None,  # [B, A] bool
    seeds: np.ndarray,  # [B] uint64
    steps: np.ndarray,  # [B] uint64
    draws: np.ndarray | None = None,
) -> Decision:
    """The agent's action rule. Fused steps trace it, so it must not branch on an array."""
    xp, space = logits.__array_namespace__(), agent.env.actions
    temperature, epsilon = agent.temperature, agent.epsilon
    if isinstance(space, Box):
        if draws is None:
            count = rule.draws_needed(space) if temperature or epsilon else 0
            draws = rule.draws_by_dimension(seeds, steps, count)
        samples, actions = rule.continuous_actions(
            logits, draws, space, temperature=temperature, epsilon=epsilon, bounds=agent.bounds
        )
        return Decision(logits, values, np.zeros((len(logits), 0)), actions, samples)
    if legal is not None:
        logits = xp.where(legal, logits, -np.inf)
    if agent.playable is not None:
        legal = agent.playable if legal is None else legal & agent.playable
    probabilities = rule.action_probabilities(
        logits, temperature=temperature, epsilon=epsilon, legal=legal
    )
    draws = rule.uniform_draws(seeds, steps) if draws is None else draws
    actions = rule.sample_actions(probabilities, draws).astype(np.int32)
    return Decision(logits, values, probabilities, actions, actions)


class Batch:
    """A group of lanes and the policy that plays them. One thread uses it at a time."""

    def __init__(self, lanes: Lanes, policy: Policy, clock: Stopwatch) -> None:
        self.lanes, self.policy, self.clock = lanes, policy, clock
        # An action's draw depends on these two alone. Steps count from the start of the episode,
        # also in a branch.
        self.seeds = np.zeros(len(lanes), np.uint64)
        self.steps = np.zeros(len(lanes), np.int64)

    def start(self, lane: int, task: Task) -> None:
        """Put a lane at the task's first moment."""
        if task.origin is None:
            self.lanes.start(lane, task.seed, task.log)
            step, carry = 0, self.policy.first_carry
        else:
            self.lanes.restore(lane, task.origin.snapshot, task.seed)
            step, carry = task.origin.step, task.origin.carry
        self.policy.set_carry(lane, carry)
        self.seeds[lane], self.steps[lane] = task.seed, step

    def branch_point(self, lane: int) -> BranchPoint:
        return BranchPoint(
            int(self.steps[lane]), self.lanes.snapshot(lane), self.policy.get_carry(lane)
        )

    def decide(self, lanes: np.ndarray, draws: np.ndarray | None = None) -> Decision:
        """Run the network on `lanes`, which advances their carry, and choose their actions.

        Uniform `draws` replace those that follow from each lane's seed and step. They are [B], or
        [B, `draws_needed`] for continuous actions.
        """
        seeds, steps = self.seeds, self.steps.view(np.uint64)
        logits, values = self.policy.predict(self.lanes.observations, lanes, seeds, steps)
        self.clock.lap("network")
        legal = None if self.lanes.legal is None else self.lanes.legal[lanes]
        return choose(self.policy.agent, logits, values, legal, seeds[lanes], steps[lanes], draws)

    def act(self, lanes: np.ndarray, actions: np.ndarray) -> Step:
        self.clock.lap("record")
        step = self.lanes.step(lanes, actions)
        self.steps[lanes] += 1
        self.policy.lose_lives(lanes, step.life_lost)
        self.clock.lap("emulator")
        return step
