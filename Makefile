PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run chat test test-postgres test-live bytecode lint catalogues

run: .venv/installed
	$(BIN)/sayso

chat: .venv/installed
	$(BIN)/sayso chat

test: bytecode
	$(BIN)/pytest -n 4 --dist worksteal

test-postgres: bytecode
	$(BIN)/pytest -n 4 --dist worksteal --store postgresql

# The tests start Sayso hundreds of times. Where PYTHONDONTWRITEBYTECODE is set, as in many
# containers, each start would compile it anew.
bytecode: .venv/installed-dev
	$(BIN)/python -m compileall -q -j 0 bot tools storage migrations benchmarks tests

test-live: .venv/installed-dev
	$(BIN)/pytest -m live -s

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Sorted, and without line numbers or a new date, so that two people's changes rarely clash.
catalogues: .venv/installed
	$(BIN)/pybabel -q extract -F pyproject.toml --no-location --sort-output -o .venv/messages.pot bot tools
	for file in tools/i18n/locales/*.po; do \
		$(BIN)/pybabel -q update -i .venv/messages.pot -o $$file -l $$(basename $$file .po | tr - _) \
			--no-wrap --no-fuzzy-matching --ignore-obsolete --ignore-pot-creation-date || exit; \
	done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Sayso needs Python 3.11 or newer. Name one with: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ .venv/installed
