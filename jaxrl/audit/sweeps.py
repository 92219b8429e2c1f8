"""Audit each cell of a finished sweep, so that a report can plot bias over training."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxrl import own_code
from jaxrl.audit.plan import plan_audit
from jaxrl.audit.run import audit_result
from jaxrl.audit.settings import AuditSettings
from jaxrl.data.result import load_result
from jaxrl.errors import InputError
from jaxrl.evaluation.run import evaluated
from jaxrl.evaluation.stored import plan_again
from jaxrl.importers.load import load_agent
from jaxrl.rollout.engine import Engine
from jaxrl.rollout.execution import Execution


def audit_cells(
    table: dict[str, Any], settings: AuditSettings, machine: Execution, *, progress: bool = False
) -> Iterator[dict[str, Any]]:
    """Yield each row of `run_sweep`'s table, with its `verdict`, or as failed if it has none."""
    with Engine(machine) as engine:
        for cell in table["cells"]:
            if cell["status"] != "done":
                yield cell
                continue
            try:
                verdict = _audit(cell, Path(table["output"]), settings, engine, progress)
            except InputError as error:
                yield cell | {"status": "failed", "error": f"it cannot be audited: {error}"}
                continue
            if progress:
                print(f"{cell['checkpoint']}: {verdict}", file=sys.stderr)
            yield cell | {"verdict": verdict}


def _audit(
    cell: dict[str, Any], root: Path, settings: AuditSettings, engine: Engine, progress: bool
) -> str:
    own_env = cell["env"] if own_code.is_reference(cell["env"] or "") else None
    stored = load_result(root / cell["folder"], env=own_env)
    agent = load_agent(cell["checkpoint"], env=stored.setup.env)
    backend = stored.parts.played.backend or "auto"
    plan = plan_again(stored, agent, samples=len(stored.scores), backend=backend)
    audit = plan_audit(plan, settings)
    with evaluated(plan, engine, stored.folder, progress=False) as result:
        return repr(audit_result(result, plan, audit, engine, formats=(), progress=progress))
