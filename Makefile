PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/base
	$(BIN)/sparsepe evaluate gallery:queue_network --states 1000000

test: .venv/test
	$(BIN)/pytest -q

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/test .venv/lint .venv/benchmark: .venv/base
	$(BIN)/pip install -q -e ".[$(@F)]"
	touch $@
