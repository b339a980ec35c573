PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
CONTRIB := $(wildcard contrib_drivers/*/pyproject.toml)
BENCH ?= *
# PyTorch and what goes with it take gigabytes, so they are kept outside the checkout.
MODELS ?= $(HOME)/.cache/forkenv/models-venv
TORCH ?= torch
# Tests start thousands of processes, each of which would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: fork demo setup test thorough quick soak lint docs bench model-servers train blame-trials

demo: .venv/.core
	$(BIN)/python examples/demo.py

# It needs no root: a runsc that is missing goes into .venv.
fork: .venv/.sandbox
	PATH="$(abspath $(BIN)):$$PATH" .ci/install-runsc $(BIN)
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python examples/fork_a_shell.py

setup: .venv/.all .venv/openenv/.installed
	.ci/install-debian-packages
	.ci/install-runsc

test: setup .venv/agents/.codex lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not thorough"

thorough: setup agents
	$(BIN)/pytest --numprocesses 2 -m thorough

quick: .venv/.all
	$(BIN)/pytest --numprocesses 2 -m "not slow"

soak: setup
	CYCLES=50 $(BIN)/pytest --numprocesses 2 -k "leaks_nothing or leak_nothing or one_change"

.PHONY: guests lowest

# Other systems' tasks, in guests that take minutes to build.
guests: setup
	FORKENV_BUILD_GUESTS=1 $(BIN)/pytest tests/plugins/osworld/test_qemu.py \
		tests/plugins/gym_anything/test_image.py

# The quick tests, with each of our requirements at the lowest version that we allow.
# MiniWoB++ is left out, because it would raise Gymnasium above our floor.
lowest: CONTRIB := $(filter-out contrib_drivers/miniwob/%,$(CONTRIB))
lowest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --resolution lowest-direct --all-extras \
		--no-deps pyproject.toml --output-file .venv/lowest/floors.txt > /dev/null
	$(BIN)/uv pip install --quiet --python .venv/lowest --constraint .venv/lowest/floors.txt \
		--editable '.[all]' --group dev $(CONTRIB:%/pyproject.toml=--editable %)
	.venv/lowest/bin/pytest -m "not slow" --ignore tests/contrib_drivers/miniwob

.PHONY: every-time

# Each desktop solution many times over. LOAD is idle or busy; ROWS picks some, as in x11-calc.
ROUNDS ?= 30
LOAD ?= idle
JOBS ?= 1
every-time: setup
	PYTHONPATH=tests $(BIN)/python tests/release/every_time.py --rounds $(ROUNDS) --load $(LOAD) \
		--jobs $(JOBS) $(ROWS)

.PHONY: lasting

# JupyterLab, PostgreSQL, GIMP and Node, each resumed at every step. WORLDS picks some.
lasting: setup
	$(BIN)/python tests/release/lasting.py $(WORLDS)

.PHONY: old-runs

old-runs: setup
	PYTHONPATH=tests $(BIN)/python tests/release/old_runs.py

.PHONY: apps

# Each task of the real applications, on five seeds. APPS chooses, as in APPS='--app wiki --seeds 1'.
apps: setup
	$(BIN)/python examples/apps/prove.py $(APPS)

.PHONY: agents

# The installed agents of examples/harness, in the versions that its recipes were tried with.
NPM_INSTALL := npm install --silent --no-audit --no-fund --ignore-scripts --prefix .venv/agents
agents: .venv/agents/.codex .venv/agents/.claude-code .venv/agents/.mini

.venv/agents/.codex: | setup
	$(NPM_INSTALL) @openai/codex@0.177.4
	@touch $@

.venv/agents/.claude-code: | setup
	$(NPM_INSTALL) @anthropic-ai/claude-code@2.1.358
	@touch $@

.venv/agents/.mini: | setup
	$(BIN)/uv pip install --quiet --compile-bytecode --python /usr/bin/python3 \
		--target .venv/agents/mini mini-swe-agent==2.4.6
	@touch $@

.PHONY: frameworks

# Inspect and Harbor on our sandbox, where they have only loopback. Harbor needs Python 3.12.
FRAMEWORKS_PYTHON ?= python3.12
frameworks: .venv/frameworks/.installed | setup
	$(BIN)/forkenv image build conformance --package adduser
	HARBOR_TELEMETRY=0 LITELLM_LOCAL_MODEL_COST_MAP=True bwrap --dev-bind / / --unshare-net \
		--die-with-parent .venv/frameworks/bin/pytest tests/frameworks/in_*.py

.venv/frameworks/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --no-python-downloads --python $(FRAMEWORKS_PYTHON) .venv/frameworks
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/frameworks --editable '.[gvisor]' \
		harbor==0.26.0 inspect-ai==0.3.299 pytest pytest-timeout
	@touch $@

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	PYTHONPATH=tests $(BIN)/python -m support.generate
	PYTHONPATH=tests $(BIN)/python -m support.site

.PHONY: pictures

pictures: setup
	PYTHONPATH=tests $(BIN)/python tests/plugins/viewer/draw_picture.py
	PYTHONPATH=tests $(BIN)/python tests/examples/draw_forks.py

bench: setup agents
	@for file in tests/benchmarks/bench_$(BENCH).py; do PYTHONPATH=tests $(BIN)/python $$file || exit; done

# The model agent on llama.cpp, whose llama-server must be on the PATH, and on `transformers serve`.
model-servers: setup agents $(MODELS)/.installed
	MODELS=$(MODELS) $(BIN)/pytest tests/plugins/model/on_real_servers.py

train: $(MODELS)/.installed
	$(MODELS)/bin/pip install --quiet .
	$(MODELS)/bin/python examples/training/grpo.py --out runs/grpo-$$(date +%Y%m%d-%H%M%S)

blame-trials: .venv/.all
	PYTHONPATH=tests $(BIN)/python tests/plugins/batch/blame_trials.py

$(MODELS)/.installed:
	$(PYTHON) -m venv $(MODELS)
	$(MODELS)/bin/pip install --quiet '$(TORCH)' 'trl>=1.20' 'transformers[serving]' gguf num2words pillow
	@touch $@

# OpenEnv's client needs an older mcp than our extra does, so it has an environment of its own.
.venv/openenv/.installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/openenv
	$(BIN)/uv pip install --quiet --python .venv/openenv/bin/python 'openenv>=0.10' --editable .
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "forkenv needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.core: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/.sandbox: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[gvisor]'
	@touch $@

.venv/.all: pyproject.toml $(CONTRIB) | $(BIN)/uv
	$(INSTALL) --editable '.[all]' --group dev $(CONTRIB:%/pyproject.toml=--editable %)
	$(BIN)/python -m compileall -q core plugins
	@touch $@
