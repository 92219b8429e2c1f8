"""A model of Stable-Baselines3 or sb3-contrib, with its environment and statistics, as an agent."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn

from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.inputs import Prepared, PreparedWithCritic
from jaxrl.atari.games import atari_py_warnings, is_game
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import Box, EnvSpec
from jaxrl.errors import InputError, require
from jaxrl.importers import (
    env_ids,
    foreign,
    sb3_atari,
    sb3_control,
    sb3_networks,
    sb3_statistics,
    templates,
)
from jaxrl.importers.foreign import Findings
from jaxrl.importers.given import Given
from jaxrl.importers.sb3_file import Release, Sb3File
from jaxrl.importers.sb3_statistics import Normalisation, Normaliser
from jaxrl.importers.zoo_settings import ZooSettings, find_settings

_STILL_EXPLORING = 0.1
_WITHOUT_ATARI_PY = Release((1, 5), "2021-09-14")  # The date is that of Gym 0.20.


class Training(NamedTuple):
    """All of a model but its network."""

    settings: dict[str, Any]  # For `Agent`.
    normaliser: Normaliser | None

    @property
    def stacks_blank_frames(self) -> bool:
        """Whether a new stack is filled with zeros, and not with what normalises to zeros."""
        features = getattr(self.settings["env"], "features", None)
        return not (features and features.stack_fill)

    def transposes(self, file: Sb3File) -> bool:
        """Whether the environment's pictures have their channels last, and the network's first."""
        shape = self.settings["env"].observation.shape
        return (
            len(file.observation_shape or ()) == len(shape) == 3 and file.observation_shape != shape
        )


def import_agent(file: Sb3File, path: Path, given: Given) -> Agent:
    training = infer(file, path, given, find_settings(path.parent))
    try:
        network, variables = sb3_networks.build(file)
    except InputError as error:
        raise templates.for_sb3(error, path, file.algorithm.replace("-", ""), given) from None
    normaliser, transpose = training.normaliser, training.transposes(file)
    if normaliser or transpose:
        variables = {collection: {"network": inner} for collection, inner in variables.items()}
        kind: type[nn.Module] = PreparedWithCritic if hasattr(network, "critic") else Prepared
        fields: dict[str, Any] = {}
        if normaliser:
            env = training.settings["env"]
            shape = file.observation_shape or env.observation.shape
            variables["statistics"], frames = normaliser.for_inputs(shape)
            fields = {"clip": min(normaliser.clip, 1e30)}
            if training.stacks_blank_frames:
                fields["frames"] = frames
        network = kind(network, transpose=transpose, **fields)
    needs_keys = file.setting("use_sde", False) and isinstance(file.actions, Box)
    return Agent(network=network, params=variables, needs_keys=needs_keys, **training.settings)


def infer(
    file: Sb3File,
    path: Path,
    given: Given,
    zoo: ZooSettings | None,
    normalisation: Normalisation | None = None,
) -> Training:
    """`normalisation` is read from the files beside `path`, unless it is given."""
    found, in_path, own_id = Findings(), Findings(), zoo.env_id if zoo else None
    if own_id is None and not given.game:
        own_id = env_ids.gymnasium_id(path, given, in_path)
    if given.env is None:
        on_atari = is_game(own_id) if own_id else sb3_atari.could_be_atari(file)
    else:
        on_atari = given.is_atari
    if on_atari:
        source = sb3_atari.find_source(path, zoo, given.game, found)
        zoo = source.zoo
    elif zoo and zoo.env_id:
        found.note(f"Its environment, {own_id}, and its wrappers are from {zoo.title}.")
    else:
        found.note(*in_path.notes)
    if normalisation is None:
        normalisation = sb3_statistics.infer(file, path, zoo, given, found)
    normaliser = normalisation.observations

    env: EnvSpec
    if on_atari:
        require(
            normaliser or file.observation_dtype == "uint8",
            f"its observations are {file.observation_dtype}, so a wrapper changed the pixels, and "
            "nothing shows how. If it was VecNormalize, give its file with --statistics",
        )
        env, meaning = sb3_atari.infer(file, path, source, given, found)
        if file.is_older_than(_WITHOUT_ATARI_PY):
            found.warnings += atari_py_warnings(given.game or env.id, "This checkpoint")
    else:
        env, normaliser = sb3_control.infer(file, own_id, zoo, normaliser, given, found)
        meaning = sb3_control.value_meaning(file, env, knows_wrappers=bool(zoo and zoo.config))
    action_rule, sentence = _action_rule(file, env)
    settings = {
        "name": "-".join(filter(None, ("sb3", file.algorithm.lower().replace("-", ""), env.id))),
        "env": env,
        "value_meaning": _in_training_units(meaning, normalisation),
        **action_rule,
    }
    found.notes = (f"A Stable-Baselines3 {file.algorithm} agent. {sentence}", *found.notes)
    return Training(settings | vars(found), normaliser)


def _action_rule(file: Sb3File, env: EnvSpec) -> tuple[dict[str, Any], str]:
    """Fields of `Agent`, and a sentence on them. Each family's is that of its published scores."""
    greedy = "By default it acts deterministically, and --temperature 1 samples."
    if isinstance(file.actions, Box):
        options = file.section("policy_kwargs")
        squashes = not file.is_on_policy or foreign.read_setting(options, "squash_output", False)
        bounds = {"bounds": "tanh" if squashes else "clip"}
        if file.algorithm in ("TD3", "DDPG"):
            return {"outputs": "action", **bounds}, "It is deterministic."
        sentence = greedy if env.acts_greedily else "It samples its actions."
        return {"outputs": "gaussian", **bounds}, sentence
    if file.is_on_policy:
        return {"outputs": "logits"}, greedy if env.acts_greedily else "It samples its actions."
    if env.acts_greedily:
        return {"outputs": "q"}, "It is greedy."
    epsilon = file.setting("exploration_rate", 0.0)
    sentence = f"It is ε-greedy, with its saved exploration rate, {epsilon:g}."
    if epsilon > _STILL_EXPLORING:
        sentence += " That is high, as if saved early in training; --epsilon overrides it."
    return {"outputs": "q", "epsilon": epsilon}, sentence


def _in_training_units(meaning: ValueMeaning, normalisation: Normalisation) -> ValueMeaning:
    if normalisation.reward_scale is None:
        return foreign.with_unknown_scale(meaning)
    return dataclasses.replace(
        meaning,
        reward_scale=normalisation.reward_scale,
        max_scaled_reward=normalisation.max_scaled_reward,
    )
