"""Which states a multiverse audits: an even sample, and the moments that matter."""

import re
from collections.abc import Sequence

import numpy as np

from jaxrl.audit.failures import Stakes, surprises
from jaxrl.data.episode import Episode
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import EnvSpec
from jaxrl.errors import require
from jaxrl.rollout.tasks import State

# Games count a failure some time after the moment that decided it.
STEPS_BEFORE_FAILURE = (30, 10)
DROPS_PER_EPISODE, _DROP_STEPS, _STEPS_BETWEEN_DROPS = 3, 4, 20

Wanted = str | State  # `failures`, `drops`, or one state.


def choose_states(lengths: np.ndarray, count: int, seed: int) -> list[State]:
    """`count` distinct states, each step of each episode being equally likely."""
    starts = np.cumsum(lengths) - lengths
    total = int(np.sum(lengths))
    require(
        count <= total,
        f"{count:,} states were asked for, but the episodes have only {total:,}; "
        "lower --states (--mv_samples) or raise --samples",
    )
    chosen = np.sort(np.random.default_rng([seed, total]).choice(total, count, replace=False))
    episodes = np.searchsorted(starts, chosen, side="right") - 1
    return [State(int(e), int(t - starts[e])) for e, t in zip(episodes, chosen, strict=True)]


def parse_states(given: str | Sequence[str | tuple[int, int]], samples: int) -> list[Wanted]:
    """Read `failures,drops,3:120`, or a list of such words and (episode, step) pairs."""
    items = [given] if isinstance(given, str) else given
    text = ",".join(item if isinstance(item, str) else ":".join(map(str, item)) for item in items)
    wanted: list[Wanted] = []
    for word in re.findall(r"[^\s,;]+", re.sub(r"\s*:\s*", ":", text.lower())):
        if match := re.fullmatch(r"(\d{1,9}):(\d{1,9})", word):
            state = State(*map(int, match.groups()))
            require(state.episode < samples, f"{word} is not among episodes 0 to {samples - 1}")
            wanted.append(state)
        else:
            require(
                word in ("failures", "drops"),
                f"chosen states (mv_states) are failures, drops or EPISODE:STEP; got {word!r}",
            )
            wanted.append(word)
    return wanted


def find_states(
    wanted: Sequence[Wanted],
    episodes: Sequence[Episode],
    meaning: ValueMeaning | None,
    env: EnvSpec,
) -> dict[str, list[State]]:
    """The states of each group that was asked for: `failures`, `drops` and `named`."""
    groups = {}
    if "failures" in wanted:
        stakes = Stakes.of(episodes, env)
        groups["failures"] = {
            State(failure.episode, max(failure.step - before, failure.earliest))
            for episode in episodes
            for failure in stakes.failures(episode)
            for before in STEPS_BEFORE_FAILURE
        }
    if "drops" in wanted and meaning:
        groups["drops"] = {
            State(episode.index, step) for episode in episodes for step in _drops(episode, meaning)
        }
    for state in wanted:
        if isinstance(state, State):
            length = episodes[state.episode].length
            require(
                state.step < length,
                f"episode {state.episode} has steps 0 to {length - 1}, so no step {state.step}",
            )
            groups.setdefault("named", set()).add(state)
    return {name: sorted(states) for name, states in groups.items()}


def _drops(episode: Episode, meaning: ValueMeaning) -> list[int]:
    """The steps just before the value's steepest falls."""
    change = np.convolve(surprises(episode, meaning), np.ones(_DROP_STEPS))[_DROP_STEPS - 1 :]
    steps: list[int] = []
    while len(steps) < DROPS_PER_EPISODE and change.min() < 0:
        steps.append(step := int(change.argmin()))
        change[max(step - _STEPS_BETWEEN_DROPS, 0) : step + _STEPS_BETWEEN_DROPS] = 0
    return steps
