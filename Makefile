PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)-lowest

.PHONY: demo test test-lowest lint docs bench

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(VENV)/.installed
	$(BIN)/aplda demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal

# The same tests, in an environment of their own, with each dependency at the floor that pyproject.toml gives it.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -oE '"[][A-Za-z0-9_-]+>=[0-9.]+"' pyproject.toml | sed -E 's/\[.*\]|"//g; s/>=/==/' > $(LOWEST)/floors.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/floors.txt --editable ".[dev]"
	$(LOWEST)/bin/pytest -q -n 2 --dist worksteal

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python -m acoustic_plda.cli.reference > docs/reference.md

# DATA and SCENES are folders with train.csv and test.csv; without them the audio is synthetic. ENCODER is an ONNX file,
# and needs DATA. Kaldi's programs must be on PATH.
bench: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/kernels.py
	$(BIN)/python benchmarks/back_end.py
	$(BIN)/python benchmarks/whole_chain.py $(DATA)
	$(BIN)/python benchmarks/growth.py $(DATA)
	$(BIN)/python benchmarks/nights.py
	$(BIN)/python benchmarks/figure.py fig06 $(DATA)
	$(BIN)/python benchmarks/figure.py fig07 $(SCENES)
	$(if $(ENCODER),$(BIN)/python benchmarks/encoders.py --overhead $(DATA) $(ENCODER))
