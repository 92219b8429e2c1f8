"""Whether a branch really avoids a failure."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxrl.audit.failures import Failure
from jaxrl.data.episode import Episode
from jaxrl.diagnosis.branches import Branch, Brancher
from jaxrl.diagnosis.controls import Action, as_actions
from jaxrl.rollout.tasks import State
from jaxrl.seeds import derive_seed

# A rescue may lose nothing up to and including this many steps after the failure.
SAFE_STEPS = 50
# Whether the same failure recurs is judged sooner, before the next threat can be mistaken for it.
SAME_FAILURE_STEPS = 10
_NOOP = 0
_IDLE_STEPS, _STILL_STEPS = 12, 6  # A paddle takes a few steps to come to rest.


class Attempt(NamedTuple):
    failure: Failure
    step: int
    forced: Sequence[Action] = ()
    seed: int | None = None  # None keeps the episode's own.
    safe_steps: int = SAFE_STEPS

    @property
    def branch(self) -> Branch:
        start = State(self.failure.episode, self.step)
        return Branch(start, self.failure.step + self.safe_steps + 1, self.forced, self.seed)


class Outcome(NamedTuple):
    avoided: bool
    played: Episode  # From the attempt's step on.


def new_seeds(episode: Episode, step: int, count: int, purpose: int = 0) -> list[int]:
    """Seeds for futures from a step. Those of different purposes are independent."""
    return [derive_seed(episode.seed, step, purpose, future) for future in range(count)]


def lose_nothing(attempts: Sequence[Attempt], player: Brancher) -> list[Outcome]:
    """Play each attempt with the agent. It may yet prove that the game was only `waiting`."""
    branches = [attempt.branch for attempt in attempts]
    return [
        Outcome(not player.failed(branch, played).any(), played)
        for branch, played in zip(branches, player.branch(branches), strict=True)
    ]


def try_attempts(attempts: Sequence[Attempt], player: Brancher) -> list[Outcome]:
    """Play each attempt. Those that start while the game waits must also get it going."""
    outcomes = lose_nothing(attempts, player)
    if not player.can_wait:
        return outcomes
    starts = [
        *{a.branch.start for a, outcome in zip(attempts, outcomes, strict=True) if outcome.avoided}
    ]
    still = _stand_still([Branch(start, 0) for start in starts], player)
    paused = {start for start, is_still in zip(starts, still, strict=True) if is_still}
    doubtful = [
        i for i, a in enumerate(attempts) if outcomes[i].avoided and a.branch.start in paused
    ]
    verdicts = waiting([(attempts[i], outcomes[i].played) for i in doubtful], player)
    for index, was_waiting in zip(doubtful, verdicts, strict=True):
        outcomes[index] = Outcome(not was_waiting, outcomes[index].played)
    return outcomes


def waiting(survivors: Sequence[tuple[Attempt, Episode]], player: Brancher) -> list[bool]:
    """Which of these branches lost nothing only because the game stood still.

    An agent that does not serve cannot lose. So unless a branch goes on to score, a clone replays
    it and lets go of the controls: once at the failure's step, and once at the end.
    """
    probes, owners = [], []
    for index, (attempt, played) in enumerate(survivors if player.can_wait else ()):
        until_failure = attempt.failure.step - attempt.step
        if played.truncated and not (played.rewards[until_failure:] > 0).any():
            for steps in (until_failure + 1, played.length):
                probes.append(attempt.branch._replace(forced=as_actions(played.actions[:steps])))
                owners.append(index)
    still = {
        i for i, is_still in zip(owners, _stand_still(probes, player), strict=True) if is_still
    }
    return [index in still for index in range(len(survivors))]


def _stand_still(branches: Sequence[Branch], player: Brancher) -> list[bool]:
    """Whether the screen comes to rest if nothing is pressed after each one's forced actions."""
    idling = [
        branch._replace(forced=forced, stop=branch.start.step + len(forced))
        for branch in branches
        for forced in [(*branch.forced, *[_NOOP] * _IDLE_STEPS)]
    ]
    screens = (idled.state_hashes for idled in player.branch(idling, watched=_STILL_STEPS))
    return [len(hashes) == _STILL_STEPS and len(set(hashes)) == 1 for hashes in screens]
