PYTHON ?= python3
BIN := .venv/bin
REDIS := $(CURDIR)/.venv/redis
# The lock file pins every version; pyproject.toml says which packages are needed.
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock

.PHONY: install demo test lint proto lock redis

install: .venv/installed

demo: .venv/installed
	$(BIN)/python examples/make_graph.py runs/demo-graph
	$(BIN)/pasca search runs/demo-graph --trials 20

test: .venv/installed-dev redis
	PATH="$$PATH:$(REDIS)/bin" $(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

proto: .venv/installed-dev
	$(BIN)/python -m grpc_tools.protoc -I proto --python_out=services --pyi_out=services \
		--grpc_python_out=services proto/pasca/rpc/worker.proto

# Pins what .venv holds now. Upgrade packages there first.
lock:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock

# The tests start real Redis servers, from the system or from conda-forge.
redis:
	@if command -v redis-server >/dev/null || test -x $(REDIS)/bin/redis-server; then :; \
	elif test "$$(id -u)" = 0 && command -v apt-get >/dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq redis-server; \
	elif command -v micromamba >/dev/null; then \
		micromamba create -q -y -p $(REDIS) -c conda-forge redis-server; \
	else echo "The tests need redis-server 7 or later: install it, or micromamba."; exit 1; fi

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch .venv/installed $@
