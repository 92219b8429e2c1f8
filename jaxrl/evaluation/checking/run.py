"""Play the same few episodes under each likely reading of an agent."""

import dataclasses
from pathlib import Path

import numpy as np

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.agents.networks import title
from jaxrl.data.episode import Episode
from jaxrl.envs import Box
from jaxrl.envs.atari_readings import recipe_in_words
from jaxrl.errors import require
from jaxrl.evaluation.checking.findings import Check, Comparison, Tried, is_confirmed, is_far_better
from jaxrl.evaluation.checking.readings import changed, other_plans
from jaxrl.evaluation.plan import Plan, plan_evaluation
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.progress import Progress
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution

DEFAULT_SAMPLES = 8
_USUAL_STEPS, _USUAL_FRAMES = 1000, 4000
_MAX_SAMPLES = 1000


def check_agent(
    agent: Agent,
    *,
    samples: int = DEFAULT_SAMPLES,
    max_steps: int | None = None,
    seed: int | None = None,
    picture: files.PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Check:
    """Find out whether an agent would score far more under another likely reading.

    Args:
        agent: What plays, with the settings that are in doubt.
        samples: Episodes for each reading. All play the same seeds.
        max_steps: Cut episodes off after this many agent steps. The default is 1,000, or on Atari
            4,000 frames if that is sooner.
        seed: As for `evaluate_agent`.
        picture: A `.png`, `.pdf` or `.svg` file in which to show what the agent sees.
        device: As for `evaluate_agent`.
        workers: Cores to use; all of them by default.
        progress: Show progress on standard error.

    Returns:
        What was read and assumed, each reading's effect on the score, and the `suspects`.

    Example:
        >>> import jaxrl
        >>> check_agent(jaxrl.load_agent("demo-pong"), samples=2, max_steps=10).suspects
        ()
    """
    settings = EvaluationSettings(samples=samples, max_steps=max_steps, seed=seed)
    execution = Execution(device=device, workers=workers)
    return run_check(agent, settings, execution, picture=picture, progress=progress)


def run_check(
    agent: Agent,
    settings: EvaluationSettings,
    execution: Execution,
    *,
    picture: files.PathLike | None,
    progress: bool,
) -> Check:
    count = settings.samples or DEFAULT_SAMPLES
    require(2 <= count <= _MAX_SAMPLES, f"samples must be from 2 to 1,000, got {count}")
    path = None if picture is None else Path(picture).expanduser()
    if path:
        require(
            path.suffix.lower() in (".png", ".pdf", ".svg"), f"{path} is not a .png, .pdf or .svg"
        )
        files.check_writable(path)
    agent = _with_some_reading(agent)
    if settings.max_steps is None:
        frames = _USUAL_FRAMES // agent.protocol.frame_skip if agent.protocol else _USUAL_STEPS
        settings = dataclasses.replace(settings, max_steps=min(_USUAL_STEPS, frames))
    given = plan_evaluation(agent, settings)
    others = list(other_plans(given))
    space = given.setup.env.actions
    at_random = (
        None if isinstance(space, Box) and not space.is_bounded else changed(given, epsilon=1)
    )

    with Engine(execution) as engine, Progress("check", len(others), show=progress) as bar:
        seeds = range(count)
        episodes = _play(engine, given, seeds)
        own = np.array([episode.score for episode in episodes])
        random = _scores(engine, at_random, seeds) if at_random else None
        tried, promising = list[Tried](), dict[str, int]()
        for number, (reading, plan) in enumerate(others):
            bar.update(number, reading.description)
            scores = _scores(engine, plan, seeds)
            names = {name: getattr(reading, name) for name in ("kind", "description", "setting")}
            tried.append(Tried(**names, first=Comparison.of(scores, own)))
            best = promising.get(reading.kind)
            is_best = best is None or scores.mean() > tried[best].first.mean
            if is_best and is_far_better(scores, own, random):
                promising[reading.kind] = number

        # Among many readings, one may seem better by luck. That would not repeat on new seeds.
        suspects, seeds = [], range(count, 2 * count)
        if promising:
            own_anew = _scores(engine, given, seeds)
            random_anew = _scores(engine, at_random, seeds) if at_random else None
        for number in sorted(promising.values(), key=lambda number: -tried[number].first.mean):
            _, plan = others[number]
            scores = _scores(engine, plan, seeds)
            again = Comparison.of(scores, own_anew)
            tried[number] = dataclasses.replace(tried[number], on_new_seeds=again)
            if is_confirmed(scores, own_anew, random_anew):
                suspects.append(tried[number])

    if path:
        from jaxrl.evaluation.checking.picture import draw_what_it_sees

        draw_what_it_sees(given, episodes[0], path)
    return Check(
        agent=agent.name,
        env=given.setup.env.id,
        settings=_in_words(given.agent, agent),
        read=given.agent.notes,
        assumed=agent.assumed,
        warnings=given.warnings,
        samples=count,
        max_steps=given.setup.env.max_steps,
        mean=float(own.mean()),
        random_mean=None if random is None else float(random.mean()),
        beats_random=None if random is None else Comparison.of(own, random).effect == "higher",
        readings=tuple(tried),
        suspects=tuple(suspects),
        picture=str(path) if path else None,
    )


def _with_some_reading(agent: Agent) -> Agent:
    """An evaluation would ask what the outputs are. Here, both answers are played."""
    agent = dataclasses.replace(agent)
    if agent.checked.temperature is not None:
        return agent
    assumption = (
        "Nothing says whether its outputs are logits or Q-values. They are taken as logits."
    )
    return dataclasses.replace(agent, outputs="logits", assumed=(*agent.assumed, assumption))


def _play(engine: Engine, plan: Plan, indices: range) -> list[Episode]:
    tasks, precision = map(plan.task, indices), plan.setup.precision
    played = engine.play(
        plan.agent,
        plan.make_lanes,
        tasks,
        count=len(indices),
        detail="rewards",
        precision=precision,
    )
    return sorted((each.episode for each in played), key=lambda episode: episode.index)


def _scores(engine: Engine, plan: Plan, indices: range) -> np.ndarray:
    return np.array([episode.score for episode in _play(engine, plan, indices)])


def _in_words(agent: Agent, uncapped: Agent) -> dict[str, str]:
    env, network = agent.env, title(agent.network)
    seen = agent.checked.runner.fixed_inputs(1)
    scale = f", divided by {agent.divide_by:g}" if agent.divide_by else ""
    words = {
        "network": f"{network}, in {agent.module_mode} mode" if agent.module_mode else network,
        "input": f"{seen.dtype} {list(seen.shape[1:])}{scale}",
        "outputs": f"{agent.checked.outputs or 'logits or Q-values'}, for {env.actions}",
        "action rule": f"temperature {agent.temperature:g}, ε {agent.epsilon:g}",
        "rules": uncapped.env.rules,
    }
    if isinstance(env.actions, Box):
        words["action rule"] += f", bounds {agent.bounds}"
    if agent.action_map:
        words["action map"] = ", ".join(map(str, agent.action_map))
    if agent.recipe:
        words["recipe"] = recipe_in_words(agent.recipe)
    if agent.is_recurrent:
        words["carry"] = "cleared at a lost life" if agent.life_clears_carry else "kept all episode"
    return words
