import collections
import os

import hypothesis
import pytest

from jaxrl.cli.main import main

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")
os.environ.setdefault("MPLBACKEND", "Agg")


class Ran(collections.namedtuple("Ran", "code out err")):
    def refused(self, *phrases):
        """Assert that this was bad input: exit code 2 and one line that names the cause."""
        errors = [line for line in self.err.splitlines() if line.startswith("error:")]
        assert self.code == 2, self
        assert len(errors) == 1 and "Traceback" not in self.err, self.err
        for phrase in phrases:
            assert phrase in errors[0]


@pytest.fixture
def cli(capsys):
    """Run `python -m jaxrl ARGS...` in this process."""

    def run(*args):
        capsys.readouterr()
        code = main([str(arg) for arg in args])
        return Ran(code, *capsys.readouterr())

    return run
