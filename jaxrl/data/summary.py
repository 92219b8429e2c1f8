"""The parts of a result's `summary.json`, and the one place where they become JSON."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec

from jaxrl import files
from jaxrl.data import format_1
from jaxrl.data.audit_summary import AuditSummary, Interval
from jaxrl.data.diagnosis_summary import DiagnosisSummary, FailureRow
from jaxrl.data.setup import FORMAT
from jaxrl.errors import InputError, require
from jaxrl.settings import checked

SUMMARY = "summary.json"


class AgentFacts(msgspec.Struct, frozen=True, kw_only=True):
    name: str = "agent"
    source: str | None = None
    sha256: str | None = None
    notes: list[str] = []
    learned_temperature: float | None = None  # Of the policy that its values are about.
    assumed: list[str] = []  # Those of the notes that its file did not say.


class Played(msgspec.Struct, frozen=True, kw_only=True):
    """What was run. The settings repeat `settings.json`, so that `--json` is complete."""

    game: str | None = None  # The environment's id.
    agent: AgentFacts = AgentFacts()
    env: dict[str, Any] | None = None
    fingerprint: str | None = None
    rules: str | None = None  # In words.
    protocol_name: str | None = None  # These four are Atari's.
    protocol_base: str | None = None
    protocol: dict[str, Any] | None = None
    recipe: dict[str, Any] | None = None
    seed: int | None = None
    temperature: float | None = None
    epsilon: float | None = None
    precision: str = "float32"
    backend: str | None = None
    device: str = "cpu"
    eval_horizons: str = "debug"
    versions: dict[str, str] = {}


class EpisodeRow(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    index: int
    score: float
    length: Annotated[int, msgspec.Meta(gt=0, lt=2**31)]
    noops: int | None = None
    level: int | None = None  # In Procgen.
    truncated: bool | None = None
    ale_score: float | None = None  # Where ALE's own sum differs, since a counter wrapped.


class Scores(msgspec.Struct, frozen=True, kw_only=True):
    """All that follows from the episodes."""

    mean: float | None = None
    stderr: float | None = None
    ci95: Interval = None
    median: float | None = None
    median_ci95: Interval = None
    min: float | None = None
    max: float | None = None
    ale_mean: float | None = None
    human_normalised: float | None = None
    mean_length: float | None = None
    stderr_length: float | None = None
    distinct_episodes: int | None = None
    steps: int | None = None
    warnings: list[str]
    episodes: Annotated[list[EpisodeRow], msgspec.Meta(min_length=1)]


class Speed(msgspec.Struct, frozen=True, kw_only=True):
    """The latest run alone, which may have resumed another."""

    steps_played: int = 0
    episodes_copied: int = 0
    ips: float | None = None
    seconds: dict[str, float] = {}
    peak_memory_bytes: int | None = None


class Difference(msgspec.Struct, frozen=True):
    episode: int
    step: int  # An observation is the one before this step's action; the rest follow the action.
    what: str


class Verified(msgspec.Struct, frozen=True, kw_only=True):
    """What `verify` found."""

    simulator: str = ""  # Its name and version.
    ale_py: str | None = None  # That version, on Atari.
    episodes: int
    steps: int = 0
    observations: bool
    difference: Difference | None

    @property
    def replayed_on(self) -> str:
        return self.simulator or f"ale-py {self.ale_py}"

    @property
    def complaint(self) -> str | None:
        if self.difference is None:
            return None
        episode, step, what = msgspec.structs.astuple(self.difference)
        where = f"episode {episode}, step {step}: {what}"
        return f"The result differs from {self.replayed_on}, first at {where}."


class Additions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What other commands have added. It holds for as long as the episodes are the same."""

    verified: Verified | None = None
    audit: AuditSummary | None = None
    diagnosis: DiagnosisSummary | None = None
    failures: list[FailureRow] | None = None


@dataclasses.dataclass(frozen=True)
class Summary:
    played: Played
    scores: Scores
    speed: Speed = Speed()  # noqa: RUF009  # Both are frozen.
    additions: Additions = Additions()  # noqa: RUF009

    def adding(self, **parts: Any) -> Self:
        """With these of its `Additions` set."""
        return dataclasses.replace(self, additions=msgspec.structs.replace(self.additions, **parts))

    @property
    def warnings(self) -> list[str]:
        """A difference that `verify` found is one too, so that reports show it."""
        verified = self.additions.verified
        complaints = [verified.complaint] if verified and verified.complaint else []
        return [*self.scores.warnings, *complaints]

    def as_json(self) -> dict[str, Any]:
        """Every part's fields side by side, as the file and `--json` have them."""
        flat: dict[str, Any] = {"format": FORMAT}
        for part in (self.played, self.scores, self.speed, self.additions):
            flat |= msgspec.json.decode(msgspec.json.encode(part))
        return flat | {"warnings": self.warnings}


def read_summary(folder: Path) -> Summary:
    stored = files.read_json(folder / SUMMARY)
    files.check_format(stored.get("format"), FORMAT, folder / SUMMARY)
    if stored["format"] == 1:
        stored["env"] = format_1.upgraded(stored).get("env")
        stored["peak_memory_bytes"] = stored.get("peak_worker_bytes")
    try:
        played, scores = checked(Played, stored), checked(Scores, stored)
        speed, additions = checked(Speed, stored), checked(Additions, stored)
        require(_is_finite(stored.get("audit")), "its audit holds NaN or infinity")
    except InputError as error:
        raise InputError(f"{folder} is a damaged result: {error}") from None
    complaint = additions.verified and additions.verified.complaint
    own = [text for text in scores.warnings if text != complaint]
    return Summary(played, msgspec.structs.replace(scores, warnings=own), speed, additions)


def _is_finite(plain: Any) -> bool:
    if isinstance(plain, dict | list):
        return all(map(_is_finite, plain.values() if isinstance(plain, dict) else plain))
    return not isinstance(plain, float) or math.isfinite(plain)


def stored_summary(folder: Path) -> Summary | None:
    """The folder's summary, if it has one that can be read."""
    try:
        return read_summary(folder)
    except (OSError, ValueError):
        return None


def held_episodes(folder: Path | None) -> int:
    """How many episodes a folder's summary covers, if it has one."""
    summary = stored_summary(folder) if folder else None
    return len(summary.scores.episodes) if summary else 0


def write_summary(folder: Path, summary: Summary) -> bool:
    """Write it, unless the folder's covers more episodes. Says whether it was written."""
    earlier = stored_summary(folder)
    if earlier and len(earlier.scores.episodes) > len(summary.scores.episodes):
        return False
    with files.atomic_path(folder / SUMMARY) as temporary:
        temporary.write_bytes(msgspec.json.format(msgspec.json.encode(summary.as_json()), indent=1))
    return True


def still_true(earlier: Summary, episodes: Sequence[EpisodeRow]) -> Additions:
    """Those of an earlier summary's additions that describe these episodes too."""
    if earlier.scores.episodes == episodes:
        return earlier.additions
    verified, audit = earlier.additions.verified, earlier.additions.audit

    def begin_alike(count: int) -> bool:
        count = min(count, len(episodes))
        return earlier.scores.episodes[:count] == episodes[:count]

    if verified and not (verified.difference or begin_alike(verified.episodes)):
        verified = None
    # A multiverse was costly, and is still true of the episodes that it was grown from.
    grown_from = len(earlier.scores.episodes)
    is_kept = (
        audit and audit.branch_steps and grown_from < len(episodes) and begin_alike(grown_from)
    )
    return Additions(verified=verified, audit=audit if is_kept else None)
