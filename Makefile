# onnxruntime and Ray, which the tests use, have no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test test-slow test-lowest lint stubs bench gpu-check

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e '.[dev]'
	touch $@

# DATA comes through the environment, so that any folder name stays one word.
export DATA
demo: install
	@if [ -n "$$DATA" ]; then $(BIN)/transferlab auto --data-root "$$DATA"; \
	else $(BIN)/transferlab demo; fi

test: install
	$(BIN)/pytest -n 2 --dist loadfile

test-slow: install
	$(BIN)/pytest -n 2 -m slow

# The suite on exactly the lowest versions that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > .venv-lowest/pins.txt
	.venv-lowest/bin/pip install -c .venv-lowest/pins.txt -e '.[dev]'
	.venv-lowest/bin/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For editors. Run it after changing a command's options; a test fails until you do.
stubs: install
	$(BIN)/python -c 'from transferlab.commands.signatures import stub; print(stub())' \
		> src/transferlab/__init__.pyi
	$(BIN)/ruff check --quiet --fix src/transferlab/__init__.pyi
	$(BIN)/ruff format --quiet src/transferlab/__init__.pyi

# `python -m benchmarks --help` lists the parts.
PARTS ?= finetune predict predict-large synthetic
bench: install
	$(BIN)/python -m benchmarks $(PARTS) $(ARGS)

gpu-check: install
	$(BIN)/python -m benchmarks gpu-check $(ARGS)
