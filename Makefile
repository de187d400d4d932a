# Every target sets up what it needs in .venv. Choose the interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := .venv/bin
ARGS ?=
PYTHONS ?= $(PYTHON)

.PHONY: run test test-install test-wine lint format golden bench

# `make run ARGS="--diff path/to/project"`. With no ARGS, previews the fix of an example.
# Findings (exit code 1) fail the target only with --check.
run: .venv/.installed
	@$(BIN)/safeify $(or $(ARGS),--diff --no-cache docs/example) $(if $(filter --check,$(ARGS)),,|| test $$? -eq 1)

test: .venv/.installed-dev
	$(BIN)/python -m pytest -n auto $(ARGS)

# Downloads packages, and installs the last commit as well as a wheel of the work tree.
test-install: .venv/.installed-dev
	$(BIN)/python -m pip install --quiet pipx pre-commit uv
	PATH="$$PATH:$(CURDIR)/$(BIN)" INSTALL_PYTHONS="$(PYTHONS)" $(BIN)/python -m pytest tests/test_install.py $(ARGS)

# On a Windows Python under Wine, which tests/wine.sh installs. Needs wine and micromamba.
test-wine: .venv/.installed
	PYTHON=$(BIN)/python tests/wine.sh $(or $(ARGS),tests/command tests/sources tests/test_golden.py)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: .venv/.installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Rewrites the expected files and the examples of --explain; review them with `git diff`.
golden: .venv/.installed-dev
	UPDATE_GOLDEN=1 $(BIN)/python -m pytest tests/test_golden.py tests/command/test_explain.py $(ARGS)

bench: .venv/.installed-dev
	$(BIN)/python benchmarks/speed.py $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "safeify needs Python 3.10 or later: set PYTHON")'
	@$(PYTHON) -m venv .venv

# Set-up talks on stderr, so that `make run ARGS=--diff > fix.patch` holds only the diff.
.venv/.installed: pyproject.toml | $(BIN)/python
	@echo "Installing safeify into .venv" >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable . >&2
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	@echo "Installing safeify and its test dependencies, torch among them, into .venv" >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]' >&2
	@touch $@ .venv/.installed
