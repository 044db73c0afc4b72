PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ENGINE ?= polars
MINUTES ?= 15

# Many tests start a process, and each would compile the library anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-r docs fuzz demo serve lint bench compare clean

test: $(VENV)/.test $(if $(ALL)$(CI),$(VENV)/.spark $(VENV)/.test-api)
	$(BIN)/python -m pytest -q -n 2 --dist loadgroup

test-r: $(VENV)/.service
	RETICULATE_PYTHON="$(abspath $(BIN))/python" r/check.sh

docs: $(VENV)/.docs
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/mkdocs build --strict

fuzz: $(VENV)/.test $(if $(filter spark,$(ENGINE)),$(VENV)/.spark)
	PYTHONPATH=tests $(BIN)/python -m engines.fuzz.outcomes $(ENGINE) $(MINUTES)

demo: $(VENV)/.core
	$(BIN)/python examples/demo.py

serve: $(VENV)/.service
	$(BIN)/reticent serve --demo --sql-port 8401

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.test $(VENV)/.spark
	$(BIN)/python benchmarks/run.py $(ONLY)

compare: $(VENV)/.core
	PYTHONPATH="$(CURDIR)/benchmarks" $(BIN)/python benchmarks/compare/run.py $(ONLY)

clean:
	rm -rf .venv* benchmarks/.cache build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.docs $(VENV)/.test $(VENV)/.test-api $(VENV)/.lint $(VENV)/.service $(VENV)/.spark: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@
