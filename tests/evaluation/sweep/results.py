import json

import numpy as np


def contents(root):
    """All that a tree of results holds, less how and when it was played."""
    found = {}
    for path in sorted(root.rglob("*")):
        name = str(path.relative_to(root))
        if path.suffix == ".npz":
            with np.load(path) as arrays:
                found[name] = {key: (a.dtype, a.shape, a.tobytes()) for key, a in arrays.items()}
        elif path.name in ("summary.json", "settings.json"):
            found[name] = json.loads(path.read_text())
            for key in ("seconds", "steps_played"):
                found[name].pop(key, None)
    return found
