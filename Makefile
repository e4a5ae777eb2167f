PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
LAYERS := grammar automata schemas sampler accel

.PHONY: demo test lint clean

demo: .venv/.ready
	$(BIN)/python examples/extract_record.py

test: lint
	$(BIN)/pytest

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@rm -rf build/view && mkdir -p build/view/gramrail
	@cp -R api/. $(LAYERS) build/view/gramrail
	$(BIN)/mypy
	PYTHONPATH=build/view $(BIN)/lint-imports

.venv/.ready: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable '.[dev]'
	$(PIP) --no-deps llama-models
	touch $@

clean:
	rm -rf build dist *.egg-info .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
