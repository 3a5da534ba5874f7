PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
TRAFFIC := $(CURDIR)/.cache/traffic
FEATURES := audit ci cla commands labels notes picks tracker
# Each run records its traffic with the sandbox, for `conformance`.
PYTEST = rm -rf "$(TRAFFIC)/$@" && PICKWICK_TRAFFIC="$(TRAFFIC)/$@" \
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 3 --dist worksteal

.PHONY: demo test test-slow test-postgres lint conformance chaos bench docs install

demo: $(READY)
	$(BIN)/pickwick demo

install: $(READY)

test: $(READY)
	$(PYTEST) -m "not slow"

test-slow: $(READY)
	$(PYTEST) -m slow

test-postgres: $(READY)
	$(PYTEST) -m "not later_case" --postgres $(addprefix tests/,$(FEATURES))

conformance: test test-slow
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
