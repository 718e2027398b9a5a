#!/bin/sh
# Switch to a new release without interrupting a task. Run it as the daemons' user.
set -eu
root=/srv/pipelines

if [ $# -ne 1 ] || [ ! -d "$1" ]; then
    echo "usage: $0 FOLDER, which holds the new release" >&2
    exit 2
fi
release=$(cd "$1" && pwd -P)
previous=$(readlink "$root/current" || true)

# A rename is atomic, so `current` is never missing. No portable `mv` will replace a link.
point_at() {
    ln -sfn "$1" "$root/current.new"
    "$root/venv/bin/python" -Ic 'import os, sys; os.replace(*sys.argv[1:])' \
        "$root/current.new" "$root/current"
}

point_at "$release"
# Each old daemon is told to drain only once its successor has loaded the config.
if "$root/swf_worker.sh" restart && "$root/swf_decider.sh" restart; then
    echo "Deployed $release"
else
    [ -z "$previous" ] || point_at "$previous"
    echo "The deploy failed; current is $(readlink "$root/current")" >&2
    exit 1
fi
