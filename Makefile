# `make demo` and `make test` need only Python 3.15 or later. They build their own environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO_MODEL := local:ibm-granite/granite-3.3-2b-instruct
QUESTION := Our team of five runs one Postgres server, and reports slow it down every morning. \
Should we add a read replica or move the reports to a data warehouse?
OPTIONS := --option "Add a read replica" --option "Move the reports to a data warehouse"

.PHONY: demo test lint bench pins

demo: $(VENV)/local.installed
	@$(BIN)/concilio ask "$(QUESTION)" $(OPTIONS) --model "$${CONCILIO_MODEL:-$(DEMO_MODEL)}"

# The tests start hundreds of processes, which must not each compile the source again.
test: $(VENV)/dev.installed
	$(BIN)/python -m compileall -q src tests/support
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers get an environment of their own, so that their plug-ins stay out of the tests.
bench:
	@$(MAKE) --no-print-directory VENV=.venv-bench .venv-bench/bench.installed
	.venv-bench/bin/python -m benchmarks.speed $(ARGS)

# Rewrites the pinned versions after a change to the dependencies.
pins: $(VENV)/dev.installed
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.15 \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(VENV)/%.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--constraint constraints.txt --editable ".[$*]"
	@touch $@

.PRECIOUS: $(VENV)/%.installed

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv==0.14.1
