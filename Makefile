# Needs only Python 3.11 or newer: uv and Node are installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# --inexact keeps uv itself, and whatever else you have installed.
SYNC := $(BIN)/uv sync --frozen --inexact --compile-bytecode --python $(BIN)/python
# An editable install copies these instead of linking them, so a change needs a new install.
COPIED := $(wildcard extension/*.json notebooks/*) $(shell find extension/src -type f)

.PHONY: setup lab test lint bench faults

setup: .venv/installed

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'uv>=0.14,<0.15'

.venv/installed: pyproject.toml uv.lock $(COPIED) | $(BIN)/uv
	$(SYNC) --reinstall-package net-workbench
	@touch $@

lab: setup
	@mkdir -p workspace
	cd workspace && ../$(BIN)/workbench lab $(ARGS)

lint: setup
	$(BIN)/uv lock --check
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/npm --prefix extension run check

test: lint
	$(BIN)/python -m pytest -n 2 $(ARGS)
	home=$$(mktemp -d) && trap 'rm -rf "$$home"' EXIT && \
		WORKBENCH_HOME=$$home $(BIN)/python -m pytest --nbval-lax --nbval-current-env notebooks

bench: setup
	$(SYNC) --group bench
	$(BIN)/python -m benchmarks $(ARGS)

faults: setup
	$(BIN)/python -m pytest tests/faults --long
