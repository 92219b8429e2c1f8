"""The examples in the README and the manual work."""

import ast
import importlib
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

from jaxrl.cli.main import COMMANDS
from jaxrl.cli.parser import Parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These two need no file of the reader's, so they are run from top to bottom.
WALKS = [ROOT / "README.md", ROOT / "docs" / "index.md"]
SMALLER = {
    "evaluate": "--samples 2 --max-frames 40 --mv-samples 2",
    "audit": "--samples 2 --states 2 --futures 2",
    "video": "--steps :3",
    "sweep": "--samples 2 --max-frames 40",
    "diagnose": "--samples 1 --max-frames 200 --budget 100 --futures 2 --clips 0 --robustness 0"
    " --trials 4",
    "report": "--resamples 100",
}
_EXAMPLE = re.compile(
    r"^```python\n(?P<code>(?s:.*?))^```"
    r"|^cat > (?P<file>\S+) <<END\n(?P<text>(?s:.*?))^END"
    r"|^(?: {4})?(?:python -m )?jaxrl[ .](?P<command>\w+ .*)",
    re.MULTILINE,
)


def examples(page):
    """Each block of Python as text, and each jaxrl command as a list of words."""
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    for match in _EXAMPLE.finditer(text):
        if match["code"]:
            yield match["code"]
        elif match["file"]:
            yield f"import pathlib; pathlib.Path({match['file']!r}).write_text({match['text']!r})"
        elif match["command"].split()[0] in COMMANDS:
            yield shlex.split(match["command"], comments=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_flag_and_name_in_an_example_exists(page):
    for example in examples(page):
        if isinstance(example, list):
            parser = Parser()
            importlib.import_module(f"jaxrl.cli.{example[0]}").configure(parser)
            if "--help" not in example:
                parser.parse_args(example[1:])
            continue
        for node in ast.walk(ast.parse(example)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxrl"):
                for name in node.names:
                    pkgutil.resolve_name(f"{node.module}.{name.name}")
            elif isinstance(node, ast.Attribute) and re.fullmatch(
                r"jaxrl[.\w]+", ast.unparse(node)
            ):
                pkgutil.resolve_name(ast.unparse(node))


@pytest.mark.parametrize("small", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("page", WALKS, ids=lambda page: page.stem)
def test_the_first_pages_run_from_top_to_bottom(page, small, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, found = {}, list(examples(page))
    assert found
    for example in found:
        if isinstance(example, list):
            flags = SMALLER.get(" ".join(example[:2])) or SMALLER.get(example[0], "")
            ran = cli(*example, *flags.split() * small)
            assert ran.code == 0, ran.err
        else:
            shorter = re.sub(r"samples=\d+", "samples=2, max_steps=40", example)
            exec(shorter if small else example, names)
