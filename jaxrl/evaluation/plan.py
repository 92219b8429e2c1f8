"""What an evaluation will play, checked before anything is played."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxrl import files
from jaxrl.agents.agent import Agent
from jaxrl.agents.networks.uniform import Uniform
from jaxrl.atari.games import rom_hash, split_suffix
from jaxrl.atari.lanes import AtariLanes, Backend, choose_backend, slowness_notice
from jaxrl.atari.protocol import PROTOCOLS, Protocol, override, protocol_name
from jaxrl.atari.randomness import SeededRandomness
from jaxrl.atari.recipe import Recipe
from jaxrl.atari.stored_rules import keep_stored_rules
from jaxrl.data.episode import Setup
from jaxrl.data.result import expand_horizons
from jaxrl.errors import InputError, prefixed, require, unknown
from jaxrl.lanes import Lanes
from jaxrl.rollout.tasks import Detail, Task, derive_seed
from jaxrl.settings import from_plain, to_plain

MAX_SAMPLES = 1_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    agent: Agent  # With the game, protocol and action rule that it will play under.
    setup: Setup
    samples: int
    backend: Backend
    eval_horizons: str
    protocol_name: str | None
    protocol_base: str | None = None  # The named protocol that single rules were changed from.
    warnings: tuple[str, ...]
    prefer_cpu: bool = False  # The device `auto` stays on the CPU, as the stored episodes did.

    def task(self, index: int) -> Task:
        return Task(index=int(index), seed=derive_seed(self.setup.seed, int(index)))

    @property
    def is_deterministic(self) -> bool:
        """Whether, once the opening no-ops are over, no luck and no draw can affect play."""
        setup, rules = self.setup, self.setup.protocol
        redraws = rules.restart_each_life and rules.fire == "frame"
        return not (
            setup.temperature
            or setup.epsilon
            or rules.sticky_probability
            or (rules.max_frame_skip or 0) > rules.frame_skip
            or (redraws and rules.max_noops > rules.min_noops)
        )

    @property
    def detail(self) -> Detail:
        return "values" if self.setup.value_meaning else "policy"

    @property
    def cloning_lanes(self) -> Callable[..., Lanes]:
        """Opens lanes to branch on. EnvPool cannot clone, so another backend stands in for it."""
        return lanes_maker(self.setup, "auto" if self.backend == "envpool" else self.backend)

    def noops(self, index: int) -> int:
        """The episode's opening no-ops. If play is deterministic, they decide all the rest."""
        return SeededRandomness(self.setup.protocol, self.task(index).seed).noops(0)

    def episodes_to_play(self, indices: Sequence[int]) -> Sequence[int]:
        """`indices`, less those that are provably identical to an earlier one."""
        if not self.is_deterministic:
            return indices
        rules, first_by_noops = self.setup.protocol, dict[int, int]()
        for index in map(int, indices):
            first_by_noops.setdefault(self.noops(index), index)
            if len(first_by_noops) > rules.max_noops - rules.min_noops:
                break  # Every count has been seen.
        return list(first_by_noops.values())


@dataclasses.dataclass(frozen=True)
class _AtariGame:
    """Opens lanes. Two of these are equal if their lanes are alike, so an engine can keep them."""

    game: str
    protocol: Protocol
    recipe: Recipe
    backend: Backend

    def __call__(self, num_lanes: int, *, threads: int = 1) -> Lanes:
        rules = self.game, self.protocol, self.recipe
        return AtariLanes(*rules, num_lanes, backend=self.backend, threads=threads)


def lanes_maker(setup: Setup, backend: str = "auto") -> Callable[..., Lanes]:
    return _AtariGame(setup.game, setup.protocol, setup.recipe, _backend(backend, setup))


def plan_evaluation(
    agent: Agent,
    *,
    samples: int = 64,
    seed: int = 1,
    output: files.PathLike | None = None,
    game: str | None = None,
    protocol: Protocol | str | None = None,
    rules: dict[str, Any] | None = None,
    max_steps: int | None = None,
    temperature: float | None = None,
    epsilon: float | None = None,
    values: bool = True,
    eval_horizons: str | Sequence[int] = "debug",
    backend: str = "auto",
    precision: str = "float32",
    **more_rules: Any,
) -> Plan:
    """`rules` overrides single settings of the protocol. `evaluate_agent` explains the rest."""
    rules = {**(rules or {}), **{name: _rule(name, value) for name, value in more_rules.items()}}
    require(1 <= samples <= MAX_SAMPLES, f"samples must be from 1 to 1,000,000, got {samples}")
    require(0 <= seed < 2**63, f"seed must be from 0 to 2^63 - 1, got {seed}")
    if precision not in ("float32", "bfloat16"):
        raise unknown("precision", precision, ("float32", "bfloat16"))
    if agent.recipe is None:
        raise InputError(f"{agent.name} is not an Atari agent: it has no observation recipe")

    if not isinstance(eval_horizons, str):
        eval_horizons = ",".join(map(str, np.ravel(eval_horizons)))
    name = protocol_name(protocol) if isinstance(protocol, str) else None
    protocol = PROTOCOLS[name or ""] if isinstance(protocol, str) else protocol
    base = protocol or agent.protocol or PROTOCOLS["dqn_zoo"]
    protocol, recipe = keep_stored_rules(output, base, agent.recipe)
    protocol = override(protocol, rules or {})
    if max_steps is not None:
        require(max_steps >= 1, f"an episode needs at least one step, got a cap of {max_steps}")
        if max_steps < protocol.max_steps:
            protocol = dataclasses.replace(protocol, step_cap=max_steps)
    agent = dataclasses.replace(
        agent,
        game=game or agent.game,
        protocol=protocol,
        recipe=recipe,
        temperature=float(agent.temperature if temperature is None else temperature),
        epsilon=float(agent.epsilon if epsilon is None else epsilon),
    )
    if agent.game is None:
        raise InputError(f"{agent.name} does not say which game it plays; name one with --game")
    rom_id = agent.game
    protocol.check_game(rom_id)
    agent = _fit_actions(agent, rom_id, protocol)
    expand_horizons(eval_horizons, agent.value_meaning)
    setup = Setup(
        game=rom_id,
        rom_sha256=rom_hash(rom_id),
        protocol=protocol,
        recipe=recipe,
        seed=int(seed),
        agent_sha256=agent.sha256,
        network_sha256=agent.network_sha256,
        temperature=agent.temperature,
        epsilon=agent.epsilon,
        precision=precision,
        value_meaning=agent.value_meaning if values else None,
    )
    base_name = name or base.name
    name = name if name and PROTOCOLS[name] == protocol else protocol.name  # Rules may have two.
    return Plan(
        agent=agent,
        setup=setup,
        samples=int(samples),
        backend=_backend(backend, setup),
        eval_horizons=eval_horizons,
        protocol_name=name,
        protocol_base=base_name,
        warnings=(
            *agent.warnings,
            *_suffix_warning(game or "", name),
            *slowness_notice(backend, setup.game),
        ),
    )


def _rule(name: str, value: Any) -> Any:
    """A keyword that is not one of `plan_evaluation`'s own must be a field of `Protocol`."""
    kinds = typing.get_type_hints(Protocol)
    if name not in kinds:
        raise unknown(
            "keyword", name, [*kinds, *inspect.getfullargspec(plan_evaluation).kwonlyargs]
        )
    with prefixed(name):
        return from_plain(kinds[name], to_plain(value))


def _fit_actions(agent: Agent, game: str, protocol: Protocol) -> Agent:
    offered = len(protocol.action_codes(game))
    if isinstance(agent.network, Uniform):
        agent = dataclasses.replace(agent, network=Uniform(offered))
    agent.check()
    if agent.num_actions != offered:
        other = dataclasses.replace(protocol, full_action_space=not protocol.full_action_space)
        fix = f"; try --full-action-space {str(other.full_action_space).lower()}"
        raise InputError(
            f"{agent.name} has {agent.num_actions} actions, but {game} has {offered} under this "
            f"protocol{fix if len(other.action_codes(game)) == agent.num_actions else ''}"
        )
    return agent


def _backend(choice: str, setup: Setup) -> Backend:
    return choose_backend(choice, setup.game, setup.protocol, setup.recipe)


def _suffix_warning(game: str, name: str | None) -> tuple[str, ...]:
    suffix = split_suffix(game)[1]
    if not suffix:
        return ()
    rules = f"the {name} protocol" if name else "the protocol shown"
    return (
        f"The suffix {suffix} in {game} does not set the rules. These scores are under {rules}; "
        "choose others with --protocol.",
    )
