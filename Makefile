BIN := .venv/bin
# Under sudo, caches would leave files in the checkout that its owner cannot delete.
export PYTHONDONTWRITEBYTECODE := 1
PYTEST := KSMLAB_NO_SKIPS=1 $(BIN)/pytest -p no:cacheprovider

.PHONY: help setup demo setup-test lint test test-host test-distro bench pictures

help:
	@echo "sudo make demo        set everything up and run a short real sweep"
	@echo "sudo make setup       install missing system packages and make .venv"
	@echo "sudo make test        lint, type-check and test, with real VMs"
	@echo "sudo make test-host   run the installed product in an emulated host with KVM, and one with SMT"
	@echo "sudo make test-distro SUITE=trixie|sid   run make demo and make test in a bare root of that release"
	@echo "sudo make bench       measure the lab's own speed"
	@echo "make pictures         redraw the shipped report and the README's pictures from the recordings"

setup:
	@scripts/setup.sh

demo: setup
	./bench.py sweep demo

setup-test:
	@scripts/setup.sh test debian fedora

lint: setup-test
	$(BIN)/ruff check --no-cache
	$(BIN)/ruff format --no-cache --check
	$(BIN)/mypy --cache-dir=/dev/null
	$(BIN)/lint-imports --no-cache

test: lint
	$(PYTEST) --ignore tests/test_host

test-host: setup-test
	$(PYTEST) --verbose --capture=no tests/test_host

test-distro:
	@scripts/test-distro.sh "$(SUITE)"

bench: setup
	$(BIN)/python -m benchmarks

pictures:
	./bench.py report results/recorded-sweep >/dev/null
	./bench.py lesson cache --replay --json --out results/recorded-lessons >/dev/null
