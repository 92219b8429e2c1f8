"""Each method, from demonstrations to an `Agent`."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from jaxrl import stats
from jaxrl.agents.agent import Agent
from jaxrl.agents.networks import imitation_layers as layers
from jaxrl.agents.networks.imitation import Clone, CodeClone, Head, LatentHead, MaskedClone
from jaxrl.atari.recipe import Recipe
from jaxrl.evaluation.plan import plan_evaluation
from jaxrl.evaluation.run import play_episodes
from jaxrl.evaluation.settings import EvaluationSettings
from jaxrl.progress import Progress
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.tasks import derive_seed
from jaxrl.studies.imitation import ccil, crlr, objectives
from jaxrl.studies.imitation.batches import in_batches
from jaxrl.studies.imitation.config import Arm, Config
from jaxrl.studies.imitation.dataset import Dataset
from jaxrl.studies.imitation.loop import Fitted, Loop

# Independent streams of a run's seed. Every method and view gets the same ones.
_PRETRAINING, _POLICY, _SEARCH = range(3)

Figures = dict[str, Any]


class _Networks(NamedTuple):
    encoder: nn.Module
    decoder: nn.Module
    beta_encoder: nn.Module
    beta_decoder: nn.Module
    hidden_units: int


def _networks(config: Config) -> _Networks:
    if config.network == "patches":
        beta = layers.PatchBetaEncoder(), layers.PatchBetaDecoder()
        return _Networks(layers.PatchEncoder(), layers.PatchDecoder(), *beta, 128)
    wide = layers.BetaEncoder(config.vae_divisor), layers.BetaDecoder(config.vae_divisor)
    return _Networks(layers.Encoder(), layers.Decoder(), *wide, 256)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Learner:
    dataset: Dataset
    config: Config
    arm: Arm
    seed: int
    folder: Path  # For the policy's log and state.
    autoencoders: Path  # For theirs. Methods that need the same one find it trained.
    engine: Engine  # Interactive CCIL plays on it.
    progress: bool = False

    def learn(self) -> tuple[Agent, Figures]:
        """The policy, and each stage's last figures."""
        special = {
            "oreo": self._oreo,
            "ccil": self._ccil,
            "ccil-interactive": self._interactive_ccil,
            "crlr": self._crlr,
        }
        return special.get(self.arm.method, self._clone)()

    def _clone(self, pretrained: Any = None, **extra: np.ndarray) -> tuple[Agent, Figures]:
        config, method, loop = self.config, self.arm.method, self._loop("policy", _POLICY)
        networks = _networks(config)
        parts = networks.encoder, Head(self.dataset.num_actions, networks.hidden_units)
        probability = config.block_probability if method == "dropblock" else config.drop_probability
        fitted = loop.fit(
            objectives.Cloning(*parts, method, probability, config.num_codes, config.num_masks),
            lambda rows: self._batch(rows) | {name: array[rows] for name, array in extra.items()},
            epochs=config.epochs,
            folder=self.folder,
            start=loop.initialise(objectives.Cloning(*parts), self._batch) | (pretrained or {}),
        )
        return self._agent(Clone(*parts), fitted.params), {"policy": fitted.figures}

    def _oreo(self) -> tuple[Agent, Figures]:
        vae = self._vq_vae()
        codes = self._codes(vae, self._rows)
        agent, figures = self._clone({"encoder": vae.params["encoder"]}, codes=codes)
        if self.config.quantise:
            network = agent.network.clone(num_codes=self.config.num_codes)
            params = agent.params["params"] | {"codebook": vae.params["codebook"]}
            agent = self._agent(network, params)
        return agent, {"vq_vae": vae.figures, **figures}

    def _ccil(self) -> tuple[Agent, Figures]:
        networks, head = _networks(self.config), LatentHead(self.dataset.num_actions)
        encoder = networks.beta_encoder
        weights = self.config.beta, self.config.kl_tolerance, self.config.action_loss_weight
        objective = objectives.BetaVae(encoder, networks.beta_decoder, head, *weights)
        vae = self._pretrain("beta-vae", objective)
        means = in_batches(
            lambda rows: _means(encoder, vae.params, self._batch(rows)["observations"]), self._rows
        )
        fitted = self._loop("policy", _POLICY).fit(
            objectives.MaskedCloning(head, self.config.drop_probability),
            lambda rows: {"means": means[rows], "actions": self.dataset.samples.actions[rows]},
            epochs=self.config.epochs,
            folder=self.folder,
        )
        params = {"encoder": vae.params["encoder"], "mask": np.ones_like(means[0]), **fitted.params}
        figures = {"beta_vae": vae.figures, "policy": fitted.figures}
        return self._agent(MaskedClone(encoder, head), params), figures

    def _interactive_ccil(self) -> tuple[Agent, Figures]:
        agent, figures = self._ccil()
        params, seed = agent.params["params"], derive_seed(self.seed, _SEARCH)
        bar = Progress(self._label("search"), self.config.search_episodes, show=self.progress)

        def with_mask(mask: np.ndarray) -> Agent:
            return self._agent(agent.network, params | {"mask": mask.astype(np.float32)})

        def play(index: int, mask: np.ndarray) -> float:
            plan = plan_evaluation(with_mask(mask), EvaluationSettings(seed=seed))
            (episode,) = play_episodes(plan, self.engine, [index])
            bar.update(index + 1)
            normalised = stats.human_normalised(self.dataset.game, episode.score)
            return episode.score if normalised is None else normalised

        with bar:
            search = ccil.search_mask(
                play,
                len(params["mask"]),
                episodes=self.config.search_episodes,
                temperature=self.config.search_temperature,
                seed=seed,
            )
        found = {"kept": np.flatnonzero(search.mask).tolist(), "rewards": search.rewards.tolist()}
        return with_mask(search.mask), figures | {"search": found}

    def _crlr(self) -> tuple[Agent, Figures]:
        config, vae, num_actions = self.config, self._vq_vae(), self.dataset.num_actions
        rng = np.random.default_rng(derive_seed(self.seed, _POLICY))
        rows = rng.permutation(self._rows)[: config.crlr_samples]
        with Progress(self._label("policy"), config.crlr_rounds, show=self.progress) as bar:
            fit, figures = crlr.fit_crlr(
                self._codes(vae, rows),
                self.dataset.samples.actions[rows],
                num_codes=config.num_codes,
                num_actions=num_actions,
                rounds=config.crlr_rounds,
                steps=config.crlr_steps,
                on_round=bar.update,
            )
        params = {name: vae.params[name] for name in ("encoder", "codebook")}
        params |= {k: getattr(fit, k).astype(np.float32) for k in ("coefficients", "intercept")}
        network = CodeClone(_networks(config).encoder, config.num_codes, num_actions)
        return self._agent(network, params), {"vq_vae": vae.figures, "policy": figures}

    def _vq_vae(self) -> Fitted:
        networks, variance = _networks(self.config), self.dataset.samples.pixel_variance()
        vae = objectives.VqVae(
            networks.encoder, networks.decoder, self.config.num_codes, variance or 1.0
        )
        return self._pretrain("vq-vae", vae)

    def _codes(self, vae: Fitted, rows: np.ndarray) -> np.ndarray:
        codes = functools.partial(_codes, _networks(self.config).encoder, vae.params)
        return in_batches(lambda some: codes(self._batch(some)["observations"]), rows)

    def _pretrain(self, name: str, objective: nn.Module) -> Fitted:
        folder, epochs = self.autoencoders / name, self.config.pretrain_epochs
        loop = self._loop(name, _PRETRAINING)
        return loop.fit(objective, self._batch, epochs=epochs, folder=folder)

    def _loop(self, stage: str, stream: int) -> Loop:
        # Whole batches through the original's networks would take several GB.
        cramped = self.config.network == "original" and jax.default_backend() == "cpu"
        return Loop(
            size=len(self._rows),
            batch_size=self.config.batch_size,
            learning_rate=self.config.learning_rate,
            anneal=self.config.anneal,
            max_part=32 if cramped else None,
            seed=derive_seed(self.seed, stream) % 2**31,
            label=self._label(stage),
            progress=self.progress,
        )

    def _label(self, stage: str) -> str:
        return f"{self.arm} seed {self.seed}, {stage}"

    @functools.cached_property
    def _rows(self) -> np.ndarray:
        return self.dataset.split(self.config.held_out)[0]

    @functools.cached_property
    def _recipe(self) -> Recipe:
        return self.dataset.recipe(self.config.stack, self.arm.view)

    def _batch(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        observations = self.dataset.observations(rows, self._recipe)
        return {"observations": observations, "actions": self.dataset.samples.actions[rows]}

    def _agent(self, network: nn.Module, params: dict[str, Any]) -> Agent:
        return Agent(
            network=network,
            params={"params": params},
            name=f"{self.arm.method}-{self.arm.view}",
            game=self.dataset.game,
            protocol=self.dataset.protocol,
            recipe=self._recipe,
            temperature=0.0,
        )


@functools.partial(jax.jit, static_argnums=0)
def _codes(encoder: nn.Module, vae: Any, observations: jax.Array) -> jax.Array:
    features: Any = encoder.apply({"params": vae["encoder"]}, observations / 255)
    return layers.nearest_codes(features, vae["codebook"]).reshape(len(features), -1)


@functools.partial(jax.jit, static_argnums=0)
def _means(encoder: nn.Module, vae: Any, observations: jax.Array) -> jax.Array:
    return encoder.apply({"params": vae["encoder"]}, observations / 255)[0]
