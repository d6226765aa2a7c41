PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
PYTHON_VERSION := $(shell cat .python-version)
# Named after the version, so that a new .python-version replaces the virtual environment.
VENV := .venv/.python-$(PYTHON_VERSION)
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable

.PHONY: run test test-team lint format docs messages bench constraints

run: .venv/.installed
	$(BIN)/audinote serve $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses auto $(ARGS)

# The same tests on PostgreSQL and Redis servers, which it starts and stops.
test-team: .venv/.installed-dev
	$(BIN)/python -m benchmarks.services $(BIN)/pytest --numprocesses auto -m 'not standalone' $(ARGS)

docs: .venv/.installed
	AUDINOTE_HOME=.venv/scratch-home $(BIN)/audinote manage write_docs

# locale/th/*.po translate messages that makemessages can't extract. They are compiled in too.
messages: .venv/.installed
	$(BIN)/django-admin makemessages --locale th --no-location --no-obsolete --no-wrap \
		$(addprefix --ignore ,benchmarks build node_modules tests constraints.txt)
	msgcat --use-first locale/th/LC_MESSAGES/django.po locale/th/*.po \
		| msgfmt --check-format --output-file locale/th/LC_MESSAGES/django.mo -

# mypy loads the settings, which would otherwise create the real data directory.
lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	AUDINOTE_HOME=.venv/scratch-home $(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/.installed-dev
	$(BIN)/ruff check --quiet --fix-only
	$(BIN)/ruff format

bench: .venv/.installed
	$(BIN)/python -m benchmarks.tools $(or $(CORPUS),$(error Set CORPUS to a directory of transcripts)) $(ARGS)

# Pins what pyproject.toml needs, for every platform. ARGS=--upgrade moves the pins.
constraints: $(UV)
	$(UV) pip compile pyproject.toml --quiet --all-extras --universal --python-version $(PYTHON_VERSION) \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

# pyenv's python3 fails in a directory whose .python-version it lacks, so this starts outside the clone.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet --constraint constraints.txt uv

# uv uses an installed interpreter of this version, or downloads one.
$(VENV): | $(UV)
	$(UV) venv --quiet --clear --seed --python $(PYTHON_VERSION) .venv
	touch $@

.venv/.installed: pyproject.toml constraints.txt $(VENV) | $(UV)
	@echo 'Installing. The first time takes a minute or two.'
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt $(VENV) | $(UV)
	$(INSTALL) '.[dev]'
	touch $@ .venv/.installed
