BIN := .venv/bin
.SHELLFLAGS := -euc
STEP := . scripts/test/steps.sh;
# Under sudo, caches would leave files in the checkout that its owner cannot delete.
ifdef SUDO_UID
export PYTHONDONTWRITEBYTECODE := 1
endif

.PHONY: help setup demo setup-test lint check test test-long test-kernel test-host test-distro bench dist docs pictures

help:
	@echo "sudo make demo        scripts/demo.sh: set everything up and run a short real sweep"
	@echo "sudo make setup       scripts/setup.sh: install missing system packages and make .venv"
	@echo "make check            lint, type-check and run the tests that need neither root nor VMs"
	@echo "sudo make test        scripts/test.sh: make check, and then the tests with the real kernel and real VMs"
	@echo "sudo make test-long   the slow proofs with real VMs: more workloads, the lessons' controls, and that twins are fair"
	@echo "sudo make test-kernel the tests of RAM limits and swap, in a private kernel"
	@echo "sudo make test-host   run the installed product in an emulated host with KVM, and one with SMT"
	@echo "sudo make test-distro SUITE=trixie|sid   run demo.sh and test.sh in a bare root of that release, without make or git"
	@echo "sudo make bench       measure the lab's own speed"
	@echo "make dist             build dist/ksmlab-inspect.pyz, which is inspect in one file, and the wheel"
	@echo "make docs             rewrite the reference's table of plan keys from the code"
	@echo "make pictures         redraw the shipped report and the README's pictures from the recordings"

setup:
	@scripts/setup.sh

demo:
	@scripts/demo.sh

setup-test:
	@$(STEP) set_up_for_tests

lint:
	@scripts/setup.sh --venv-only test
	@$(STEP) lint

check: lint
	@$(STEP) quick_tests

test:
	@scripts/test.sh

test-long: setup-test
	@$(STEP) run_pytest --verbose --capture=no -m long

test-kernel: setup-test
	@$(STEP) run_pytest --verbose --capture=no tests/test_kernel

test-host: setup-test
	@$(STEP) run_pytest --verbose --capture=no tests/test_host

test-distro:
	@scripts/test-distro.sh "$(SUITE)"

bench:
	@scripts/setup.sh test
	$(BIN)/python -m benchmarks

dist:
	@scripts/setup.sh --venv-only test
	$(BIN)/python -m scripts.single_file dist/ksmlab-inspect.pyz
	$(BIN)/python -m hatchling build --target wheel

docs:
	$(BIN)/python -m scripts.plan_keys

pictures:
	./bench.py report results/recorded-sweep >/dev/null
	./bench.py report results/recorded-density >/dev/null
	./bench.py plot recorded-sweep --out results/recorded-sweep/slide.png
	./bench.py plot recorded-density --out results/recorded-density/slide.png
	./bench.py footprint show --out results/recorded-footprint/slide.png >/dev/null
	./bench.py lesson cache --replay --json --out results/recorded-lessons >/dev/null
