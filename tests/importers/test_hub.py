"""`hf://`, through the real client and a small local server that stands in for the Hub."""

import hashlib
import http.server
import json
import threading
import urllib.parse

import numpy as np
import pytest
from huggingface_hub import constants

import jaxrl
from jaxrl.evaluation.sweep.entries import find_entries
from jaxrl.evaluation.sweep.settings import Sweep
from tests.importers.foreign_files import flax_dqn, write_flax

COMMIT, REPOSITORY = "ab" * 20, "someone/ALE-Breakout-v5-dqn_atari_jax-seed1"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = urllib.parse.unquote(self.path.partition("?")[0]), self.server.files
        name = path.split("/", 5)[-1]
        if path.startswith(f"/api/models/{REPOSITORY}/tree/"):
            body = json.dumps(
                [
                    {"type": "file", "path": name, "size": len(data), "oid": digest(data)}
                    for name, data in files.items()
                ]
            ).encode()
        elif path.startswith(f"/api/models/{REPOSITORY}"):
            listed = [{"rfilename": name} for name in files]
            body = json.dumps({"id": REPOSITORY, "sha": COMMIT, "siblings": listed}).encode()
        elif path.startswith(f"/{REPOSITORY}/resolve/") and name in files:
            body = files[name]
            self.server.fetched.add(name)
        else:
            return self.send_error(404)
        self.send_response(200)
        headers = {"Content-Length": len(body), "ETag": digest(body), "X-Repo-Commit": COMMIT}
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def digest(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            **{"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_TELEMETRY": True},
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        server.fetched, server.files = set(), {"replay.mp4": b"1", "train_eval_metrics.zip": b"2"}
        for seed, name in enumerate(("dqn.cleanrl_model", "early/dqn.cleanrl_model")):
            server.files[name] = write_flax(tmp_path / "made", flax_dqn(seed=seed)).read_bytes()
        server.files |= {"args.yml": b"seed: 1", "early/config.yml": b"seed: 2"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_repository_gives_its_agent_and_only_the_files_that_it_needs(hub):
    agent = jaxrl.load_agent(f"hf://{REPOSITORY}")

    assert hub.fetched == {"dqn.cleanrl_model", "args.yml"}
    assert (agent.game, agent.protocol.frame_skip) == ("breakout", 16)
    assert agent.source == f"hf://{REPOSITORY}@{COMMIT}/dqn.cleanrl_model"
    assert jaxrl.load_agent(agent.source).sha256 == agent.sha256


def test_one_file_comes_with_the_settings_beside_it(hub):
    agent = jaxrl.load_agent(f"hf://{REPOSITORY}/early/dqn.cleanrl_model")

    assert hub.fetched == {"early/dqn.cleanrl_model", "early/config.yml"}
    assert agent.sha256 != jaxrl.load_agent(f"hf://{REPOSITORY}").sha256


@pytest.mark.parametrize("revision", ["refs/pr/3", "my%2Fbranch"])
def test_the_clients_own_forms_of_address_work(hub, revision):
    agent = jaxrl.load_agent(f"hf://models/{REPOSITORY}@{revision}/early/dqn.cleanrl_model")

    assert agent.source == f"hf://{REPOSITORY}@{COMMIT}/early/dqn.cleanrl_model"


@pytest.mark.parametrize("file", ["", "/agent.onnx"])
def test_an_onnx_model_comes_with_its_weights(hub, tmp_path, file):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["": 17]>
        agent (uint8[N, 4, 84, 84] pixels) => (float[N, 4] logits) {
            floats = Cast<to = 1>(pixels)
            means = ReduceMean<axes = [2, 3], keepdims = 0>(floats)
            logits = MatMul(means, weights)
        }"""
    )
    weights = np.eye(4, dtype=np.float32) / 255
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    made = tmp_path / "agent.onnx"
    onnx.save(model, made, save_as_external_data=True, location="agent.onnx.data", size_threshold=0)
    hub.files = {path.name: path.read_bytes() for path in tmp_path.glob("agent.*")}

    agent = jaxrl.load_agent(f"hf://{REPOSITORY}{file}")

    assert agent.sha256 == jaxrl.load_agent(made, game="Breakout").sha256


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://someone", "hf://OWNER/REPO"),
        ("hf://someone/else", "cannot download hf://someone/else"),
        (f"hf://{REPOSITORY}/final.zip", "no file final.zip"),
        (f"hf://{REPOSITORY}/replay.mp4", "not a checkpoint"),
    ],
)
def test_a_wrong_address_gets_one_message(hub, cli, address, cause):
    cli("evaluate", address).refused(cause)


def test_a_sweep_takes_an_address_as_it_is(tmp_path):
    (entry,) = find_entries(Sweep(checkpoints=(f"hf://{REPOSITORY}",), output=str(tmp_path)))

    assert (entry.checkpoint, entry.label) == (f"hf://{REPOSITORY}", f"hf/{REPOSITORY}")
