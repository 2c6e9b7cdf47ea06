#!/bin/sh
# Install what is missing of lab/host/packages.txt, and say what that changed. Usage: packages.sh [GROUP...]
set -eu
. scripts/fail.sh
. scripts/setup/changes.sh

. /etc/os-release
case " $ID ${ID_LIKE:-} " in
    *" debian "* | *" ubuntu "*) family=debian column=3 install="apt-get install -y --no-install-recommends" ;;
    *" fedora "*) family=fedora column=4 install="dnf install -y --setopt=install_weak_deps=0" ;;
    *) fail "$PRETTY_NAME is neither Debian, Ubuntu nor Fedora" "install what lab/host/packages.txt lists, then: pipx install ." ;;
esac
groups=" core extra $family $* "

installed() {
    if [ $family = debian ]; then
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
    else
        rpm -q --whatprovides "$1" >/dev/null
    fi
}

offered() {
    LC_ALL=C apt-cache policy "$1" | awk -v name="$1:" \
        '/^[^ ]/ { ours = $1 == name } ours && $1 == "Candidate:" && $2 != "(none)" { found = 1 } END { exit !found }'
}

# Of a|b, the first that this host has or can get.
choose() {
    for name in $(echo "$1" | tr '|' ' '); do
        if installed "$name" || offered "$name"; then
            echo "$name"
            return
        fi
    done
    return 1
}

find_missing() {
    missing="" unavailable=""
    for entry in $(awk -v groups="$groups" -v column=$column '!/^#/ && index(groups, " " $1 " ") {
            n = split($column, names, ","); for (i = 1; i <= n; i++) if (!seen[names[i]]++) print $1 ":" names[i] }' \
        lab/host/packages.txt | sed "s/KERNEL/$(uname -r)/"); do
        group=${entry%%:*} names=${entry#*:}
        case $names in
            *"|"*) package=$(choose "$names") || package="" ;;
            *) package=$names ;;
        esac
        if [ -z "$package" ] && [ "$group" = extra ]; then
            unavailable="$unavailable $names"
        elif ! installed "${package:=${names%%|*}}"; then
            missing="$missing $package"
        fi
    done
}

find_missing
if [ -n "$missing" ]; then
    # These platforms bring their own QEMU and libvirt, which the distribution's could displace.
    if [ -d /etc/pve ] || [ -d /etc/vdsm ] || [ -e /etc/ovirt-release ] || command -v pveversion >/dev/null; then
        fail "this is a Proxmox or oVirt host, so nothing is installed on it" \
            "use a spare host; or check that this removes nothing, and run it yourself: $install$missing"
    fi
    [ "$(id -u)" = 0 ] || fail "installing these packages needs root:$missing" "run the same command with sudo"
    if [ $family = debian ]; then
        export DEBIAN_FRONTEND=noninteractive
        # Ubuntu's needrestart would otherwise restart the host's services after the installation.
        export NEEDRESTART_SUSPEND=1
        install="$install --no-remove -qq"
        echo "Updating apt's package lists"
        apt-get update -qq || echo "Some package lists could not be updated; going on with the others."
        find_missing
    fi
fi
[ -z "$unavailable" ] || echo "Optional, and not offered to this host:$unavailable"
[ -n "$missing" ] || exit 0

echo "Installing:$missing"
notes=$(mktemp -d)
trap 'rm -r "$notes"' EXIT
note_host "$notes/before"
# An installation that fails or is interrupted has changed the host too.
trap : HUP INT TERM
status=0
# shellcheck disable=SC2086
$install $missing || status=$?
account_for_changes "$notes"
[ $status = 0 ] || fail "the installation ended with status $status" "see the package manager's message above"
