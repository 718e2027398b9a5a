PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: bytecode demo test test-operations simulate test-like-aws lint bench

demo: .venv/has-package
	@scratch=$$(mktemp -d) && cd "$$scratch" && \
	"$(BIN)/luigi-swf" run --local --workers 2 --module luigi_swf.examples.task_basic NightlyReport && \
	echo && cat report/*/summary.txt && echo && echo "The files are in $$scratch"

# Kills, outages, rollovers, sharing, waits, reruns, backfills, schedules, deploys and IAM.
# They are apart to keep `make test` under ten minutes.
OPERATIONS := $(addprefix tests/workflows/test_,chaos.py descriptors.py lost_attempts.py outages.py \
	sick_machines.py timeouts_and_cancel.py large.py other_teams.py sharing.py second_worker.py \
	refused_reads.py waits.py on_s3.py) \
	$(addprefix tests/daemons/test_,deployment.py iam.py releases.py restarts.py) \
	$(addprefix tests/commands/test_,rerun.py rerun_yields.py schedule.py backfill.py)

test: .venv/has-test bytecode
	"$(BIN)/pytest" -n 4 --dist worksteal --ignore tests/simulation $(OPERATIONS:%=--ignore %)

test-operations: .venv/has-test bytecode
	"$(BIN)/pytest" -n 5 --dist worksteal $(OPERATIONS)

simulate: .venv/has-test
	"$(BIN)/pytest" -n 2 tests/simulation

# Yields, rollovers, shared tasks, cancels and kills, on `server --like-aws` with two deciders.
LIKE_AWS := chaos large outages sharing sick_machines timeouts_and_cancel
test-like-aws: .venv/has-test bytecode
	TEST_LIKE_AWS=1 "$(BIN)/pytest" -n 4 -m "not exact" $(LIKE_AWS:%=tests/workflows/test_%.py)

lint: .venv/has-test .venv/has-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

bench: bytecode
	"$(BIN)/python" benchmarks/run.py $(ONLY)

# As pip does for an ordinary install. Without it, each of thousands of processes may compile anew.
bytecode: .venv/has-package
	"$(BIN)/python" -m compileall -q luigi_swf

.venv/has-package: pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/has-%: .venv/has-package
	"$(BIN)/pip" install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
