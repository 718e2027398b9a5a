PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: demo test lint bench

demo: .venv/has-package
	@scratch=$$(mktemp -d) && cd "$$scratch" && \
	"$(BIN)/luigi-swf" run --local --workers 2 --module luigi_swf.examples.task_basic NightlyReport && \
	echo && cat report/*/summary.txt && echo && echo "The files are in $$scratch"

test: .venv/has-test
	"$(BIN)/pytest" -n 3

lint: .venv/has-test .venv/has-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

bench: .venv/has-package
	"$(BIN)/python" benchmarks/run.py $(ONLY)

.venv/has-package: pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/has-%: .venv/has-package
	"$(BIN)/pip" install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
