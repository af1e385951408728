PYTHON ?= python3
BIN := .venv/bin
# The lock file pins every version; pyproject.toml says which packages are needed.
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock

.PHONY: install demo test lint proto lock redis

install: .venv/installed

demo: .venv/installed
	$(BIN)/python examples/make_graph.py runs/demo-graph
	$(BIN)/pasca search runs/demo-graph --trials 20

test: .venv/installed-dev redis
	$(BIN)/pytest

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

# The tests start real Redis servers, some with TLS.
redis:
	@command -v redis-server >/dev/null && command -v openssl >/dev/null || { \
		test "$$(id -u)" = 0 && command -v apt-get >/dev/null && apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -y -qq redis-server openssl; } || { \
		echo "The tests need redis-server 7 or later and openssl, from your package manager."; \
		exit 1; }

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch .venv/installed $@
