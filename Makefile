PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# Built in .venv and in one folder, so that only the C++ files that changed are compiled again.
EDITABLE := $(INSTALL) --no-build-isolation --config-settings build-dir=build/native --editable
NATIVE := CMakeLists.txt $(shell find native)
PYTEST := $(BIN)/python -m pytest -q

# Packages are compiled to bytecode as they are first imported, which is quicker than all at once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-slow lint wheel-check native-check gpu-check

demo: .venv/.run
	$(BIN)/python -m jaxrl.evaluate demo-breakout runs/demo --samples 12 \
		--mv_samples 24 --mv_return_samples 8 --eval_horizons 1,3,10,30,100
	$(BIN)/python -m jaxrl diagnose runs/demo runs/demo-diagnosis --samples 2 --trials 24 --clips 2 \
		--robustness 0

test: .venv/.dev
	$(PYTEST) --numprocesses auto --maxprocesses 4 --dist loadfile

test-slow: .venv/.dev
	$(PYTEST) -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(filter %.cpp %.h,$(NATIVE))
	echo $(filter %.cpp,$(NATIVE)) | xargs -n 1 -P 4 $(BIN)/clang-tidy --quiet -p build/native

docs: .venv/.dev
	$(BIN)/mkdocs build

wheel-check: .venv/.dev
	bash .ci/check-wheel

native-check: .venv/.dev
	bash .ci/check-native

# It installs JAX for CUDA 12. EXTRA=cuda13 or EXTRA=tpu chooses another.
EXTRA ?= cuda
gpu-check: .venv/.tools
	$(EDITABLE) '.[$(EXTRA),envpool]'
	$(BIN)/python -m benchmarks.accelerator

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.tools: constraints.txt | $(BIN)/python
	$(INSTALL) cmake jaxlib nanobind ninja scikit-build-core wheel  # rliable is built with wheel.
	touch $@

.venv/.run: pyproject.toml .venv/.tools $(NATIVE)
	$(EDITABLE) .
	touch $@

.venv/.dev: pyproject.toml .venv/.tools $(NATIVE)
	$(EDITABLE) '.[dev]'
	$(INSTALL) --no-deps gymnax  # It asks for an older Gymnasium than it needs.
	touch .venv/.run $@
