"""The C++ runs clean under AddressSanitizer and UBSan. This builds it again, and needs GCC."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = Path(sys.executable).parent
SHORT = ["tests/console/test_fuzz.py", "tests/test_native.py"]
LONG = {
    "fuzz": ["-m", "", "tests/console/test_fuzz.py"],
    "console": ["tests/console/test_parity.py", "tests/console/test_rules.py"],
    "episodes": [
        f"tests/atari/test_{name}.py" for name in ("native_lanes", "native_camera", "environment")
    ],
    "network": ["tests/rollout/test_reuse.py", "tests/training/test_gradients.py"],
}
WITH_THIS_BUILD = """
import importlib.util, sys, pytest
spec = importlib.util.spec_from_file_location("jaxrl._native", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
sys.exit(pytest.main(["-q", "-x", "--capture=sys", *sys.argv[2:]]))
"""


def run(*command, **options):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[:6000]
    return done.stdout


@pytest.fixture(scope="module")
def extension():
    build = ROOT / "build" / "sanitized"
    settings = "-DJAXRL_SANITIZE=ON", "-DJAXRL_STRICT=ON", f"-DPython_EXECUTABLE={sys.executable}"
    run(TOOLS / "cmake", "-B", build, "-DCMAKE_CXX_COMPILER=g++", *settings)
    run(TOOLS / "cmake", "--build", build, "--parallel", str(os.cpu_count()))
    (path,) = build.glob("_native*.so")
    assert b"__asan_report" in path.read_bytes() and b"__ubsan_handle" in path.read_bytes()
    return path


@pytest.mark.parametrize(
    "tests",
    [
        pytest.param(SHORT, id="short"),
        *(pytest.param(tests, id=name, marks=pytest.mark.slow) for name, tests in LONG.items()),
    ],
)
def test_nothing_is_reported(extension, tests):
    # The sanitizer must find C++'s runtime already loaded, or it cannot follow exceptions.
    libraries = [run("g++", f"-print-file-name={name}.so") for name in ("libasan", "libstdc++")]
    settings = {
        "LD_PRELOAD": " ".join(map(str.strip, libraries)),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python leaves much for the system to free.
    }
    run(sys.executable, "-c", WITH_THIS_BUILD, extension, *tests, env=os.environ | settings)
