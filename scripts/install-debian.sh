#!/bin/sh
# Installs Debian packages without starting or enabling their services. Run as root.
# Usage: install-debian.sh 'PACKAGE...' 'UNIT...'
set -eu
packages=$1
units=$2

# Package scripts ask this file before they start a service, and 101 means no. An administrator's own file stays.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
  trap 'rm -f "$policy"' EXIT
  trap 'exit 1' HUP INT TERM
  printf '#!/bin/sh\nexit 101\n' >"$policy"
  chmod 755 "$policy"
fi

is_enabled() { systemctl --quiet is-enabled "$1" 2>/dev/null; }

new_units=
for unit in $units; do
  is_enabled "$unit" || new_units="$new_units $unit"
done

export DEBIAN_FRONTEND=noninteractive
apt-get -qq update
apt-get -qq install --no-install-recommends -o DPkg::Lock::Timeout=300 $packages

for unit in $new_units; do
  if is_enabled "$unit"; then systemctl --quiet disable "$unit"; fi
done
