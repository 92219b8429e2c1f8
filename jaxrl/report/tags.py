"""What each library's logged tags mean, and which of several tags or headings is the score."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from jaxrl.errors import require
from jaxrl.report import headings
from jaxrl.report.headings import EVALUATED, MEANS, NOUNS, SCORE_WORDS, TRAINED, words


class Tag(NamedTuple):
    # What one point is. A `last evaluation` follows training, and its step counts its episodes.
    point: Literal["episode", "mean", "last evaluation", "unknown"]
    played_in: Literal["training", "evaluation", "unknown"]
    library: str = ""
    clipped: bool = False  # On Atari, it sums the clipped rewards of one life.


# Of several in one log, the first is the score.
TAGS = {
    "charts/episodic_return": Tag("episode", "training", "CleanRL"),
    "eval/episodic_return": Tag("last evaluation", "evaluation", "CleanRL and cleanba"),
    "eval/mean_reward": Tag("mean", "evaluation", "Stable-Baselines3"),
    "eval_episode_return": Tag("mean", "evaluation", "dqn_zoo"),
    "test/returns_stat/mean": Tag("mean", "evaluation", "Tianshou"),
    "test/reward": Tag("mean", "evaluation", "Tianshou"),
    "evaluation/env_runners/episode_return_mean": Tag("mean", "evaluation", "RLlib"),
    "evaluation/episode_reward_mean": Tag("mean", "evaluation", "RLlib"),
    "metrics/environment": Tag("mean", "evaluation", "d3rlpy"),
    "charts/avg_episodic_return": Tag("mean", "training", "CleanRL and cleanba"),
    "rollout/ep_rew_mean": Tag("mean", "training", "Stable-Baselines3"),
    "eprewmean": Tag("mean", "training", "OpenAI Baselines"),
    "episode_reward_mean": Tag("mean", "training", "RLlib"),
    "env_runners/episode_return_mean": Tag("mean", "training", "RLlib"),
    "policy_stats/avg_RecordEpisodeStatistics_reward": Tag("mean", "training", "Sample Factory"),
    "reward/reward": Tag("mean", "training", "Sample Factory", clipped=True),
    "policy_stats/avg_true_objective": Tag("mean", "training", "Sample Factory", clipped=True),
    "train/returns_stat/mean": Tag("mean", "training", "Tianshou", clipped=True),
    "train/reward": Tag("mean", "training", "Tianshou", clipped=True),
}
# The columns of the logs that d3rlpy writes with no header, beside its `params.json`.
BARE_LOGS = dict.fromkeys(("environment.csv", "evaluation.csv"), "epoch,step,eval_return")
# Of several, the earliest wins. A reward or a return may be clipped, discounted or per step.
_SURE_SCORES = ("score", "rawscore", "finalscore", "meanscore")


def _key(name: str) -> str:
    """A download's name has `_` for `/`, and Ray puts a prefix on what it sends to TensorBoard."""
    return name[:200].lower().replace("/", "_").removeprefix("ray_tune_")


_KNOWN = {_key(name): (place, tag) for place, (name, tag) in enumerate(TAGS.items())}


def meaning(name: str) -> Tag:
    """A tag's row of `TAGS`, or else what its words say."""
    if known := _KNOWN.get(_key(name)):
        return known[1]
    own = set(words(name))
    if own & EVALUATED:
        return Tag("mean", "evaluation")
    played_in: Literal["training", "unknown"] = "training" if own & TRAINED else "unknown"
    if own & MEANS:
        return Tag("mean", played_in)
    return Tag("episode" if own & {"episode", "episodic", "ep"} else "unknown", played_in)


def _rank(heading: str) -> int | None:
    """None unless every word is one for scores. The lowest rank is the likeliest."""
    own, is_tag = words(headings.bare(heading)), "/" in heading
    name, rest = "".join(own).removesuffix("s"), len(_SURE_SCORES)
    if known := _KNOWN.get(_key(heading)):
        return rest + 1 + 2 * known[1].clipped
    if headings.beside(heading, ()):
        return None
    if name in _SURE_SCORES and not is_tag:
        return _SURE_SCORES.index(name)
    if name in ("value", "result", *MEANS) and not is_tag:
        return rest + 2 * (name == "value")  # Beside a return, it is the critic's.
    if NOUNS.isdisjoint(own) or not SCORE_WORDS.issuperset(own):
        return None
    return rest + (meaning(heading).played_in == "training")


def is_score(heading: str) -> bool:
    """Whether it is like `score`, `mean_return` or `rollout/ep_rew_mean`."""
    return _rank(heading) is not None


def is_length(tag: str) -> bool:
    """Whether a tag is like `charts/episodic_length` or `rollout/ep_len_mean`."""
    return bool(re.search(r"(?i)\bep(isod(e|ic))?[_/ ]len", tag))


def choose_score(names: Sequence[str]) -> str | None:
    """The heading or tag that holds the scores. An evaluation is preferred to a training mean."""
    ranks = {name: rank for name in names if (rank := _rank(name)) is not None}
    if not ranks:
        return None
    best = min(ranks, key=ranks.__getitem__)
    evaluated = [name for name in ranks if meaning(name).played_in == "evaluation"]
    if known := [name for name in ranks if _key(name) in _KNOWN]:
        first = min(known, key=lambda name: _KNOWN[_key(name)][0])
        is_training_mean = meaning(first)[:2] == ("mean", "training")
        if not is_training_mean or (not evaluated and ranks[first] == ranks[best]):
            return first
    first, *rivals = evaluated or [name for name in ranks if ranks[name] == ranks[best]]
    if ranks[best] < ranks[first]:
        rivals.append(best)
    require(
        not rivals,
        f"both {first!r} and {''.join(rivals[:1])!r} could hold the scores; choose with "
        "--columns score=NAME",
    )
    return first
