"""From a plan's episodes to their summary, with the warnings that its numbers need."""

import collections
import functools
import importlib.metadata
import platform
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import xxhash

import jaxrl
from jaxrl import stats
from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.uniform import Uniform
from jaxrl.data.episode import Episode
from jaxrl.data.summary import AgentFacts, EpisodeRow, Played, Scores, Summary
from jaxrl.envs import Discrete, EnvSpec
from jaxrl.evaluation.plan import Plan
from jaxrl.settings import to_plain
from jaxrl.stats.sample import outsized


class Row(msgspec.Struct, frozen=True, gc=False):
    """All that the summary needs of an episode, so that the episode itself can be let go."""

    listed: EpisodeRow
    device: str
    fingerprint: int
    doubts: tuple[str, ...]


def describe(episode: Episode, env: EnvSpec) -> Row:
    listed = EpisodeRow(
        index=episode.index,
        score=episode.score,
        length=episode.length,
        truncated=episode.truncated,
        **env.episode_facts(episode),
    )
    # Where every seed has its own start, equal actions and rewards do not make one episode.
    start = b"" if env.num_starts else episode.state_hashes[:1].tobytes()
    played = start + episode.actions.tobytes() + episode.rewards.tobytes()
    return Row(listed, episode.device, xxhash.xxh3_64_intdigest(played), tuple(env.doubts(episode)))


def summarise(plan: Plan, rows: Sequence[Row], damaged: Sequence[str] = ()) -> Summary:
    """The parts that depend on the episodes alone. `damaged` files were played again."""
    listed = [row.listed for row in rows]
    scores = np.array([row.score for row in listed])
    score, length = stats.sample_mean(scores), stats.sample_mean([row.length for row in listed])
    median, varies = stats.sample_median(scores), scores.min() < scores.max()
    ale_scores = [row.score if row.ale_score is None else row.ale_score for row in listed]
    distinct = len({row.fingerprint for row in rows})
    warnings = [
        *plan.warnings,
        *_spread_warnings(plan, scores, distinct),
        *_episode_warnings(plan, rows),
        *_agent_warnings(plan, rows, score.mean),
        *(f"{name} was damaged, and was played again." for name in damaged),
    ]
    figures = Scores(
        mean=score.mean,
        stderr=score.stderr,
        ci95=score.ci95 if varies else None,
        median=median.median,
        median_ci95=median.ci95 if varies else None,
        min=float(scores.min()),
        max=float(scores.max()),
        ale_mean=float(np.mean(ale_scores)) if np.any(scores != ale_scores) else None,
        human_normalised=plan.setup.env.human_normalised(score.mean),
        mean_length=length.mean,
        stderr_length=length.stderr,
        distinct_episodes=distinct,
        steps=sum(row.length for row in listed),
        warnings=warnings,
        episodes=listed,
    )
    return Summary(_played(plan, rows), figures)


def notes_on(agent: Agent) -> list[str]:
    """All that was read, assumed and found of an agent, for the user to check."""
    return [*agent.notes, *agent.assumed]


def learned_temperature(agent: Agent) -> float:
    """The temperature of the policy that an agent's values are about, whatever it is scored at."""
    outputs = agent.checked.outputs
    if outputs is None:  # Only the temperature that the user gave says what its outputs are.
        return agent.temperature
    return 1.0 if outputs != "q" and has_spread(agent) else 0.0


def has_spread(agent: Agent) -> bool:
    """Whether the temperature makes any difference to its actions."""
    space, width = agent.env.actions, agent.checked.runner.shapes.prediction.logits.shape[-1]
    return agent.checked.outputs != "action" and (isinstance(space, Discrete) or width > space.size)


def _played(plan: Plan, rows: Sequence[Row]) -> Played:
    setup, agent, env = plan.setup, plan.agent, to_plain(plan.setup.env)
    return Played(
        game=setup.env.id,
        agent=AgentFacts(
            name=agent.name,
            source=agent.source,
            sha256=setup.agent_sha256,
            notes=notes_on(agent),
            learned_temperature=learned_temperature(agent),
            assumed=list(agent.assumed),
        ),
        env=env,
        fingerprint=setup.fingerprint,
        rules=plan.protocol.in_words or setup.env.rules,
        protocol_name=plan.protocol.name,
        protocol_base=plan.protocol.base,
        protocol=env.get("protocol"),
        recipe=env.get("recipe"),
        seed=setup.seed,
        temperature=setup.temperature,
        epsilon=setup.epsilon,
        precision=setup.precision,
        backend=plan.backend,
        device=" and ".join(sorted({row.device for row in rows})),
        eval_horizons=plan.eval_horizons,
        versions=_versions(*setup.env.packages(plan.backend)),
    )


def _spread_warnings(plan: Plan, scores: np.ndarray, distinct: int) -> Iterator[str]:
    total, variety = len(scores), plan.setup.env.ways_to_variety
    if total == 1:
        yield "One episode shows no spread, so there is no interval."
    elif distinct == 1:
        yield f"All {total} episodes are identical, so they give no interval. {variety}"
    elif distinct < total and plan.setup.env.num_starts:  # Elsewhere they are alike by chance.
        yield (
            f"Only {distinct} of {total} episodes are distinct. The rest are identical copies, so "
            f"the error bar describes those few games and may mislead. {variety}"
        )
    if distinct > 1 and scores.min() == scores.max():
        yield "Every episode had the same score, so no interval can be estimated."
    if (few := outsized(scores)).any():
        which = "best" if scores[few].mean() > scores.mean() else "worst"
        yield (
            f"The mean rests on a few games: without the {which} {few.sum()} of {total} it would "
            f"be {scores[~few].mean():,.2f}. Scores so skewed make its interval too narrow. The "
            "median's interval holds."
        )


def _episode_warnings(plan: Plan, rows: Sequence[Row]) -> Iterator[str]:
    total = len(rows)
    if len(devices := collections.Counter(row.device.upper() for row in rows)) > 1:
        shares = " and ".join(f"{count} on a {device}" for device, count in devices.items())
        yield (
            f"The device changed when this result was resumed: episodes were played {shares}. "
            "Devices round differently, so a few episodes may differ from an unbroken run's."
        )
    count = sum(bool(row.listed.truncated) for row in rows)
    if count and (plan.was_capped or not plan.setup.env.ends_at_limit):
        yield f"{count} of {total} episodes were truncated by a cap before the game ended."
    for doubt, count in collections.Counter(d for row in rows for d in row.doubts).items():
        yield doubt.replace("{episodes}", f"{count} of {total} episodes")


def _agent_warnings(plan: Plan, rows: Sequence[Row], mean: float) -> Iterator[str]:
    agent, chance = plan.agent, plan.setup.env.chance_score()
    whole = not (plan.was_capped and any(row.listed.truncated for row in rows))
    if whole and chance is not None and mean <= chance and not isinstance(agent.network, Uniform):
        yield (
            "This is about what random play scores. If the agent should do better, it may have "
            "been misread: `jaxrl check` plays it under each other likely reading."
        )
    untrained = agent.value_meaning.untrained if agent.value_meaning else ()
    if "value" in untrained:
        yield "The value head is untrained, so the longest truncated head is the value."
    if "horizons" in untrained:
        yield "The truncated value heads are untrained, so their predictions mean nothing."


@functools.cache
def _versions(*simulators: str) -> dict[str, str]:
    packages = ["jax", "jaxlib", "flax", "numpy", *simulators]
    versions = {"jaxrl": jaxrl.__version__, "python": platform.python_version()}
    return versions | {name: importlib.metadata.version(name) for name in packages}
