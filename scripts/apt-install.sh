#!/bin/sh
# Installs one Debian package for its programs alone: its services are neither started nor enabled.
set -eu

if [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null)" = installed ]; then exit 0; fi

policy=/usr/sbin/policy-rc.d
preset=/run/systemd/system-preset/00-tidemark.preset
ours=$preset
trap 'rm -f $ours' EXIT
trap 'exit 130' INT TERM HUP

mkdir -p "$(dirname $preset)"
echo 'disable *' >$preset
# A policy that is there already is the administrator's.
if [ ! -e $policy ]; then
  ours="$ours $policy"
  printf '#!/bin/sh\nexit 101\n' >$policy
  chmod 755 $policy
fi

export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "$1"
