# Every target sets up what it needs in .venv. Only Python and make must be installed.
VENV ?= .venv
OUT ?= _build/html
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(VENV)/Scripts
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif

# DATA is one path, which may hold spaces, or several that hold none.
PATHS = $(if $(shell test -e "$(call home,$(DATA))" && echo one),"$(call home,$(DATA))",$(DATA))
# Only bash expands the ~ in OUT=~/site.
home = $(patsubst ~,$(HOME),$(patsubst ~/%,$(HOME)/%,$(1)))

.PHONY: book pdf lab test lint lint-notebooks ensemble check-install check-oldest

book: $(VENV)/has-package
	$(BIN)/cachegap book $(PATHS) -o "$(call home,$(OUT))"

pdf: $(VENV)/has-package
	$(BIN)/cachegap book $(PATHS) -o "$(call home,$(OUT))" --pdf

# Copies, in a folder that git ignores and no build reads. Those that are there already are kept.
lab: $(VENV)/has-lab
	$(BIN)/python -m cachegap.book.standalone lab
	$(BIN)/jupyter-lab lab/index.ipynb $(ARGS)

test: $(VENV)/has-dev
	$(BIN)/pytest -n 2 $(ARGS)

lint: $(VENV)/has-dev lint-notebooks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Ruff reads only .ipynb notebooks, so it gets converted copies.
# Folded cells hold prose, and may be wider. That is no reason to put an if on one line (SIM108).
lint-notebooks: $(VENV)/has-dev
	rm -rf _build/lint
	$(BIN)/python -m cachegap.book.standalone _build/lint
	$(BIN)/ruff check --config "lint.pycodestyle.max-line-length=110" --ignore SIM108 _build/lint/*.ipynb

ensemble: $(VENV)/has-package
	$(if $(DATA),,$(error Name the data: make ensemble DATA=requests.parquet))
	$(BIN)/python -m data.scripts.summaries $(PATHS) -o data $(ARGS)

# The wheel and the last commit, each installed afresh and run in an empty folder.
check-install: $(VENV)/has-dev
	$(BIN)/pytest -m install tests/test_packaging.py $(ARGS)

# The tests again, with every dependency at the lowest version that pyproject.toml allows.
check-oldest: $(VENV)/has-dev
	$(BIN)/uv venv --clear --python $(BIN)/python $(VENV)-oldest
	$(BIN)/uv pip install --python $(VENV)-oldest --compile-bytecode --resolution lowest-direct -e .
	$(BIN)/uv pip freeze --python $(VENV)-oldest --exclude-editable > $(VENV)-oldest/pins.txt
	$(BIN)/uv pip install --python $(VENV)-oldest --compile-bytecode -c $(VENV)-oldest/pins.txt -e ".[test]"
	$(subst $(VENV),$(VENV)-oldest,$(BIN))/pytest -n 2 $(ARGS)

$(VENV)/has-package: pyproject.toml
	@$(PYTHON) -c "import sys; sys.version_info < (3, 11) and sys.exit('cachegap needs Python 3.11 or later. Name one: make PYTHON=python3.13')"
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/has-dev $(VENV)/has-lab: $(VENV)/has-%: $(VENV)/has-package
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@
