"""`python -m jaxrl.evaluate ...`, the same as `python -m jaxrl evaluate ...`."""

import sys

from jaxrl.cli.main import run_command

if __name__ == "__main__":
    raise SystemExit(run_command("evaluate", sys.argv[1:], prog="python -m jaxrl.evaluate"))
