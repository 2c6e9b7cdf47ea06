#!/bin/sh
# Install the system packages that are missing, and make .venv. Usage: setup.sh [OPTION...] [GROUP...]
# The groups are those of lab/host/packages.txt; `core`, `extra` and the host's own guest are always set up.
# --venv-only installs no system package and needs no root. --no-hosts leaves out Ansible, which only
# `ksmlab hosts` needs, and only on the controller.
set -eu
cd "$(dirname "$0")/.."
. scripts/fail.sh

system=yes
groups=""
extras=""
hosts=hosts
for word; do
    case $word in
        --venv-only) system=no ;;
        --no-hosts) hosts="" ;;
        *)
            awk -v group="$word" '!/^#/ && $1 == group { known = 1 } END { exit !known }' lab/host/packages.txt ||
                fail "'$word' is neither an option nor a group of lab/host/packages.txt" \
                    "scripts/setup.sh [--venv-only] [--no-hosts] [GROUP...]" 2
            groups="$groups $word"
            [ "$word" != test ] || extras=test
            ;;
    esac
done

if [ $system = yes ]; then
    # shellcheck disable=SC2086
    scripts/setup/packages.sh $groups
    # The distribution's libvirt bindings serve only its own Python.
    [ -z "${PYTHON:-}" ] || extras="$extras libvirt"
fi
# shellcheck disable=SC2086
exec scripts/setup/venv.sh $hosts $extras
