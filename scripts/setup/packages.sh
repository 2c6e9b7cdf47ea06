#!/bin/sh
# Install what is missing of lab/host/packages.txt, and say what that changed. Usage: packages.sh [GROUP...]
set -eu
. scripts/fail.sh
. scripts/setup/family.sh
. scripts/setup/changes.sh

groups=" core extra $default_guest $* "

installed() {
    if [ "$manager" = apt ]; then
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
    else
        rpm -q --whatprovides "$1" >/dev/null 2>&1
    fi
}

offered() {
    LC_ALL=C apt-cache policy "$1" | awk -v name="$1:" \
        '/^[^ ]/ { ours = $1 == name } ours && $1 == "Candidate:" && $2 != "(none)" { offers = 1 } END { exit !offers }'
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

# Prints GROUP:PROGRAM:PACKAGE for each package that the groups need on this family, with - where it has none.
wanted() {
    if [ "$family" = "Enterprise Linux" ]; then
        # `inspect` needs only a recent Python. Release 9 has this one beside its own 3.9, and 10 has it as its own.
        echo core:python3:python3.12
        return
    fi
    awk -v groups="$groups" -v column="$column" '!/^#/ && index(groups, " " $1 " ") {
        count = split($column == "=" ? $3 : $column, packages, ",")
        for (i = 1; i <= count; i++) print $1 ":" $2 ":" packages[i]
    }' lab/host/packages.txt | sed "s/KERNEL/$(uname -r)/"
}

# Sets `missing` (packages to install), `not_offered` (optional packages) and `unpackaged` (programs).
find_missing() {
    missing=""
    not_offered=""
    unpackaged=""
    for entry in $(wanted); do
        group=${entry%%:*}
        package=${entry##*:}
        program=${entry#*:}
        program=${program%:*}
        case $package in
            -)
                command -v "$program" >/dev/null || unpackaged="$unpackaged $program"
                continue
                ;;
            *"|"*)
                if chosen=$(choose "$package"); then
                    package=$chosen
                elif [ "$group" = extra ]; then
                    not_offered="$not_offered $package"
                    continue
                else
                    package=${package%%|*}
                fi
                ;;
        esac
        case "$missing " in
            *" $package "*) ;;
            *) installed "$package" || missing="$missing $package" ;;
        esac
    done
}

# Usage: build_pve_alias FOLDER. Without this empty package, apt would replace Proxmox's QEMU to install libvirt.
build_pve_alias() {
    mkdir -m 755 "$1/alias" "$1/alias/DEBIAN"
    cp scripts/setup/ksmlab-pve-qemu.control "$1/alias/DEBIAN/control"
    dpkg-deb --root-owner-group --build "$1/alias" "$1/ksmlab-pve-qemu.deb" >/dev/null
    # apt reads the file as a user of its own.
    chmod a+rX "$1" "$1/ksmlab-pve-qemu.deb"
}

if [ "$family" = "Enterprise Linux" ]; then
    echo 'Sweeps are not supported on Enterprise Linux; `inspect` works there.'
fi

find_missing
if [ -n "$missing" ]; then
    [ "$(id -u)" = 0 ] || fail "installing these packages needs root:$missing" "run the same command with sudo"
    if [ "$manager" = apt ]; then
        export DEBIAN_FRONTEND=noninteractive
        # Ubuntu's needrestart would otherwise restart the host's services after the installation.
        export NEEDRESTART_SUSPEND=1
        echo "Updating apt's package lists"
        apt-get update -qq || echo "Some package lists could not be updated; going on with the others."
        find_missing
    fi
fi
[ -z "$not_offered" ] || echo "Optional, and not offered to this host:$not_offered"
[ -z "$unpackaged" ] || echo "$family has no package of these, so the tests that need them are skipped:$unpackaged"
[ -n "$missing" ] || exit 0

echo "Installing:$missing"
notes=$(mktemp -d)
trap 'rm -r "$notes"' EXIT
case "$family$missing " in
    Proxmox*" libvirt-daemon-driver-qemu "*)
        echo "Adding the empty package ksmlab-pve-qemu, through which libvirt accepts Proxmox's QEMU"
        build_pve_alias "$notes"
        set -- "$notes/ksmlab-pve-qemu.deb"
        ;;
    *) set -- ;;
esac
note_host "$notes/before"
# An installation that fails or is interrupted has changed the host too.
trap : HUP INT TERM
status=0
# shellcheck disable=SC2086
$install $missing "$@" || status=$?
account_for_changes "$notes"
[ $status = 0 ] || fail "the installation ended with status $status" \
    "see the package manager's message above. Set-up stops rather than remove a package"
