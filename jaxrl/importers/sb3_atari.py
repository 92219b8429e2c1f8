"""The game, rules and pixels of a Stable-Baselines3 model. It stores none, but nearby files may."""

import contextlib
import dataclasses
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from jaxrl.atari.games import NamedGame, UnclearGame, game_in_name, is_game, resolve_game
from jaxrl.atari.recipe import RAM_BYTES, RECIPES, Recipe
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import Discrete
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import InputError, require
from jaxrl.importers import env_ids, gym_rules, monitor_evidence
from jaxrl.importers.foreign import Findings, guess_game, needs_all_actions
from jaxrl.importers.given import Given
from jaxrl.importers.gym_rules import Emulator, Preprocessing, Wrapper
from jaxrl.importers.sb3_file import Sb3File
from jaxrl.importers.zoo_settings import ZooSettings
from jaxrl.settings import from_plain

T = TypeVar("T")

_SCREEN_WIDTH, _SCREEN_HEIGHTS = 160, range(210, 251)
_WRAPPERS = {"AtariWrapper": Wrapper, "AtariPreprocessing": Preprocessing}
_GYMNASIUM_STACK = "FrameStackObservation"


class Source(NamedTuple):
    named: NamedGame | None
    zoo: ZooSettings | None  # If it is of this model.


def could_be_atari(file: Sb3File) -> bool:
    """Whether it takes pictures or RAM."""
    shape = file.observation_shape or ()
    is_ram = len(shape) == 1 and not shape[0] % RAM_BYTES
    return isinstance(file.actions, Discrete) and (len(shape) == 3 or is_ram)


def find_source(path: Path, zoo: ZooSettings | None, game: str | None, found: Findings) -> Source:
    """The environment from rl-zoo's settings, the file's path, or its monitor files or model card.

    Files nearby are passed over if they are of another game than the one in the model's name.
    """
    in_name = None
    with contextlib.suppress(UnclearGame):
        in_name = game_in_name(path.stem)
    if zoo and zoo.env_id and is_game(zoo.env_id):
        named = NamedGame(resolve_game(zoo.env_id), zoo.env_id)
        if in_name is None or in_name.game == named.game:
            found.note(f"Its environment, {named.spelling}, and its wrappers are from {zoo.title}.")
            return Source(named, zoo)
    in_path, notes = guess_game(path, game)
    if in_path and in_path.is_environment_id:
        found.note(f"Its environment, {in_path.spelling}, is from the file's path.")
        return Source(in_path, None)
    wanted, nearby = in_path.game if in_path else None, {}
    for env_id, name in env_ids.ids_nearby(path.parent):
        with contextlib.suppress(InputError):
            if is_game(env_id) and wanted in (None, resolve_game(env_id)):
                nearby[NamedGame(resolve_game(env_id), env_id)] = name
    if len(nearby) > 1:
        nearby = {each: file for each, file in nearby.items() if game in (None, each.game)}
    if len(nearby) > 1:
        raise UnclearGame(
            f"the files beside it name {' and '.join(each.spelling for each in nearby)}; put its "
            "own environment id in its name, as in ppo_ALE-Pong-v5.zip"
        )
    for named, name in nearby.items():
        found.note(f"Its environment, {named.spelling}, is from {name}.")
        return Source(named, None)
    found.note(*notes)
    return Source(in_path, None)


def infer(
    file: Sb3File, path: Path, source: Source, given: Given, found: Findings
) -> tuple[AtariSpec, ValueMeaning]:
    """Its environment, and the meaning of its values before any `VecNormalize`."""
    require(
        could_be_atari(file),
        f"it takes observations of shape {list(file.observation_shape or ())} and has "
        f"{file.actions}, so it is no Atari agent; name its environment with --env",
    )
    named, zoo = source
    game, has_id = named and named.game, bool(named and named.is_environment_id)
    bare = _bare_recipe(file.observation_shape or ())
    emulator = gym_rules.emulator_of(named)
    if not emulator.full_action_space and needs_all_actions(file.actions.size, game or given.game):
        emulator = dataclasses.replace(emulator, full_action_space=True)
        found.note("It has 18 actions, so it uses the full action set.")
    if zoo:
        emulator = _with_env_kwargs(emulator, zoo, bare)
    if zoo and zoo.config:
        wrapper = _wrapper(zoo, bare)
    elif bare is None:
        wrapper, emulator = _likely_wrapper(file, path, named, emulator, given, found)
    else:
        wrapper = None

    if wrapper is None:
        assert bare is not None
        if not has_id:
            emulator = dataclasses.replace(emulator, frameskip=4, repeat_action_probability=0.25)
        protocol, recipe = gym_rules.unwrapped(emulator), bare
        guess = (
            f"It sees {'RAM' if bare.source == 'ram' else 'whole screens'}, so it had no wrappers"
        )
    else:
        protocol, warnings = gym_rules.wrapped(emulator, wrapper)
        recipe, found.warnings = _recipe(file, wrapper, zoo), found.warnings + warnings
        name = "AtariWrapper" if isinstance(wrapper, Wrapper) else "Gymnasium's AtariPreprocessing"
        guess = f"The file does not store its wrappers, so the defaults of {name} are assumed"
    if not (zoo and zoo.config):
        found.assume(f"{guess}: {gym_rules.describe(protocol)}.")
    if not zoo and not has_id:
        found.assume(
            f"Nothing shows its environment id, so {'ALE/...-v5' if bare else 'NoFrameskip-v4'} is "
            "assumed. If it had another, put that in the file's name, as in ppo_ALE-Pong-v5.zip."
        )
    meaning = ValueMeaning(
        gamma=file.setting("gamma", 0.99),
        reward_transform="sign" if isinstance(wrapper, Wrapper) and wrapper.clip_reward else "none",
        life_ends_sum=bool(wrapper and wrapper.terminal_on_life_loss),
        assumed=() if zoo and zoo.config else ("reward_transform", "life_ends_sum"),
    )
    return AtariSpec(id=game or "", protocol=protocol, recipe=recipe), meaning


def _bare_recipe(shape: tuple[int, ...]) -> Recipe | None:
    """The recipe of RAM or of whole screens, which no wrapper has resized."""
    if len(shape) == 1:
        recipe = dataclasses.replace(RECIPES["ram"], stack=shape[0] // RAM_BYTES)
    else:
        channels, height, width = shape
        if channels % 3 or width != _SCREEN_WIDTH or height not in _SCREEN_HEIGHTS:
            require(
                height == width,
                f"its observations have shape {list(shape)}, which is neither a whole screen's "
                "nor that of AtariWrapper's frames, so how they were made is unknown",
            )
            return None
        recipe = dataclasses.replace(RECIPES["rgb"], height=height, stack=channels // 3)
    return dataclasses.replace(recipe, padding="zeros") if recipe.stack > 1 else recipe


def _recipe(file: Sb3File, wrapper: Wrapper | Preprocessing, zoo: ZooSettings | None) -> Recipe:
    channels, height, width = file.observation_shape or ()
    require(
        channels % 3 or (zoo and zoo.config) or file.saw_grey_frames,
        f"its {channels} channels could be stacked grey frames or RGB ones, and the file does "
        "not show which, nor how they were resized",
    )
    if isinstance(wrapper, Wrapper):
        recipe = dataclasses.replace(
            RECIPES["sb3"], restack_each_life=wrapper.terminal_on_life_loss
        )
    else:
        recipe = RECIPES["gymnasium"]
    if zoo and zoo.config:
        padding: Any = "repeat" if _GYMNASIUM_STACK in zoo.wrappers else "zeros"
        recipe = dataclasses.replace(recipe, padding=padding)
    pool = wrapper.frame_skip > 1
    return dataclasses.replace(recipe, height=height, width=width, stack=channels, pool=pool)


def _likely_wrapper(
    file: Sb3File,
    path: Path,
    named: NamedGame | None,
    emulator: Emulator,
    given: Given,
    found: Findings,
) -> tuple[Wrapper | Preprocessing, Emulator]:
    """An environment that skips frames may have had its skip turned off, to leave the wrapper's."""
    if named is None or emulator.frameskip == 1:
        return Wrapper(), emulator
    both = gym_rules.wrapped(emulator, Wrapper())[0].frame_skip
    shown = monitor_evidence.reading(file, path.parent, named.game) if emulator.frameskip else None
    if shown:
        frames = both if shown == "both_skip" else 4
        found.note(f"The lengths of its training episodes show that a step was {frames} frames.")
        both_skip = shown == "both_skip"
    else:
        command = f"jaxrl evaluate {shlex.quote(str(path))} --frame-skip"
        require(
            given.sets("protocol", "frame_skip", "inner_frame_skip"),
            f"{named.spelling} skips frames, and so do the usual wrappers. Nothing shows whether "
            "both did in training, and the score depends on it. If both did, as with "
            f"make_atari_env and no env_kwargs, run `{command} {both}`. If only one did, as with "
            f"frameskip=1, run `{command} 4`",
        )
        inner = given.env_options.get("inner_frame_skip")
        both_skip = given.env_options.get("frame_skip") == both if inner is None else inner != 1
    wrapper = Preprocessing() if shown == "gymnasium_wrappers" else Wrapper()
    return wrapper, emulator if both_skip else dataclasses.replace(emulator, frameskip=1)


def _wrapper(zoo: ZooSettings, bare: Recipe | None) -> Wrapper | Preprocessing | None:
    wrappers, vector = zoo.wrappers, zoo.vector_wrappers
    unknown = wrappers.keys() - {*_WRAPPERS, _GYMNASIUM_STACK} | vector.keys() - {"VecFrameStack"}
    for name in sorted(unknown):
        raise InputError(f"its wrapper {name[:100]} is not supported")
    if bare and not wrappers:
        return None
    listed = wrappers.keys() & _WRAPPERS
    require(len(listed) == 1, "its config.yml does not list AtariWrapper")
    padding = wrappers.get(_GYMNASIUM_STACK, {}).get("padding_type", "reset")
    require(padding == "reset", f"its {_GYMNASIUM_STACK} has an unsupported padding_type")
    name = listed.pop()
    return _read(_WRAPPERS[name], wrappers[name], name)


def _with_env_kwargs(emulator: Emulator, zoo: ZooSettings, bare: Recipe | None) -> Emulator:
    kwargs = vars(emulator) | zoo.env_kwargs
    if kwargs["frameskip"] in ([2, 5], (2, 5)):
        kwargs["frameskip"] = None
    emulator = _read(Emulator, kwargs, "env_kwargs")
    is_ram = bare and bare.source == "ram"
    require(emulator.obs_type == "rgb" or is_ram, f"obs_type={emulator.obs_type} is not supported")
    return emulator


def _read(kind: type[T], settings: Mapping[str, Any], name: str) -> T:
    try:
        return from_plain(kind, settings)
    except ValueError as error:
        raise InputError(f"its {name} cannot be followed: {error}") from None
