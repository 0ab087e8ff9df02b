#!/usr/bin/env bash
# Record the running simulation to an MCAP bag until Ctrl-C: record.bash [BAG] [--topic NAME]...
set -euo pipefail

# exec, rather than `ros2 run`, so that every signal reaches the recorder itself.
IFS=: read -ra prefixes <<<"${AMENT_PREFIX_PATH:-}:"
for prefix in "${prefixes[@]}"; do
  recorder=$prefix/lib/evreef_export/recorder
  if [[ -x $recorder ]]; then
    exec "$recorder" "$@"
  fi
done
echo "Error: the recorder was not found; run 'colcon build' and 'source install/setup.bash'" >&2
exit 1
