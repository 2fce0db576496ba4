PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test check quick lint bench java

demo: java $(INSTALLED)
	$(BIN)/emberfit run include/pipelines/turbofan.yaml --airflow

test: java check
	$(BIN)/pytest -m server

check: $(INSTALLED)
	@$(MAKE) --no-print-directory --jobs 2 --output-sync lint quick

quick: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not server" --numprocesses auto --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: java $(INSTALLED)
	$(BIN)/python -m tests.benchmarks $(ONLY)

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || { \
	  echo "Spark needs Java 17 or 21: apt install default-jre-headless, or brew install openjdk@17."; \
	  exit 2; }

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
	  --constraint constraints.txt --editable '.[dev,postgres]'
	$(BIN)/python -m compileall -q jobs
	touch $@
