"""What the page shows of each cause and of the worst failures: a clip, charts and pictures."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from jaxrl.audit.failures import Failure
from jaxrl.data.diagnosis_summary import Cause, FailureRow, RepairRow, Risk, RobustnessRow
from jaxrl.data.episode import Episode
from jaxrl.diagnosis import findings, saliency
from jaxrl.diagnosis.branches import Brancher
from jaxrl.diagnosis.causes.found import Pointer, amount, percent
from jaxrl.diagnosis.causes.inputs import Inputs
from jaxrl.diagnosis.charts import Chart, Dot
from jaxrl.diagnosis.clips import Camera, Footage, write_clip
from jaxrl.diagnosis.controls import Controls
from jaxrl.diagnosis.scenes import STEPS_BEFORE, Note, Scene, branching_side, failing_side
from jaxrl.diagnosis.significance import wilson_interval
from jaxrl.envs import EnvSpec, atari_insides
from jaxrl.envs.atari import AtariSpec
from jaxrl.errors import InputError
from jaxrl.rollout.tasks import State

_BEFORE_LAST_CHANCE, _AFTER_RESCUE = 20, 30
_MARK, _PICTURE_WIDTH = (255, 60, 200), 336


@dataclasses.dataclass(frozen=True)
class Exhibit:
    name: str  # Of its files.
    charts: Sequence[Chart]
    clip: Path | None = None
    pictures: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # By caption.


class Studio(Camera):
    """Films exhibits into a folder's `clips`. An environment that cannot be drawn gets none."""

    def __init__(self, env: EnvSpec, folder: Path, *, most: int) -> None:
        super().__init__(env)
        self._folder, self.clips_left = folder / "clips", most
        self.inputs, self._controls = Inputs.of(env), Controls.of(env)
        self.notices: list[str] = []
        self.footage: list[Footage] = []  # The latest exhibit's.

    def exhibit(
        self, name: str, charts: Sequence[Chart], scene: Scene, pointer: Pointer | None = None
    ) -> Exhibit:
        self.footage = []
        if self.clips_left:
            try:
                self.footage = self.shoot(scene)
            except InputError as error:
                self.clips_left, self.notices = 0, [f"There are no clips, because {error}."]
        if not self.footage:
            return Exhibit(name, charts)
        self.clips_left -= 1
        clip = self._folder / f"{name}.mp4"
        write_clip(clip, scene, self.footage, self._controls)
        return Exhibit(name, charts, clip, self._point(pointer) if pointer else {})

    def _point(self, pointer: Pointer) -> dict[str, np.ndarray]:
        side, _, observations = self.footage[0]
        if pointer.address is None:
            grey = self.inputs.picture(observations[max(pointer.step - side.start, 0)])
            marked = np.zeros(grey.shape, bool)
            for top, left, bottom, right in pointer.boxes:
                marked[top:bottom, left:right] = True
            return {"The place, in the agent's input": _outlined(np.dstack([grey] * 3), marked, 0)}
        assert isinstance(self._env, AtariSpec)
        actions = np.array(side.actions[: pointer.step], int).tolist()
        found = atari_insides.pixels_moved_by(
            self._env, side.seed, actions, pointer.address, pointer.values
        )
        caption = f"Overwriting RAM byte {pointer.address} moves these pixels"
        return {caption: _outlined(*found, 8)} if found else {}


def _outlined(picture: np.ndarray, marked: np.ndarray, margin: int) -> np.ndarray:
    """Enlarged, with a line around the marked pixels."""
    size = _PICTURE_WIDTH, round(_PICTURE_WIDTH * picture.shape[0] / picture.shape[1])
    large, mask = (
        cv2.resize(x.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST)
        for x in (picture, marked)
    )
    mask = cv2.dilate(mask, np.ones((2 * margin + 1,) * 2, np.uint8))
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(large, outlines, -1, _MARK, 2)


def cause_charts(cause: Cause) -> list[Chart]:
    evidence = cause.evidence
    if evidence.risk and evidence.risk_elsewhere:

        def dot(label: str, risk: Risk, marked: bool) -> Dot:
            return Dot(label, risk.share, risk.ci95, f"{percent(risk)} of {risk.threats:,}", marked)

        dots = dot("there", evidence.risk, True), dot("elsewhere", evidence.risk_elsewhere, False)
        return [Chart("Threats that end in a failure, with 95% intervals", dots, is_share=True)]
    if evidence.with_repair is None or evidence.without_repair is None:
        return []
    gain = evidence.with_repair - evidence.without_repair
    gains = [Dot("gain", gain, evidence.gain_ci95, f"+{amount(gain)}")]
    return [Chart("The points won back, with their 95% interval", gains, reference=0.0)]


def repair_charts(rows: Sequence[RepairRow]) -> list[Chart]:
    dots = [Dot(row.repair, row.gain, row.gain_ci95, f"{row.gain:+z,.1f}") for row in rows]
    return (
        [Chart("The change in score, with its 95% interval", dots, reference=0.0)] if dots else []
    )


def robustness_charts(rows: Sequence[RobustnessRow]) -> list[Chart]:
    def dot(row: RobustnessRow) -> Dot:
        label = f"{row.value:g}, its own" if row.own else f"{row.value:g}"
        return Dot(label, row.mean, row.ci95, f"{row.mean:z,.1f}", bool(row.lower))

    return [
        Chart(
            f"Score against {findings.rule_name(rule)}",
            [*map(dot, sorted(group, key=lambda row: row.value))],
            reference=rows[0].mean,
        )
        for rule, group in itertools.groupby(rows, lambda row: row.rule)
    ]


def failure_exhibits(
    rows: Sequence[FailureRow],
    episodes: Sequence[Episode],
    player: Brancher,
    studio: Studio,
    *,
    values: bool,
) -> list[Exhibit]:
    chosen = {row.episode: episodes[row.episode] for row in rows}
    player.study(chosen)
    device = player.engine.execution.find_device(prefer_cpu=player.agent.on_host)
    meter, exhibits = saliency.SaliencyMeter(player.agent, device), []
    for row in rows:
        scene = _failure_scene(row, chosen[row.episode], player)
        exhibit = studio.exhibit(
            f"episode-{row.episode}-step-{row.step}", _failure_charts(row), scene
        )
        exhibits.append(exhibit)
        if not (studio.footage and studio.inputs.is_picture and player.agent.recipe):
            continue
        footage = studio.footage[0]
        step = (footage.side.start + row.step) // 2 if row.last_chance is None else row.last_chance
        state, observation = (
            State(row.episode, step),
            footage.observations[step - footage.side.start],
        )
        carry = player.clone([state])[state].carry if player.agent.is_recurrent else ()
        found, picture = (
            meter.measure(observation, footage.background, carry),
            studio.inputs.picture(observation),
        )
        exhibit.pictures[f"Policy, at step {step:,}"] = saliency.overlay(
            picture, found.policy, saliency.POLICY_COLOUR
        )
        if values and found.value is not None:
            exhibit.pictures[f"Value, at step {step:,}"] = saliency.overlay(
                picture, found.value, saliency.VALUE_COLOUR
            )
    return exhibits


def _failure_charts(row: FailureRow) -> list[Chart]:
    def dot(label: str, survived: int, count: int, marked: bool = False) -> Dot:
        return Dot(
            label,
            survived / count,
            wilson_interval(survived, count),
            f"{survived} of {count}",
            marked,
        )

    charts = []
    if row.rescue_trials and row.rescue_trials > 1:
        count, shares = row.rescue_trials, (row.survival_with_rescue, row.survival_without)
        helped, alone = (round((share or 0) * count) for share in shares)
        dots = [dot("with the rescue", helped, count), dot("without", alone, count, True)]
        charts.append(Chart("Survival on new seeds, with 95% intervals", dots, is_share=True))
    if any(each.futures > 1 for each in row.survival):
        dots = [
            dot(f"from step {each.step:,}", each.survived, each.futures) for each in row.survival
        ]
        charts.append(Chart("Its own futures that avoid this failure", dots, is_share=True))
    return charts


def _failure_scene(row: FailureRow, episode: Episode, player: Brancher) -> Scene:
    failure, chance = Failure(row.episode, row.step, row.kind, 0), row.last_chance
    if chance is None or row.rescue is None or row.hold is None:
        return Scene(
            [
                failing_side(
                    "What happened",
                    episode,
                    failure,
                    player.stakes,
                    max(row.step - STEPS_BEFORE, 0),
                )
            ]
        )
    start, controls = max(chance - _BEFORE_LAST_CHANCE, 0), player.controls
    own = episode.actions[chance]
    chose = Note(
        chance, chance, "last chance" if own.ndim else f"last chance: it chose {controls.name(own)}"
    )
    changed = Note(chance, chance + row.hold - 1, findings.change(row, controls))
    rescue = row.rescue[: row.step + _AFTER_RESCUE - chance]
    sides = [
        failing_side("What happened", episode, failure, player.stakes, start, [chose]),
        branching_side("What would have saved it", episode, chance, rescue, start, notes=[changed]),
    ]
    return Scene(sides, pause=chance - start)
