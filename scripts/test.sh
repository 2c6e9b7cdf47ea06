#!/bin/sh
# Install what the tests need, lint, and run the tests: first the quick ones, then those with the real kernel and VMs.
set -eu
cd "$(dirname "$0")/.."
. scripts/fail.sh
. scripts/test/steps.sh

[ $# = 0 ] || fail "scripts/test.sh takes no arguments" "run it without; after that, .venv/bin/pytest runs single tests" 2
set_up_for_tests
lint
quick_tests
run_pytest -m '(kernel or vm or system) and not long' --ignore tests/test_host --ignore tests/test_kernel
