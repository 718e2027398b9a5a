#!/usr/bin/env bash
# Install each released format's commit from this repository, and upgrade from it.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for commit in bfa524d e68e738; do
  mkdir "$scratch/$commit"
  git archive "$commit" | tar -x -C "$scratch/$commit"
  python3 -m venv "$scratch/$commit/venv"
  "$scratch/$commit/venv/bin/pip" install --quiet --disable-pip-version-check "$scratch/$commit"
  .venv/bin/python .ci/check_upgrade.py "$scratch/$commit/venv/bin"
done
