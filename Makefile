PYTHON ?= python3
# Each has a control plane of its own.
WORKERS ?= 2
VERSIONS ?= 1.30.3 1.34.3
BIN := .venv/bin

.PHONY: demo picture bench test test-pods test-versions test-faults lint manifests

demo: .venv/installed
	@$(BIN)/kubemolt demo

picture: .venv/installed
	COLUMNS=116 $(BIN)/kubemolt demo --picture docs/demo.svg

test: .venv/installed
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadfile --no-loadscope-reorder $(ARGS)

# As root. The images are built outside the new namespaces, which have no network.
test-pods: .venv/installed
	PYTHONPATH=tests $(BIN)/python -m pods.images
	unshare --net --mount --pid --fork --mount-proc --kill-child --uts --ipc \
		sh -c '$(BIN)/pytest tests/pods "$$@"; exit $$?' sh $(ARGS)

test-versions:
	for version in $(VERSIONS); do KUBEMOLT_SANDBOX_KUBERNETES=$$version $(MAKE) test || exit; done

test-faults: .venv/installed
	KUBEMOLT_FAULTS=all $(BIN)/pytest tests/cluster/test_faults.py $(ARGS)

# With bytecode, as an installed wheel has.
bench: .venv/installed
	$(BIN)/python -m compileall -q operator
	PYTHONPATH=tests $(BIN)/python -m bench $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

manifests: .venv/installed
	$(BIN)/python -m kubemolt.cli.generate .

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q operator
	@touch $@
