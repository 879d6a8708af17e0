PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
ULTRALYTICS := .venv-ultralytics
DEMO := runs/demo
# Most of the tests' time is Python, which processes share out and threads do not.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

.PHONY: demo test test-slow test-gpu benchmark gpu lint format install

demo: $(INSTALLED)
	$(BIN)/roaddet train data=demo out=$(DEMO) overwrite=true
	$(BIN)/roaddet evaluate weights=$(DEMO)/best.pt truth=$(DEMO)/synthetic/test out=$(DEMO)-scores overwrite=true
	$(BIN)/roaddet predict weights=$(DEMO)/best.pt source=$(DEMO)/synthetic/test/images draw=true \
		out=$(DEMO)-predictions overwrite=true
	rm -f $(DEMO)-roads.gpkg
	$(BIN)/roaddet survey weights=$(DEMO)/best.pt source=demo database=$(DEMO)-roads.gpkg \
		out=$(DEMO)-spring overwrite=true
	$(BIN)/roaddet survey weights=$(DEMO)/best.pt source=demo-later database=$(DEMO)-roads.gpkg \
		out=$(DEMO)-map overwrite=true

test: $(INSTALLED)
	$(PYTEST) -m "not slow"

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

test-gpu: $(INSTALLED)
	$(BIN)/pytest -m gpu -n 5

benchmark: $(INSTALLED) $(ULTRALYTICS)/.installed
	$(BIN)/python -m benchmarks --ultralytics $(ULTRALYTICS)

gpu: test-gpu
	$(BIN)/python -m benchmarks training activations models prediction

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -e ".[all]"
	touch $@

# Ultralytics is AGPL, and its OpenCV clashes with ours.
$(ULTRALYTICS)/.installed:
	$(PYTHON) -m venv $(ULTRALYTICS)
	$(ULTRALYTICS)/bin/pip install ultralytics==8.4.277 timm openvino
	touch $@
