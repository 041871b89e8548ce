PYTHON ?= $$(scripts/find-python)
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install demo test lint docs benchmark

install: $(READY)

# --clear: an environment made by another Python version cannot be reused.
.venv/pyvenv.cfg: .python-version
	python="$(PYTHON)" && "$$python" -m venv --clear .venv

$(READY): pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[all,dev]'
	touch $@

demo: $(READY)
	$(BIN)/methylens demo

test: $(READY)
	$(BIN)/python -m pytest -n auto --dist loadfile $(PYTEST_OPTIONS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python scripts/build_api_reference.py

benchmark: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[peers]'
	$(BIN)/python -m benchmarks $(ONLY)
