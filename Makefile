# Needs only Python 3.11+ and make: uv is installed into .tools if it is not on PATH.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
RUN := $(UV) run --locked

.PHONY: demo test test-extras test-old-spark lint bench dashboards docs clean

demo: | $(UV)
	$(RUN) --no-dev streameval demo

test: | $(UV)
	$(RUN) --group deploy pytest -n 2 $(ARGS)

test-extras: | $(UV)
	STREAMEVAL_REQUIRE_EXTRAS=1 $(RUN) --group deploy --all-extras pytest -n 2 --dist loadfile -m extra $(ARGS)

test-old-spark: | $(UV)
	$(RUN) --extra spark --with setuptools bash .ci/test-old-spark

lint: | $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

bench: | $(UV)
	$(RUN) --compile-bytecode --group bench --all-extras python -m benchmarks $(ARGS)

dashboards: | $(UV)
	$(RUN) python -m grafana

docs: | $(UV)
	$(RUN) python -m docs

clean:
	rm -rf .venv .tools .*_cache dist

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv
