# Every target first sets up .venv if it needs to; see tools/install.sh.
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: demo test lint validate benchmark reference install

demo: $(INSTALLED)
	$(BIN)/python examples/demo.py

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Long statistical runs.
validate: $(INSTALLED)
	$(BIN)/pytest -m validation -n 2 --dist loadfile -rP

benchmark: $(INSTALLED)
	$(BIN)/python benchmarks/run.py

# Each module.yaml, and docs/modules.md.
reference: $(INSTALLED)
	$(BIN)/python tools/reference.py

install: $(INSTALLED)

$(INSTALLED): pyproject.toml tools/install.sh
	bash tools/install.sh $(VENV)
	touch $@
