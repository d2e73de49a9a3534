PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench soak fuzz package requirements

demo: .venv/installed
	$(BIN)/python -m demo

test: .venv/installed
	$(BIN)/python -m sandbox install
	$(BIN)/python -m pytest -n 4 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python -m bench

soak: .venv/installed
	$(BIN)/python -m bench.soak

fuzz: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint requirements.txt --editable '.[fuzz]'
	$(BIN)/python -m bench.fuzz --seconds 60

package: .venv/installed
	$(BIN)/python infra/package.py

requirements: .venv/installed
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra function --no-annotate \
		--custom-compile-command "make requirements" pyproject.toml -o requirements.txt

.venv/installed: pyproject.toml requirements.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable '.[dev]'
	touch $@
