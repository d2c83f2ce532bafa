PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: paper test quick lint lab notebooks pictures bench simulate

paper: .venv/.installed  ## The founding study's tables, figures and report, in figures/
	$(BIN)/webmcp-stats build data/webmcp/study.toml -o figures

test: .venv/.installed-dev  ## The tests, the docstrings' examples and the notebooks
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

quick: .venv/.installed-dev  ## The tests that need no browser, no notebook kernel and no installed wheel
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m "not (browser or notebook or install)"

lint: .venv/.installed-dev  ## Style, types and the order of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: .venv/.installed  ## JupyterLab, on the notebooks. It starts at the top of the clone, so that their links to docs/ work
	$(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) --LabApp.default_url=/lab/tree/notebooks

notebooks: .venv/.installed-dev  ## Run the notebooks again and store their outputs
	TQDM_DISABLE=1 $(BIN)/jupyter nbconvert --execute --inplace --ExecutePreprocessor.record_timing=False --coalesce-streams notebooks/*.ipynb

pictures: .venv/.installed  ## The small figures of the manual
	$(BIN)/python docs/figures/draw.py

bench: .venv/.installed-dev  ## Speed beside the peers; ONLY=peers picks a part
	$(BIN)/python -m benchmarks $(ONLY)

simulate: .venv/.installed  ## False positives, coverage and power of the defaults; ONLY=power picks a part
	$(BIN)/python -m benchmarks.coverage $(ONLY)

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'Python 3.11 or later is needed: make PYTHON=python3.11')"
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv, which takes a few minutes the first time"
	$(INSTALL) .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) ".[dev]"
	touch $@
