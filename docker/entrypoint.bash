#!/usr/bin/env bash
set -e
source /opt/evreef/install/setup.bash
exec "$@"
