PYTHON ?= python3
BIN := .venv/bin

# Many tests start the program anew, which would then compile NumPy, SciPy and Numba from source each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint

demo: .venv/installed
	$(BIN)/robot-bridge demo

test:
	$(MAKE) --jobs=2 lint .venv/compiled
	$(BIN)/pytest -n auto --dist loadfile -m 'not slow'

test-all:
	$(MAKE) --jobs=2 lint types-win32 types-darwin .venv/compiled
	$(BIN)/pytest -n auto --dist loadfile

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

# uv installs several times as fast. PyTorch comes by pip, whose settings may lead to its small CPU build.
.venv/installed-torch: | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --no-deps torch==2.13.0
	touch $@

.venv/installed-tools: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev]'
	touch $@

.venv/installed-dev: .venv/installed-torch .venv/installed-tools
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev,train]'
	touch $@ .venv/installed

# While mypy runs, and once. Otherwise each test process compiles the same Python files and Numba loops.
.venv/compiled: .venv/installed-dev
	$(BIN)/pytest --collect-only -qq > /dev/null
	$(BIN)/pytest -qq tests/identify/test_fit.py -k known_payload
	touch $@
