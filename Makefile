PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest -q

# Packages are compiled to bytecode as they are first imported, which is quicker than all at once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint wheel-check

demo: .venv/.run
	$(BIN)/python -m jaxrl.evaluate demo-breakout runs/demo --samples 12 \
		--mv_samples 24 --mv_return_samples 8 --eval_horizons 1,3,10,30,100
	$(BIN)/python -m jaxrl.evaluate video runs/demo runs/demo.mp4

test: .venv/.dev
	$(PYTEST) --numprocesses auto --maxprocesses 4 --dist loadfile

test-slow: .venv/.dev
	$(PYTEST) -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: .venv/.dev
	bash .ci/check-wheel

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch .venv/.run $@
