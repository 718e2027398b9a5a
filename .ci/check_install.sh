#!/usr/bin/env bash
# Install from a wheel and from a git URL, and run the demo's job outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

python3 -m venv venv
pip=("$scratch/venv/bin/pip" --quiet --disable-pip-version-check)
git clone --quiet "$checkout" source
"${pip[@]}" wheel --no-deps --wheel-dir wheels ./source
rm -rf source

for origin in "$scratch"/wheels/*.whl "git+file://$checkout"; do
  "${pip[@]}" install "$origin"
  cd "$(mktemp -d -p "$scratch")"
  "$scratch/venv/bin/luigi-swf" run --local --module luigi_swf.examples.task_basic NightlyReport
  grep -q '^west' report/*/summary.txt
  "$scratch/venv/bin/swf_worker_server.py" --help >/dev/null
  installed=$(echo "$scratch"/venv/lib/python*/site-packages/luigi_swf)
  git -C "$checkout/luigi_swf" ls-files | while read -r file; do
    test -f "$installed/$file" || { echo "not installed: $file"; exit 1; }
  done
  "${pip[@]}" uninstall --yes luigi-swf
done
