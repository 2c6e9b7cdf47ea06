#!/bin/sh
# Install a bare Debian that reaches what the host reaches, with sudo but no make or git. Usage: make-root.sh SUITE ROOT
set -eu
suite=$1 root=$2

# The main archive, not the security one. A host with no Debian source leaves the choice to mmdebstrap.
mirror=""
if command -v apt-get >/dev/null; then
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(ORIGIN)|$(LABEL)|$(REPO_URI)' 'Created-By: Packages' |
        awk -F'|' '$1 == "Debian" && $2 == "Debian" { print $3; exit }')
fi

settings=$(mktemp)
trap 'rm "$settings"' EXIT
apt-config dump | grep -iE '^Acquire::https?::Proxy(::[^ ]+)? ' >"$settings" || true
# sid's index lasts a week, so a snapshot or a slow mirror serves an expired one. Signatures are still checked.
[ "$suite" != sid ] || echo 'Acquire::Check-Valid-Until "false";' >>"$settings"

# mmdebstrap hands a descriptor to sh, which takes none above 9, so it must find the low ones free.
# shellcheck disable=SC2016
TMPDIR=/tmp mmdebstrap --mode=root --variant=apt --include=mount,ca-certificates,sudo \
    --aptopt="$settings" --dpkgopt=force-unsafe-io \
    --essential-hook='[ ! -d /usr/local/share/ca-certificates ] || cp -rL --parents /usr/local/share/ca-certificates "$1"' \
    "$suite" "$root" ${mirror:+"$mirror"} 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-

# The root shares the host's network, so no package may start a service.
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
chmod 755 "$root/usr/sbin/policy-rc.d"
