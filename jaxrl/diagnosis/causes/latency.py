"""How many steps pass before what an agent does shows in what it next decides."""

from collections.abc import Iterator

import numpy as np

from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.causes.survey import Survey
from jaxrl.diagnosis.variants import finite
from jaxrl.rollout.batch import Batch
from jaxrl.rollout.tasks import State, Task

LONGEST = 8  # Delay that can be measured.
_EPISODES, _MOMENTS, _FIRST_STEPS = 4, 6, 300
_OTHER_ACTIONS = 4
_NOTHING = 1e-4  # Of the largest response.


def measure_delay(survey: Survey, player: Brancher) -> int | None:
    """Change one action, and count the decisions that stay as they were.

    It is 0 if the next decision responds, and None if none does. The delay may be in the agent's
    memory, in its input or in the environment.
    """
    episodes = {index: survey.episodes[index] for index in survey.finding[:_EPISODES]}
    moments = {
        State(index, int(step))
        for index, episode in episodes.items()
        for step in np.linspace(
            0, min(max(episode.length - LONGEST - 2, 0), _FIRST_STEPS), _MOMENTS
        )
    }
    player.study(episodes)
    points, choices = player.clone(moments), player.controls.choices
    others = choices[:: max(len(choices) // _OTHER_ACTIONS, 1)]
    queue, responses = iter(sorted(moments)), [np.zeros(LONGEST + 2)]

    def work(batch: Batch) -> Iterator[int]:
        lanes = np.arange(min(len(batch.lanes), 1 + len(others)))
        for moment in queue:
            episode, response = episodes[moment.episode], np.zeros(LONGEST + 2)
            for lane in lanes.tolist():
                batch.start(lane, Task(index=0, seed=episode.seed, origin=points[moment]))
            for t, own in enumerate(episode.actions[moment.step :][: LONGEST + 2]):
                logits = finite(batch.decide(lanes).logits).clip(-1e6)
                response[t] = np.abs(logits - logits[0]).max()
                actions = [own, *others][: len(lanes)] if t == 0 else [own] * len(lanes)
                step = batch.act(lanes, np.array(actions, episode.actions.dtype))
                yield len(lanes)
                if (step.terminated | step.truncated | step.life_lost).any():
                    break
            responses.append(response)

    player.in_groups(work)
    largest = np.max(responses, axis=0)[1:]
    return int(np.argmax(largest > _NOTHING * largest.max())) if largest.any() else None
