VENV := .venv
BIN := $(VENV)/bin
LOCK := requirements.lock
# uv is several times as fast as pip, but ignores pip's configuration. INSTALLER=pip applies it.
INSTALLER ?= uv
# Bytecode is written at the first import, unless PYTHONDONTWRITEBYTECODE prevents that.
INSTALL_uv = $(BIN)/uv pip install --python $(BIN)/python \
	$(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)
INSTALL_pip = $(BIN)/pip install
INSTALL = $(or $(INSTALL_$(INSTALLER)),$(error INSTALLER must be uv or pip, not '$(INSTALLER)'))
COMPILE_LOCK = $(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal \
	--python $(BIN)/python --python-version 3.14 --no-annotate \
	--custom-compile-command 'make upgrade' --output-file $(LOCK)
NEWSREEL := $(BIN)/newsreel
DATA_OPTION = $(if $(DATA),--data '$(DATA)')
DEVICE_OPTION = $(if $(DEVICE),--device '$(DEVICE)')
SITE_OPTIONS = $(foreach site,$(SITE),--site '$(site)')

# A module's tests share their fixtures, so they stay in one worker.
PARALLEL ?= --numprocesses auto --maxprocesses 4 --dist loadfile

# Tests and benchmarks run programs by name, and ensure-program may link those into $(BIN).
export PATH := $(PATH):$(abspath $(BIN))

.PHONY: setup lock upgrade demo crawl features train refresh
.PHONY: test test-slow test-wheel lint bench gpu-check FORCE

setup: $(VENV)/.base
	@scripts/ensure-program $(VENV) ffmpeg

# The timestamp changes only when the environment is created or replaced.
$(VENV)/pyvenv.cfg: FORCE
	@scripts/ensure-venv $(VENV) '$(PYTHON)'

$(VENV)/.uv: $(VENV)/pyvenv.cfg
	$(INSTALL_pip) --quiet --constraint $(LOCK) uv
	@touch $@

$(VENV)/.base: $(VENV)/.uv pyproject.toml $(LOCK)
	$(INSTALL) --constraint $(LOCK) --editable '.[dev]'
	@touch $@

$(VENV)/.slow $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(INSTALL) --constraint $(LOCK) --editable '.[$*]'
	@touch $@

lock: $(VENV)/.uv
	$(COMPILE_LOCK)

upgrade: $(VENV)/.uv
	$(COMPILE_LOCK) --upgrade

demo: setup
	@$(NEWSREEL) demo $(DATA_OPTION) $(DEVICE_OPTION) $(ARGS)

crawl: setup
	@$(NEWSREEL) crawl $(SITE_OPTIONS) $(DATA_OPTION) $(ARGS)

refresh: setup
	@$(NEWSREEL) refresh $(SITE_OPTIONS) $(DATA_OPTION) $(DEVICE_OPTION) $(ARGS)

features train: setup
	@$(NEWSREEL) $@ $(DATA_OPTION) $(DEVICE_OPTION) $(ARGS)

test: setup
	$(BIN)/pytest -m 'not slow' $(PARALLEL) $(ARGS)

test-slow: setup $(VENV)/.slow
	@scripts/ensure-program $(VENV) chromium
	@scripts/ensure-program $(VENV) weed seaweedfs
	$(BIN)/pytest -m 'slow and not wheel' $(ARGS)

test-wheel: setup
	$(BIN)/pytest -m wheel $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup $(VENV)/.bench
	$(BIN)/python -m benchmarks $(DEVICE_OPTION) $(ARGS)

# No set-up: a GPU machine often has its own torch and no network. python3 is resolved outside the
# checkout, where .python-version does not redirect a pyenv shim.
SYSTEM_PYTHON = $(shell cd / && python3 -c 'import sys; print(sys.executable)')
gpu-check:
	'$(or $(PYTHON),$(wildcard $(BIN)/python),$(SYSTEM_PYTHON),python3)' -m extractors.gpu_check $(ARGS)
