"""`FILE.py:FUNCTION`: the user's own code, which they have asked us to run."""

import contextlib
import functools
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jaxrl.errors import InputError, require

_REFERENCE = re.compile(r"(.+\.py)(?::(\w*))?")


def is_reference(name: str) -> bool:
    return bool(_REFERENCE.fullmatch(name))


def split_reference(name: str) -> tuple[str, str]:
    """The file, and `:FUNCTION` if it is there. Any other name is all file."""
    match = _REFERENCE.fullmatch(name)
    return (match[1], name[match.end(1) :]) if match else (name, "")


@contextlib.contextmanager
def imported(reference: str, *, example: str) -> Iterator[Callable[..., Any]]:
    """The function, whose failures are refusals. It can import the modules beside its file."""
    file, name = split_reference(reference)
    path, name = Path(file).expanduser().resolve(), name.removeprefix(":")
    require(path.is_file(), f"{file} does not exist")
    require(name, f"name the function to call, as in {file}:{example}")
    with _neighbours_of(path):
        with _running(reference, path):
            function: Any = getattr(_execute(path), name, None)
        require(callable(function), f"{file} has no function {name}")

        @functools.wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            with _neighbours_of(path), _running(reference, path):
                return function(*args, **kwargs)

        yield guarded


def _execute(path: Path) -> Any:
    import cloudpickle

    spec = importlib.util.spec_from_file_location(f"jaxrl_user_{path.stem.replace('.', '_')}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    cloudpickle.register_pickle_by_value(module)  # Other processes cannot import it by name.
    spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def _running(reference: str, path: Path) -> Iterator[None]:
    """Their code may fail in any way, and what it prints must not mix with `--json`."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except SystemExit:
        raise InputError(
            f'{reference} exited; put its script under `if __name__ == "__main__":`'
        ) from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"{reference} failed{where}: {type(error).__name__}: {error}") from error


@contextlib.contextmanager
def _neighbours_of(path: Path) -> Iterator[None]:
    """Let the file import the modules beside it, and then forget them.

    Being forgotten, they are pickled by value, so they reach workers on other machines. And the
    next agent's `model.py`, in another folder, is not mistaken for this one's.
    """
    folder, known = path.parent, set(sys.modules)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        homes = {name: name.partition(".")[0] for name in sys.modules.keys() - known}
        beside = {home for home in set(homes.values()) - known if _is_beside(home, folder)}
        sys.path.remove(str(folder))
        for name, home in homes.items():
            if home in beside:
                del sys.modules[name]


def _is_beside(name: str, folder: Path) -> bool:
    module = sys.modules.get(name)
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return str(folder / f"{name}.py") in places or str(folder / name) in places
