"""A way forward from a file that cannot be imported: its layers, and a short file to fill in."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from jaxrl.atari.games import game_in_path
from jaxrl.atari.protocol import Protocol
from jaxrl.errors import InputError
from jaxrl.importers import env_ids, gym_rules
from jaxrl.importers.foreign import Findings
from jaxrl.importers.given import Given
from jaxrl.settings import to_plain

OWN_CODE = "to score it, load it in your own code and evaluate that as FILE.py:FUNCTION"
_MAX_LAYERS = 40
_RUNS_CODE = "  # This runs code from the file."
_FLOATS = "divide_by=255,  # Leave this out if the network divides by 255 itself."

Shapes = Mapping[str, Sequence[int]]


def for_torch(cause: object, shapes: Shapes, path: Path, given: Given, weights: str) -> InputError:
    """`weights` is Python source for the state dict."""
    imports = "safetensors.torch" if weights.startswith("safetensors") else "torch"
    return _refusal(
        _with_layers(cause, shapes),
        [f"import jaxrl, {imports}", "from model import Network  # Your own class."],
        [f"module, weights = Network(), {weights}", "module.load_state_dict(weights)"],
        "from_torch",
        _arguments("module", path, given),
    )


def for_whole_module(
    cause: object, path: Path, given: Given, place: str, *, scripted: bool
) -> InputError:
    load = torch_load(path, place, runs_code=True)
    load = f"torch.jit.load({str(path)!r}, 'cpu'){_RUNS_CODE}" if scripted else load
    arguments = _arguments("module", path, given)
    return _refusal(cause, ["import jaxrl, torch"], [f"module = {load}"], "from_torch", arguments)


def for_sb3(cause: object, path: Path, algorithm: str, given: Given) -> InputError:
    """For a network that only the library can build. The rest is read from its file as before."""
    in_core = algorithm in ("PPO", "A2C", "DQN", "SAC", "TD3", "DDPG")
    package = "stable_baselines3" if in_core else "sb3_contrib"
    said = {
        "env": given.env if isinstance(given.env, str) else None,
        "env_options": to_plain(dict(given.env_options)),
        "statistics": given.statistics and str(given.statistics),
    }
    return _refusal(
        cause,
        [f"import jaxrl, {package}"],
        [
            f"path = {str(path)!r}",
            f"model = {package}.{algorithm}.load(path, device='cpu'){_RUNS_CODE}",
        ],
        "from_sb3",
        ["model, source=path,", *(f"{name}={value!r}," for name, value in said.items() if value)],
    )


def for_flax(cause: object, shapes: Shapes, path: Path, given: Given) -> InputError:
    return _refusal(
        _with_layers(cause, shapes),
        ["import flax, jaxrl, pathlib", "from model import Network  # Your own class."],
        [f"params = flax.serialization.msgpack_restore(pathlib.Path({str(path)!r}).read_bytes())"],
        "from_function",
        _arguments("Network().apply, params", path, given),
    )


def for_onnx(cause: object, path: Path, given: Given) -> InputError:
    arguments = _arguments(repr(str(path)), path, given)
    return _refusal(cause, ["import jaxrl"], [], "from_onnx", arguments)


def torch_load(path: Path, place: str, *, runs_code: bool) -> str:
    """Python source, to end a line with. `place` is the subscripts that lead into the file."""
    comment = _RUNS_CODE if runs_code else ""  # Before torch 2.6, the default was to run code.
    return f"torch.load({str(path)!r}, 'cpu', weights_only={not runs_code}){place}{comment}"


def _with_layers(cause: object, shapes: Shapes) -> str:
    """With the shape of each array but the biases."""
    layers = [
        f"{name.removesuffix('.weight')[:80]} {'×'.join(map(str, shape))}".strip()
        for name, shape in shapes.items()
        if not name.endswith("bias")
    ]
    more = f" and {len(layers) - _MAX_LAYERS} more" if len(layers) > _MAX_LAYERS else ""
    return (
        f"{cause}. Its layers are {', '.join(layers[:_MAX_LAYERS])}{more}" if layers else str(cause)
    )


def _arguments(network: str, path: Path, given: Given) -> list[str]:
    """What is known is filled in. What is not, and would change the score, is left to say."""
    named = None
    with contextlib.suppress(InputError):
        named = game_in_path(path)
    game, env = given.game or (named and named.game), given.env
    if game is None:
        with contextlib.suppress(InputError):
            env = env or env_ids.gymnasium_id(path, given, Findings())
    outputs = f'outputs={given.outputs!r},  # "q" for Q-values, or "logits" or "probabilities"'
    if game is None and isinstance(env, str):
        return [f"{network}, env={env!r},", f'{outputs}; or "action" or "gaussian".']
    rules = gym_rules.rules_of_id(named)
    return [
        f'{network}, game="{game}",' if game else f"{network}, game=None,  # Or env=, off Atari.",
        f'recipe="baselines", protocol={_source(rules)},  # The pixels and rules of its training.',
        _FLOATS,
        f"{outputs}.",
    ]


def _source(rules: Protocol | None) -> str:
    if rules is None or rules.name:
        return f'"{rules.name if rules else "sb3"}"'
    usual = vars(Protocol())
    changes = (f"{name}={value!r}" for name, value in vars(rules).items() if value != usual[name])
    return f"jaxrl.atari.Protocol({', '.join(changes)})"


def _refusal(
    cause: object, imports: list[str], body: list[str], constructor: str, arguments: list[str]
) -> InputError:
    """The file is a note, which the command line and a traceback both show under the message."""
    error = InputError(
        f"{cause}. To score it, build it with Agent.{constructor} and evaluate that as "
        "FILE.py:FUNCTION"
    )
    call = [f"return jaxrl.Agent.{constructor}(", *(f"    {line}" for line in arguments), ")"]
    lines = [*imports, "def make_agent():", *(f"    {line}" for line in (*body, *call))]
    heading = "# Fill this in, save it as agent.py, and evaluate agent.py:make_agent"
    error.add_note("\n".join([heading, *lines]))
    return error
