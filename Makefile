# Entry points. Meson does the building.
PREFIX ?= /usr/local
BUILD ?= build/release
VENV := build/venv

MAKEFLAGS += --no-print-directory
export ALLOT_BUILD := $(abspath $(BUILD))

# Shows a step's output only if it fails or warns.
LOG = build/$(notdir $(BUILD)).log
QUIETLY = >$(LOG) 2>&1 && { grep -A6 'warning:' $(LOG) || true; } || { cat $(LOG); exit 1; }

.PHONY: all deps install deb rpm demo with-tests test test-sanitizers test-hardware test-trace test-storm test-storm-long test-browser test-yarn test-slurm test-guest test-kubernetes fuzz bench lint clean

# Leaves a complete installed tree in $(BUILD)/stage, which is what the demo, tests and benchmark run.
all:
	@mkdir -p build
	@(test -f $(BUILD)/build.ninja || meson setup $(BUILD) --prefix=$(ALLOT_BUILD)/stage $(MESON_OPTIONS)) $(QUIETLY)
	@(test -z "$(MESON_OPTIONS)" || meson configure $(BUILD) $(MESON_OPTIONS)) $(QUIETLY)
	@ninja -C $(BUILD) $(QUIETLY)
	@meson install -C $(BUILD) --no-rebuild $(QUIETLY)

deps:
	@scripts/install-packages build

# Built outside the checkout, so that running it with sudo leaves nothing of root's there.
install: LOG = $$scratch/log
install: deps
	@scratch=$$(mktemp -d) && trap 'rm -rf $$scratch' EXIT && \
		(meson setup $$scratch/build --prefix=$(abspath $(patsubst ~/%,$(HOME)/%,$(PREFIX))) $(MESON_OPTIONS) && \
		meson install -C $$scratch/build) $(QUIETLY)
	@echo "Installed under $(PREFIX)."

deb: deps
	@scripts/install-packages deb
	@$(MAKE) all
	@packaging/build-deb $(BUILD) >$(LOG) 2>&1 || { cat $(LOG); exit 1; }
	@ls $(BUILD)/allot_*.deb

rpm: LOG = build/rpm.log
rpm: deps
	@scripts/install-packages rpm
	@mkdir -p build
	@packaging/build-rpm build $(RPMBUILD_OPTIONS) $(QUIETLY)
	@ls build/allot-*.rpm

demo: deps
	@$(MAKE) all
	@scripts/demo $(BUILD)/stage

$(VENV)/ready: tests/requirements.txt .python-version
	@scripts/install-packages build test
	python$(file <.python-version) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r tests/requirements.txt
	@touch $@

with-tests: $(VENV)/ready
	@scripts/install-packages build test podman
	@$(MAKE) all MESON_OPTIONS="-Dtests=true $(MESON_OPTIONS)"

# Even on two cores, since the tests mostly wait.
TESTS_AT_ONCE ?= 4

test: with-tests
	meson test -C $(BUILD) --no-rebuild --print-errorlogs
	$(VENV)/bin/pytest -q -n $(TESTS_AT_ONCE) --dist worksteal $(PYTEST_OPTIONS)

test-sanitizers:
	@$(MAKE) test BUILD=build/sanitize TESTS_AT_ONCE=2 \
		MESON_OPTIONS="-Dbuildtype=debugoptimized -Db_sanitize=address,undefined -Db_lundef=false $(MESON_OPTIONS)"

test-trace: with-tests
	$(VENV)/bin/pytest -q tests/trace

test-storm: with-tests
	$(VENV)/bin/pytest -q tests/storm $(PYTEST_OPTIONS)

test-storm-long: with-tests
	STORM_JOBS=$(or $(STORM_JOBS),100000) STORM_KILLS=$(or $(STORM_KILLS),1000) $(VENV)/bin/pytest -q tests/storm/test_storm.py

test-browser: with-tests
	@scripts/install-packages browser
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check -r tests/browser/requirements.txt
	@tests/browser/fetch-promtool
	$(VENV)/bin/pytest -q tests/browser $(PYTEST_OPTIONS)

# Java and Maven must be on the PATH: tests/yarn/pom.xml names versions that are newer than Debian's.
test-yarn: with-tests
	$(VENV)/bin/pytest -q tests/yarn $(PYTEST_OPTIONS)

test-slurm: with-tests
	@bench/install-peers
	$(VENV)/bin/pytest -q tests/slurm $(PYTEST_OPTIONS)

test-guest: with-tests
	@scripts/install-packages guest
	@tests/engines/fetch-docker
	@$(MAKE) deb
	@tests/guest/run $(PYTEST_OPTIONS)
	$(VENV)/bin/pytest -q -rP tests/install $(PYTEST_OPTIONS)

test-kubernetes: with-tests
	@scripts/install-packages guest kubernetes
	@tests/kubernetes/fetch
	@tests/guest/run --tests tests/kubernetes --memory 3072 $(PYTEST_OPTIONS)

test-hardware: deps
	@$(MAKE) all
	@python3 tests/hardware/check_nvidia.py

FUZZ_SECONDS ?= 600
FUZZED_PLUGINS := accel amd aocl dfl intel nec script static xrt

fuzz: LOG = build/fuzz.log
fuzz: $(VENV)/ready
	@scripts/install-packages build test fuzz
	@(test -f build/fuzz/build.ninja || CC=clang-22 meson setup build/fuzz -Dtests=true -Dbuildtype=debugoptimized \
		-Db_sanitize=address,undefined -Db_lundef=false -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all') $(QUIETLY)
	@ninja -C build/fuzz fuzzers $(foreach name,$(FUZZED_PLUGINS),plugins/$(name)/$(name).so) $(QUIETLY)
	$(VENV)/bin/python tests/fuzz/run.py --seconds $(FUZZ_SECONDS) $(FUZZ_OPTIONS)

bench: deps $(VENV)/ready
	@scripts/install-packages podman
	@bench/install-peers
	@$(MAKE) all
	@bench/run.py $(BENCH_OPTIONS)

lint: with-tests
	@scripts/install-packages lint
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check -r scripts/lint-requirements.txt
	@PATH="$(abspath $(VENV))/bin:$$PATH" scripts/lint $(BUILD)

clean:
	rm -rf build
