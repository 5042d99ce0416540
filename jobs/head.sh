#!/bin/sh
# A Ray head on this machine, with its dashboard at http://127.0.0.1:8265. Ctrl-C or `kill` stops it.
# A plain `ray start` would listen on the network, report usage and ask cloud metadata addresses.
set -eu
: "${RAY_AUTH_TOKEN:?set it to a long random string, which ray job submit needs too}"
export RAY_AUTH_MODE=token RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 GLOO_SOCKET_IFNAME=lo
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled RAY_worker_niceness=0
unset RAY_ADDRESS

# Ray asks for no metadata if its home holds this file. Downloaded models stay in the user's cache.
export XDG_CACHE_HOME="${XDG_CACHE_HOME:-$HOME/.cache}"
HOME=$(mktemp -d)
echo '{}' > "$HOME/ray_bootstrap_config.yaml"
exec ray start --head --block --disable-usage-stats --metrics-export-port 8080 "$@"
