PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
TRAFFIC := $(CURDIR)/.cache/traffic

.PHONY: demo test lint conformance chaos bench docs install

demo: $(READY)
	$(BIN)/pickwick demo

install: $(READY)

# The suite records its traffic with the sandbox, for `conformance`.
test: $(READY)
	rm -rf "$(TRAFFIC)" && mkdir -p "$(TRAFFIC)"
	PICKWICK_TRAFFIC="$(TRAFFIC)" $(BIN)/pytest -q -n 3

conformance: test
	$(BIN)/python -m tests.conformance "$(TRAFFIC)"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: $(READY)
	$(BIN)/python -m tests.chaos $(ARGS)

docs: $(READY)
	$(BIN)/python -m tests.docs.references

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("Pickwick needs Python 3.11 or newer: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
