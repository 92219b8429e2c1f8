import os
import subprocess
import sys
from pathlib import Path

from tests.console.twins import needs_native


@needs_native
def test_sharded_games_equal_unsharded_ones_and_each_is_played_once():
    settings = {"JAX_NUM_CPU_DEVICES": "4", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    script = Path(__file__).with_name("sharded.py")
    ran = subprocess.run(
        [sys.executable, "-P", script], env=os.environ | settings, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
