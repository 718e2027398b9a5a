#!/usr/bin/env bash
# Install from a wheel on the oldest Python that we claim, and from a git URL on the newest.
# On each, run the demo's job outside the checkout, and a short subset of the tests.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

find_python() {
  local found
  for found in "python$1" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python; do
    "$found" -c "" 2>/dev/null && echo "$found" && return
  done
  micromamba create --yes --quiet --prefix "$scratch/python$1" -c conda-forge "python=$1" >&2
  echo "$scratch/python$1/bin/python"
}

check() {
  local bin=$scratch/venv$1/bin installed
  "$(find_python "$1")" -m venv "$scratch/venv$1"
  "$bin/pip" --quiet --disable-pip-version-check install "$2"
  cd "$(mktemp -d -p "$scratch")"
  "$bin/luigi-swf" run --local --module luigi_swf.examples.task_basic NightlyReport
  grep -q '^west' report/*/summary.txt
  "$bin/swf_worker_server.py" --help >/dev/null
  installed=$scratch/venv$1/lib/python$1/site-packages/luigi_swf
  git -C "$checkout/luigi_swf" ls-files | while read -r file; do
    test -f "$installed/$file" || { echo "not installed: $file"; exit 1; }
  done
  "$bin/pip" --quiet --disable-pip-version-check install pytest pytest-timeout hypothesis
  cd "$scratch/source"
  "$bin/pytest" --quiet -p no:cacheprovider tests/pipeline/test_luigi_internals.py \
    tests/workflows/test_generated.py::test_same_result_as_luigi[1] \
    tests/workflows/test_generated.py::test_same_result_as_luigi[2]
}

git clone --quiet "$checkout" source
"$checkout/.venv/bin/pip" --quiet --disable-pip-version-check wheel --no-deps -w wheels ./source
rm -rf source/luigi_swf source/build
check 3.10 "$scratch"/wheels/*.whl
check 3.13 "git+file://$checkout"
