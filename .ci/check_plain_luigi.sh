#!/usr/bin/env bash
# Compare our results with Luigi's own, with --local and on separate daemons.
set -euo pipefail
folder=$(realpath "$1")
python=$PWD/.venv/bin/python

# These would differ under Luigi on two machines too.
two_machines="force_in_init priority_order complete_forces_once counted_requires remembered_batch_id"

compare() {
  local cases=$folder/$1 left_out=$2
  shift 2
  local names
  names=$(basename -s .py "$cases"/*.py | grep -vxF "$(tr ' ' '\n' <<<"$left_out")" | paste -sd,)
  "$python" "$folder/compare.py" --jobs 3 --cases "$cases" --only "$names" -- "$@"
}

for cases in cases more-cases open-cases; do
  compare $cases "" "$PWD/.venv/bin/luigi-swf" run --local
  compare $cases "$two_machines" "$python" "$folder/on_daemons.py"
done
