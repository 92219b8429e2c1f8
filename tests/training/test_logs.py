import dataclasses
import struct

import pytest
from tensorboardX.proto.event_pb2 import Event

from jaxrl.training.logs import RunLog, read_log, run_name


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 1
    learning_rate: float = 1e-3
    batch: int = 64
    prioritised: bool = True


def events(folder):
    for path in sorted(folder.glob("events.*")):
        data = path.read_bytes()
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            yield Event.FromString(data[12 : 12 + size])
            data = data[16 + size :]


def test_names_list_only_what_differs():
    changed = Settings(seed=2, learning_rate=2e-3, batch=32, prioritised=False)
    assert run_name(Settings(), Settings()) == "default"
    assert run_name(Settings(learning_rate=0.5), Settings()) == "learning-rate=0.5"
    tags = {"prioritised": "noprior", "batch": "bs{}", "learning_rate": lambda r: f"lr_{r / 1e-3}x"}
    name = run_name(changed, Settings(), comment="CPU", tags=tags, skip=["seed"])
    assert name == "CPU_noprior_bs32_lr_2.0x"


def test_a_name_is_always_one_short_folder_name():
    assert run_name(Settings(), Settings(), comment="../a b") == "-a-b"
    assert run_name(Settings(), Settings(), comment="..") == "default"
    long = [run_name(Settings(seed=seed), Settings(), comment="é" * 300) for seed in (2, 3)]
    assert long[0] != long[1] and len(long[0].encode()) <= 200


def test_resuming_drops_what_was_logged_after_the_saved_step(tmp_path):
    with RunLog(tmp_path, name="run") as log:
        for step in (10, 20, 30):
            log.scalars(step, {"Loss/value": step / 10})
    with (tmp_path / "log.jsonl").open("a") as file:
        file.write('{"step": 40, "Lo')
    with RunLog(tmp_path, name="run", resume_step=20) as log:
        log.scalars(30, {"Loss/value": 0.5, "Debug/norm": float("inf")})

    rows = read_log(tmp_path)
    assert [(row["step"], row["Loss/value"]) for row in rows] == [(10, 1), (20, 2), (30, 0.5)]
    assert rows[-1]["Debug/norm"] is None
    written = list(events(tmp_path / "run"))
    losses = [v.simple_value for e in written for v in e.summary.value if v.tag == "Loss/value"]
    assert losses == [1, 2, 3, 0.5]
    assert [event.step for event in written if event.HasField("session_log")] == [21]


def test_a_damaged_log_is_refused(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"format": 1}\n[]\n{"step": 1}\n')
    with pytest.raises(ValueError, match="damaged at line 2"):
        read_log(tmp_path)
