"""All that a result's episodes depend on, as its `settings.json` holds it."""

import contextlib
import dataclasses
import functools
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxrl import files
from jaxrl.data import format_1
from jaxrl.data.meaning import ValueMeaning
from jaxrl.envs import EnvSpec
from jaxrl.errors import InputError, require
from jaxrl.settings import from_plain, without_defaults

FORMAT = 2
SETTINGS = "settings.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Setup:
    """Everything that a result's episodes depend on, beside their indices."""

    format: int = FORMAT
    env: EnvSpec
    fingerprint: str  # Of the ROM or the simulator.
    seed: int
    agent_sha256: str  # Of the weights.
    network_sha256: str = ""  # Of what is done with them.
    state_sha256: str = ""  # Of any initial carry and own preprocessing. Release 0.2.0 had none.
    life_clears_carry: bool = False
    temperature: float
    epsilon: float
    precision: str = "float32"
    value_meaning: ValueMeaning | None = None
    # Of the settings that the agent brought, before any flag. It shows if they have been edited.
    own_settings_crc32: int | None = dataclasses.field(default=None, compare=False)

    def checksum(self, format: int = FORMAT) -> int:
        """What an episode's file of that format holds, to show that it belongs to this result."""
        return self._checksums[format]

    @functools.cached_property
    def _checksums(self) -> dict[int, int]:
        chosen = without_defaults(dataclasses.replace(self, own_settings_crc32=None))
        return {1: crc32(format_1.as_checksummed(chosen, self.fingerprint)), FORMAT: crc32(chosen)}

    def check_fingerprint(self) -> None:
        """Refuse to replay episodes in an environment that is not the one they were played in."""
        require(
            self.env.fingerprint() == self.fingerprint,
            f"{self.env.id} is not as it was when these episodes were played: its ROM, code or "
            f"simulator is now {self.env.fingerprint()[:40]}, and was {self.fingerprint[:40]}",
        )


def crc32(plain: Any) -> int:
    return zlib.crc32(json.dumps(plain, sort_keys=True).encode())


def is_result(path: files.PathLike) -> bool:
    """Whether `path` is an evaluation's folder, finished or not."""
    folder = Path(path)
    return (folder / SETTINGS).is_file() and "agent_sha256" in files.read_json(folder / SETTINGS)


def read_setup(folder: Path) -> Setup:
    stored = files.read_json(folder / SETTINGS)
    files.check_format(stored.get("format"), FORMAT, folder / SETTINGS)
    try:
        return from_plain(Setup, format_1.upgraded(stored))
    except InputError as error:
        raise InputError(f"{folder} is a damaged result: {error}") from None


@contextlib.contextmanager
def claim_result(path: Path, setup: Setup) -> Iterator[Path]:
    """Own a result's folder, which may be new. One that was made otherwise is refused."""

    def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
        return format_1.upgraded(stored) | {"own_settings_crc32": setup.own_settings_crc32}

    with files.claim_folder(path, setup, name=SETTINGS, upgrade=upgrade) as folder:
        yield folder
