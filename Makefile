# Each target creates the environment that it needs. Choose the interpreter with `make demo PYTHON=python3.12`.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 2
BIN := $(VENV)/bin
# pip would compile every module, one after another. Python compiles the few that are used, if it may keep them.
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench bench-long

demo: $(VENV)/.installed
	$(BIN)/python -m ads6311 demo

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs every benchmark, then fails if any missed its target.
bench: $(VENV)/.installed-dev
	@missed=; for script in benchmarks/*.py; do \
		echo; echo "== $$script"; $(BIN)/python $$script || missed="$$missed $$script"; \
	done; \
	test -z "$$missed" || { echo; echo "Missed a target:$$missed"; exit 1; }

# The same with the ten-minute soak, every unit of the station, and more cuts of a firmware update.
bench-long: export BENCH_LONG := 1
bench-long: bench

# The pip that comes with Python resolves these packages much more slowly than a new one.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "ads6311 needs Python 3.11 or later. Name one, as in: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --upgrade pip

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $(VENV)/.installed $@
