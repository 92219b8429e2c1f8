"""Where an episode went wrong: its failures, and the falls in the agent's value."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np

from jaxrl.data.episode import Episode
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import EnvSpec

# What a user may call a failure. `auto` is the environment's own rule, or else lost return.
Rule = Literal["auto", "end", "penalised-end", "penalty", "lost-return"]
# A lost life, the last life, a penalty, an episode's bad end, or a stretch of lost return.
Kind = Literal["life", "game", "point", "end", "return"]

_WINDOWS_PER_EPISODE, _WINDOW_STEPS = 8, (5, 50)
_MAD_TO_DEVIATION = 1.4826
_CLOCK_SPREAD = 1.15  # Games on a clock differ in length by less than this factor.


class Failure(NamedTuple):
    episode: int
    step: int  # The game counted it during this step's action.
    kind: Kind
    earliest: int  # The first step after the failure before it.


@dataclasses.dataclass(frozen=True)
class Stakes:
    """What there is to lose in an environment."""

    lives: bool = False
    penalties: bool = False  # False where most steps have one, as in Skiing: that is a clock.
    ending: str = "never"  # Without lives, which ends are failures. See `FailureRule`.
    name: str = "failure"  # Of such an end.
    # Lost return: episodes are cut into windows of this many steps, and one fails below `floor`.
    window: int = 0
    floor: float = 0.0

    @classmethod
    def of(
        cls, episodes: Iterable[Episode], env: EnvSpec | None = None, rule: Rule = "auto"
    ) -> Self:
        """Without an `env`, the stakes are an Atari game's."""
        if rule == "penalty":
            return cls(penalties=True)
        if rule in ("end", "penalised-end"):
            return cls(ending="always" if rule == "end" else "penalised")
        if rule == "auto" and (env is None or env.family == "atari"):
            return cls._of_game(episodes)
        if rule == "auto" and env is not None and (known := env.failure_rule()):
            return cls(ending=known.ending, name=known.name)
        return cls._of_returns([episode.rewards for episode in episodes])

    @classmethod
    def _of_game(cls, episodes: Iterable[Episode]) -> Self:
        most_lives, penalties, steps, endings = 0, 0, 0, []
        for episode in episodes:
            shown = np.max(episode.log.get("lives", 0))
            most_lives = max(most_lives, shown, 2 if episode.life_lost.any() else 0)
            penalties += int((episode.rewards < 0).sum())
            steps += episode.length
            if not episode.truncated:
                endings.append(episode.length)
        stakes = cls(bool(most_lives > 1), penalties=2 * penalties <= steps)
        # ALE gives one life both to games that can be lost and to those that run on a clock.
        if most_lives == 1 and endings and max(endings) > _CLOCK_SPREAD * min(endings):
            return dataclasses.replace(stakes, ending="unrewarded", name="lost game")
        return stakes

    @classmethod
    def _of_returns(cls, rewards: Sequence[np.ndarray]) -> Self:
        lengths = [len(each) for each in rewards]
        window = int(np.clip(np.mean(lengths) // _WINDOWS_PER_EPISODE, *_WINDOW_STEPS))
        window = min(window, max(lengths))
        returns = np.concatenate([_window_returns(each, window) for each in rewards])
        usual = np.median(returns)
        spread = _MAD_TO_DEVIATION * np.median(np.abs(returns - usual))
        floor = usual - max(abs(usual) / 2, 3 * spread)
        if usual > 0:  # Earning nothing is a loss, however much returns vary.
            floor = max(floor, usual / 10)
        return cls(window=window, floor=float(floor))

    @property
    def can_fail(self) -> bool:
        return bool(self.lives or self.penalties or self.ending != "never" or self.window)

    def failed(self, played: Episode, source: Episode | None = None, start: int = 0) -> np.ndarray:
        """Which steps lost something, [T] bool. A branch has left its `source` at step `start`."""
        failed = played.life_lost | (self.penalties & (played.rewards < 0))
        if self.window:
            before = np.zeros(0) if source is None else source.rewards[:start]
            returns = _window_returns(np.concatenate([before, played.rewards]), self.window)
            # The first window is passed over, since play has yet to get going.
            ends = (np.flatnonzero(returns[1:] < self.floor) + 2) * self.window - 1 - start
            failed[ends[ends >= 0]] = True
        if not played.truncated:
            lives = played.log.get("lives") if source is None else source.log.get("lives")
            step = played.length - 1 if source is None else start
            on_last_life = lives is None or lives[max(step - 1, 0)] <= 1
            failed[-1] |= self._ends_badly(played.rewards[-1], on_last_life)
        return failed

    def _ends_badly(self, last_reward: float, on_last_life: bool) -> bool:
        if self.lives:  # With lives to spare, or with points, it ended on the clock or in a win.
            return on_last_life and last_reward <= 0
        if self.window:  # An end loses all later rewards, unless it pays for them.
            return self.floor > 0 and last_reward < 2 * self.floor
        endings = {"always": True, "penalised": last_reward < 0, "unrewarded": last_reward <= 0}
        return endings.get(self.ending, False)

    def failures(self, episode: Episode) -> list[Failure]:
        """Penalties on consecutive steps are one failure, as are consecutive windows."""
        found: list[Failure] = []
        earliest = 0
        for step in np.flatnonzero(self.failed(episode)).tolist():
            is_end = not episode.truncated and step == episode.length - 1
            if is_end and self.lives and episode.rewards[step] <= 0:
                found.append(Failure(episode.index, step, "game", earliest))
            elif episode.life_lost[step]:
                found.append(Failure(episode.index, step, "life", earliest))
            elif is_end and self.ending != "never":
                found.append(Failure(episode.index, step, "end", earliest))
            elif step >= earliest + max(self.window, 1) or not found:
                kind: Kind = "return" if self.window else "point"
                found.append(Failure(episode.index, step, kind, earliest))
            earliest = step + 1
        return found


def _window_returns(rewards: np.ndarray, window: int) -> np.ndarray:
    return rewards[: len(rewards) // window * window].reshape(-1, window).sum(axis=1)


def has_trained_value(meaning: ValueMeaning | None) -> bool:
    if meaning is None:
        return False
    return ("horizons" if meaning.value_is_last_head else "value") not in meaning.untrained


def surprises(episode: Episode, meaning: ValueMeaning) -> np.ndarray:  # [T]
    """The TD error of each step, in training units.

    A value also falls when an expected reward is collected. That is no bad news, and gives 0 here.
    """
    assert episode.values is not None
    gamma = meaning.head_gamma if meaning.value_is_last_head else meaning.gamma
    values = episode.values.astype(np.float64)
    following = np.append(values[1:], 0.0)
    following[episode.life_lost & meaning.life_ends_sum] = 0.0
    errors = meaning.training_rewards(episode.rewards) + gamma * following - values
    if episode.truncated:  # Nothing was predicted after a cap.
        errors[-1] = 0.0
    return errors
