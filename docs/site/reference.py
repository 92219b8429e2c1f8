"""MkDocs hooks that write the API reference from docstrings, and the commands' page from --help."""

import argparse
import importlib
import inspect
import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any

from jaxrl.cli.main import COMMANDS
from jaxrl.cli.parser import Parser

# Each public module, with the names outside its `__all__` that its functions take or return.
MODULES = {
    "jaxrl": [
        "data.result.Result",
        "data.episode.Episode",
        "evaluation.settings.EvaluationSettings",
        "audit.settings.AuditSettings",
        "audit.run.Audit",
        "evaluation.checking.findings.Check",
        "diagnosis.run.Diagnosis",
        "diagnosis.comparing.run.Comparison",
        "evaluation.replay.Replay",
        "data.compressed.CompressedFrames",
    ],
    "jaxrl.envs": [],
    "jaxrl.atari": [],
    "jaxrl.atari.digits": [],
    "jaxrl.integrations.envpool": [],
    "jaxrl.integrations.gymnasium": [],
    "jaxrl.integrations.gymnax": [],
    "jaxrl.integrations.sb3": [],
    "jaxrl.returns": [],
    "jaxrl.stats": [],
    "jaxrl.report": [],
    "jaxrl.training": ["run.TrainResult"],
    "jaxrl.data.buffers": [],
    "jaxrl.data.trajectories": [],
    "jaxrl.data.dqn_replay": [],
    "jaxrl.data.exports": [],
    "jaxrl.data.memories": [],
    "jaxrl.studies.shift": [
        "results.Evaluation",
        "endless.start",
        "endless.step",
        "endless.observe",
    ],
    "jaxrl.studies.imitation": ["dataset.Dataset", "probing.Probe"],
    "jaxrl.studies.voting": ["maps.DecisionMap"],
}


def public_names(name: str) -> Iterator[tuple[str, str, Any]]:
    """For each public name of a module: how to spell it, where it is defined, and the thing."""
    module = importlib.import_module(name)
    things = {each: getattr(module, each) for each in module.__all__}
    things |= {each: pkgutil.resolve_name(f"{name}.{each}") for each in MODULES[name]}
    for each, thing in things.items():
        if inspect.isclass(thing) or inspect.isroutine(thing):
            yield each, f"{thing.__module__}.{thing.__qualname__}", thing
        elif not inspect.ismodule(thing):
            home = getattr(module, "_HOMES", {}).get(each)
            yield each, ".".join(filter(None, (name, home, each))), thing


def _module_page(name: str) -> str:
    parts = [f"# {name}", inspect.getdoc(importlib.import_module(name)) or ""]
    for spelling, home, thing in public_names(name):
        options = f"heading: {spelling}, toc_label: {spelling}"
        parts.append(f"::: {home}\n    options: {{{options}}}")
        if isinstance(thing, Mapping):
            parts.append(f"Keys: {', '.join(f'`{key}`' for key in thing)}.")
    return "\n\n".join(parts)


def _help(parser: argparse.ArgumentParser) -> Iterator[str]:
    inner = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    for each in inner[0].choices.values() if inner else ():
        yield from _help(each)
    if not inner:
        yield f"## {parser.prog}\n\n```text\n{parser.format_help()}```"


def _commands_page() -> str:
    parts = ["# Commands", "`jaxrl COMMAND` and `python -m jaxrl COMMAND` are the same."]
    for name, summary in COMMANDS.items():
        parser = Parser(prog=f"jaxrl {name}", description=summary)
        importlib.import_module(f"jaxrl.cli.{name}").configure(parser)
        parts += _help(parser)
    return "\n\n".join(parts)


def on_config(config: Any) -> None:
    modules = [{name: f"api/{name}.md"} for name in MODULES]
    config.nav.append({"API reference": ["api/commands.md", *modules]})


def on_files(files: Any, config: Any) -> None:
    from mkdocs.structure.files import File

    pages = {"commands": _commands_page()} | {name: _module_page(name) for name in MODULES}
    for name, text in pages.items():
        files.append(File.generated(config, f"api/{name}.md", content=text))
