PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PIP_INSTALL = $(BIN)/pip install --quiet --constraint requirements.lock --editable
PROTOC = $(BIN)/python -m grpc_tools.protoc -Iprotos --python_out=$(1) --pyi_out=$(1) \
	--grpc_python_out=$(1) protos/myriad/v1/*.proto
# pip leaves an editable install uncompiled. Where Python may not save bytecode itself, as in many
# containers, every command and worker would compile it again.
COMPILE = $(BIN)/python -m compileall -q sdk hwsim kernel modelbuilder toolkit ops

.PHONY: install demo test lint format protos docs lock figures

install: $(INSTALLED)
	@$(COMPILE)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Myriad needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml requirements.lock | $(BIN)/pip
	$(PIP_INSTALL) '.[dev,models,apps,postgres]'
	@touch $@ $(INSTALLED)-light

# The demo needs no torch.
$(INSTALLED)-light: pyproject.toml requirements.lock | $(BIN)/pip
	$(PIP_INSTALL) .
	@touch $@

demo: $(INSTALLED)-light
	@$(COMPILE)
	$(BIN)/myriad demo

# Three at once even on two cores, since the live tests spend much of their time waiting.
test: install
	$(BIN)/pytest --numprocesses=3 --dist=loadgroup --no-loadscope-reorder

# DATA is a folder with the public traces and data sets that docs/figures.md names.
figures: install
	$(BIN)/python -m benchmarks $(if $(DATA),--data $(DATA))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(call PROTOC,$$fresh) && \
		diff -r -x __init__.py -x __pycache__ $$fresh/myriad/v1 sdk/myriad/v1 || \
		{ echo "The generated stubs are out of date. Run: make protos"; exit 1; }

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

protos: install
	$(call PROTOC,sdk)

docs: install
	$(BIN)/python -m docs.generate

# Resolves the newest versions that pyproject.toml allows, in a clean environment. Torch is held
# at the release whose CPU build is tested.
lock:
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(PYTHON) -m venv $$fresh && \
		$$fresh/bin/pip install --quiet --editable '.[dev,models,apps,postgres]' torch==2.13.0 && \
		$$fresh/bin/pip freeze --exclude-editable > requirements.lock
