#!/bin/sh
# Make .venv, unless it already has what is asked for. Usage: venv.sh [EXTRA...]
set -eu
. scripts/fail.sh

recorded() {
    cat ".venv/ksmlab-$1" 2>/dev/null || true
}

is_recent() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))'
}

# The system's Python, because the distribution's libvirt bindings are built for it. Enterprise Linux 9's is too old,
# so there it is the newer one that packages.sh has installed.
default_python() {
    if [ -x /usr/bin/python3.12 ] && ! is_recent /usr/bin/python3 2>/dev/null; then
        echo /usr/bin/python3.12
    else
        echo /usr/bin/python3
    fi
}

asked=${PYTHON:-$(recorded python)}
[ -n "${PYTHON:-}" ] || [ -x "$asked" ] || asked=$(default_python)
python=$(command -v "$asked") || fail "there is no $asked" "sudo scripts/setup.sh, or name a Python 3.11 or later with PYTHON="
is_recent "$python" ||
    fail "$python is older than Python 3.11" "use Debian 12, Ubuntu 24.04 or later; docs/install.md has the other way"
interpreter=$("$python" -c 'import os, sys; print(os.path.realpath(sys.executable), *sys.version_info[:2])')

# Extras only accumulate, so that the demo after the tests has nothing to do.
# shellcheck disable=SC2046
extras=$(printf '%s\n' "$@" $(recorded extras) | sort -u | xargs)
inputs=$(echo "$interpreter $extras" | cat - pyproject.toml constraints.txt | cksum)
[ "$inputs" != "$(recorded inputs)" ] || exit 0

[ ! -e .venv ] || [ -w .venv ] || fail ".venv is out of date and belongs to another user" "sudo rm -r .venv"
[ -z "${SUDO_UID:-}" ] || trap '[ ! -e .venv ] || chown -R "$SUDO_UID:$SUDO_GID" .venv' EXIT
echo "Making the virtual environment in .venv"
rm -f .venv/ksmlab-inputs
case $(recorded interpreter) in "" | "$interpreter") clear="" ;; *) clear=--clear ;; esac
"$python" -m venv $clear .venv ||
    fail "$python cannot make a virtual environment" "on Debian and Ubuntu: sudo apt-get install --no-remove python3-venv"
# shellcheck disable=SC2086
.venv/bin/python - $extras >.venv/wanted.txt <<'PYTHON'
import sys, tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
print(*project["dependencies"], *(r for extra in sys.argv[1:] for r in project["optional-dependencies"][extra]), sep="\n")
PYTHON

# Wheels only: SciPy from source needs a Fortran compiler. libvirt's bindings have no wheel.
install() {
    .venv/bin/pip install --quiet --only-binary :all: --no-binary libvirt-python --requirement .venv/wanted.txt "$@"
}
if ! install --constraint constraints.txt 2>.venv/pinned.log; then
    echo "The versions in constraints.txt did not install (.venv/pinned.log says why). Trying others that have wheels."
    install || fail "pip could not install what the lab needs for $("$python" --version)" \
        "see pip's message above; if a package has no wheel for this Python yet, name an older one with PYTHON="
    cut -d';' -f1 constraints.txt >.venv/pins.txt
    echo "Installed in place of the pinned versions:" "$(.venv/bin/pip freeze | grep -vixFf .venv/pins.txt | xargs)"
fi
# Under sudo the lab writes no bytecode, so every command would compile it again.
.venv/bin/python -m compileall -q lab || true
[ -z "${SUDO_UID:-}" ] || find lab -name __pycache__ -exec chown -R "$SUDO_UID:$SUDO_GID" {} +
echo "$python" >.venv/ksmlab-python
echo "$interpreter" >.venv/ksmlab-interpreter
echo "$extras" >.venv/ksmlab-extras
echo "$inputs" >.venv/ksmlab-inputs
