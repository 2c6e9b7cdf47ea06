# Sourced by scripts/test.sh, and by the Makefile, whose targets run these steps one at a time.

# Under sudo, caches would leave files in the checkout that its owner cannot delete.
if [ -n "${SUDO_UID:-}" ]; then
    export PYTHONDONTWRITEBYTECODE=1
    export MYPY_CACHE_DIR=/dev/null
fi

set_up_for_tests() {
    scripts/setup.sh test debian fedora
}

lint() {
    .venv/bin/ruff check --no-cache
    .venv/bin/ruff format --no-cache --check
    .venv/bin/mypy
    .venv/bin/lint-imports --no-cache
}

run_pytest() {
    KSMLAB_NO_SKIPS=1 .venv/bin/pytest -p no:cacheprovider "$@"
}

quick_tests() {
    run_pytest --quiet --numprocesses auto --maxprocesses 8 -m 'not (kernel or vm or system)'
}
