#!/bin/sh
# Gives the worker the same folder and environment, whether monit or a person starts it.
set -ae
. /srv/pipelines/environment
cd /srv/pipelines/current
exec /srv/pipelines/venv/bin/swf_worker_server.py "$@"
