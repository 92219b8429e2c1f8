"""From a grown multiverse to the figures for some of its states."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaxrl.audit import blunders, first_actions
from jaxrl.audit.blunders import Tried
from jaxrl.audit.compare import Comparison, against_multiverse, cut_of_futures, is_past_the_cut
from jaxrl.audit.multiverse import Visit
from jaxrl.audit.plan import AuditPlan
from jaxrl.audit.ranking import rank
from jaxrl.audit.spread import Forecast, judge_spread
from jaxrl.audit.store import FutureStore
from jaxrl.audit.targets import ValueTarget
from jaxrl.audit.truth import FOREVER
from jaxrl.data.audit_summary import Figures
from jaxrl.data.episode import Episode
from jaxrl.rollout.tasks import State


@dataclasses.dataclass(frozen=True)
class Judge:
    plan: AuditPlan
    episodes: Sequence[Episode]
    visits: Mapping[State, Visit]
    store: FutureStore
    cut: int | None  # The episodes' `earliest_cut`, unless futures run past it.

    def __call__(self, states: Sequence[State]) -> tuple[Comparison, Figures]:
        plan, states = self.plan, sorted(states)
        bundles = ((s, label) for s in states for label in (None, *self.visits[s].tried))
        cut = min(self.cut or FOREVER, cut_of_futures(bundles, self.store))
        targets, read = self._read(states) if plan.reader else (plan.targets, None)
        comparison = against_multiverse(
            targets, plan.meaning, self.episodes, states, self.store, cut, read
        )
        # The policy's own objective: the longest horizon under its discount.
        aim = ValueTarget("value", max(target.horizon for target in targets), plan.meaning.gamma)
        seen = [state for state in states if not is_past_the_cut(state.step, [aim], cut)[0]]
        regret = ranking = spread = None
        if plan.settings.blunders:
            trials, names = list(self._trials(seen, aim)), first_actions.names(plan.agent.env)
            moments = [blunders.judge(trial, len(names)) for trial in trials]
            regret = blunders.summarise(moments, aim.steps, aim.gamma)
            if trials and plan.of_actions:
                values = [np.asarray(self.visits[trial.state].tried_values) for trial in trials]
                ranking = rank(trials, values, names, in_units=plan.knows_units)
        if plan.knows_units and (forecasts := list(self._forecasts(seen, aim))):
            spread = judge_spread(forecasts)
        return comparison, Figures(
            rows=comparison.rows, blunders=regret, ranking=ranking, spread=spread
        )

    def _read(self, states: Sequence[State]) -> tuple[list[ValueTarget], dict[State, np.ndarray]]:
        """A target for what the agent learns from, for each member, and for their minimum."""
        (target,) = self.plan.targets
        predicted = [each for state in states if (each := self.visits[state].predicted)]
        value = np.array([each.value for each in predicted])
        members = np.array([np.sum(each.outcomes * each.chances, axis=-1) for each in predicted])
        columns: dict[str | None, np.ndarray] = {None: value}
        if members.shape[1] > 1:
            is_minimum = np.allclose(value, members.min(axis=1), rtol=1e-6, atol=1e-9)
            columns = {"minimum" if is_minimum else "mean": value}
            columns |= {str(number): column for number, column in enumerate(members.T, 1)}
            columns.setdefault("minimum", members.min(axis=1))
        targets = [dataclasses.replace(target, member=name) for name in columns]
        return targets, dict(zip(states, np.column_stack([*columns.values()]), strict=True))

    def _trials(self, states: Sequence[State], aim: ValueTarget) -> Iterator[Tried]:
        horizon = np.array([aim.horizon])
        for state in states:
            visit = self.visits[state]
            bundles = [self.store.read(state, label) for label in visit.tried]
            returns, points = (
                np.array([futures.returns(units, aim.gamma, horizon)[:, 0] for futures in bundles])
                for units in (self.plan.meaning, None)
            )
            if np.isfinite(returns).all():
                chosen = first_actions.label_of(visit.action)
                yield Tried(state, chosen, list(visit.tried), returns, points)

    def _forecasts(self, states: Sequence[State], aim: ValueTarget) -> Iterator[Forecast]:
        """Members' distributions are pooled."""
        for state in states:
            predicted = self.visits[state].predicted
            if predicted is None or predicted.outcomes.shape[-1] == 1:
                return
            futures = self.store.read(state)
            returns = futures.returns(self.plan.meaning, aim.gamma, np.array([aim.horizon]))[:, 0]
            chances = np.ravel(predicted.chances).astype(np.float64)
            if np.isfinite(returns).all():
                outcomes = np.ravel(predicted.outcomes).astype(np.float64)
                yield Forecast(state.episode, outcomes, chances / chances.sum(), returns)
