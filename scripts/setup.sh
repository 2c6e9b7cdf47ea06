#!/bin/sh
# Install the system packages that are missing, and make .venv. Usage: setup.sh [GROUP...]
# The groups are those of lab/host/packages.txt; `core`, `extra` and the host's own guest are always set up.
set -eu
cd "$(dirname "$0")/.."

fail() {
    printf 'error: %s\n  fix: %s\n' "$1" "$2" >&2
    exit 1
}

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

missing="" services=""
for entry in $(awk -v groups="$groups" -v column=$column \
    '!/^#/ && index(groups, " " $1 " ") { n = split($column, names, ","); for (i = 1; i <= n; i++) print names[i] ":" $5 }' \
    lab/host/packages.txt | sort -u); do
    package=${entry%:*} service=${entry#*:}
    if [ "$ID" = ubuntu ]; then
        case $package in linux-perf) package=linux-tools-generic ;; chromium) package=chromium-browser ;; esac
    fi
    installed "$package" && continue
    missing="$missing $package"
    [ "$service" = - ] || services="$services $service"
done

active_units() {
    systemctl list-units --type=service,socket --state=active --plain --no-legend 2>/dev/null | awk '{ print $1 }' || true
}

if [ -n "$missing" ]; then
    echo "Missing system packages:$missing"
    # These platforms bring their own QEMU and libvirt, which the distribution's could displace.
    if [ -d /etc/pve ] || [ -d /etc/vdsm ] || [ -e /etc/ovirt-release ] || command -v pveversion >/dev/null; then
        fail "this is a Proxmox or oVirt host, so nothing is installed on it" \
            "use a spare host; or check that this removes nothing, and run it yourself: $install$missing"
    fi
    [ "$(id -u)" = 0 ] || fail "installing them needs root" "run the same command with sudo"
    echo "Services that they are known to start:${services:- none}"
    before=$(active_units)
    if [ $family = debian ]; then
        export DEBIAN_FRONTEND=noninteractive
        install="$install --no-remove -qq"
        apt-get update -qq || echo "Some package lists could not be updated; going on with the others."
    fi
    # shellcheck disable=SC2086
    $install $missing
    started=$(active_units | grep -vxF "$before" || true)
    [ -z "$started" ] || printf 'Services that the installation started:\n%s\n' "$started"
fi

# The system's Python, because the distribution's libvirt bindings are built for it.
python=${PYTHON:-/usr/bin/python3}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "$python is older than Python 3.11" "use Debian 12, Ubuntu 24.04 or later; docs/install.md has the other way"

extras=""
case $groups in *" test "*) extras=test ;; esac
[ -z "${PYTHON:-}" ] || extras="$extras libvirt"
stamp=.venv/.made-$(echo "$extras" | cat - pyproject.toml constraints.txt | cksum | cut -d' ' -f1)
if [ ! -e "$stamp" ]; then
    echo "Making the virtual environment in .venv"
    "$python" -m venv .venv
    # shellcheck disable=SC2086
    .venv/bin/python - $extras >.venv/wanted.txt <<'PYTHON'
import sys, tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
print(*project["dependencies"], *(r for extra in sys.argv[1:] for r in project["optional-dependencies"][extra]), sep="\n")
PYTHON
    .venv/bin/pip install --quiet --requirement .venv/wanted.txt --constraint constraints.txt
    touch "$stamp"
    [ -z "${SUDO_UID:-}" ] || chown -R "$SUDO_UID:$SUDO_GID" .venv
fi
