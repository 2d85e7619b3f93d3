PYTHON ?= python3
# Each has a control plane of its own.
WORKERS ?= 2
BIN := .venv/bin

.PHONY: demo test test-faults lint manifests

demo: .venv/installed
	@$(BIN)/kubemolt demo

test: .venv/installed
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadfile $(ARGS)

test-faults: .venv/installed
	KUBEMOLT_FAULTS=all $(BIN)/pytest tests/cluster/test_faults.py $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

manifests: .venv/installed
	$(BIN)/python -m kubemolt.runtime.generate .

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
