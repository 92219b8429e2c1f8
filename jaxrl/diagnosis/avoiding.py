"""Whether a branch really avoids a failure."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxrl.audit.failures import Failure
from jaxrl.data.episode import Episode
from jaxrl.diagnosis.branches import Branch, Brancher
from jaxrl.rollout.tasks import State

SAFE_STEPS = 50  # Nothing may be lost up to and including this many steps after the failure.
_NOOP = 0
_IDLE_STEPS, _STILL_STEPS = 12, 6  # A paddle takes a few steps to come to rest.


class Attempt(NamedTuple):
    failure: Failure
    step: int
    forced: Sequence[int] = ()
    seed: int | None = None  # None keeps the episode's own.

    @property
    def branch(self) -> Branch:
        start = State(self.failure.episode, self.step)
        return Branch(start, self.failure.step + SAFE_STEPS + 1, self.forced, self.seed)


class Outcome(NamedTuple):
    avoided: bool
    played: Episode  # From the attempt's step on.


def try_attempts(attempts: Sequence[Attempt], player: Brancher, watcher: Brancher) -> list[Outcome]:
    """Play each attempt with the agent.

    An agent that does not serve cannot lose. So unless a surviving branch goes on to score, the
    `watcher`, who sees the screen, replays it and lets go of the controls: once at the failure's
    step, and once at the end. A picture that then stands still is a game that was waiting.
    """
    played = player.branch([attempt.branch for attempt in attempts])
    avoided, probes = [], []
    for index, (attempt, episode) in enumerate(zip(attempts, played, strict=True)):
        branch, until_failure = attempt.branch, attempt.failure.step - attempt.step
        lasted = episode.truncated and episode.length == branch.stop - attempt.step
        won = not episode.truncated and episode.rewards[-1] > 0
        avoided.append(bool(lasted or won) and not player.stakes.failed(episode).any())
        if avoided[-1] and not won and not (episode.rewards[until_failure:] > 0).any():
            for steps in (until_failure + 1, episode.length):
                forced = [*episode.actions[:steps].tolist(), *[_NOOP] * _IDLE_STEPS]
                stop = attempt.step + len(forced)
                probes.append((index, branch._replace(forced=forced, stop=stop)))
    watched = watcher.branch([probe for _, probe in probes], "policy")
    for (index, probe), idled in zip(probes, watched, strict=True):
        if idled.length == len(probe.forced) and len(set(idled.state_hashes[-_STILL_STEPS:])) == 1:
            avoided[index] = False
    return list(map(Outcome, avoided, played))
