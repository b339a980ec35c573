PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
CONTRIB := $(wildcard contrib_drivers/*/pyproject.toml)
BENCH ?= *

.PHONY: demo setup test quick soak lint docs bench

demo: .venv/.core
	$(BIN)/python examples/demo.py

setup: .venv/.all
	.ci/install-debian-packages
	.ci/install-runsc

test: setup lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

quick: .venv/.all
	$(BIN)/pytest --numprocesses 2 -m "not slow"

soak: setup
	CYCLES=50 $(BIN)/pytest --numprocesses 2 -k "leaks_nothing or leak_nothing"

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	PYTHONPATH=tests $(BIN)/python -m support.generate

bench: setup
	@for file in tests/benchmarks/bench_$(BENCH).py; do PYTHONPATH=tests $(BIN)/python $$file || exit; done

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "forkenv needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.core: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/.all: pyproject.toml $(CONTRIB) | $(BIN)/uv
	$(INSTALL) --editable '.[all]' --group dev $(CONTRIB:%/pyproject.toml=--editable %)
	@touch $@
