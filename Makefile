PYTHON ?= python3
BIN := .venv/bin

# Many tests start the program anew, which would then compile NumPy, SciPy and Numba from source each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint

demo: .venv/installed
	$(BIN)/robot-bridge demo

test: lint
	$(BIN)/pytest -n auto --dist worksteal -m 'not slow'

test-all: lint types-win32 types-darwin
	$(BIN)/pytest -n auto --dist worksteal

lint: types-linux
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

types-%: .venv/installed-dev
	$(BIN)/mypy --platform $* --cache-dir .mypy_cache/$*

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 --editable '.[dev,train]'
	touch $@ .venv/installed
