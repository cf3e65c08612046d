# Entry points. Meson does the building.
PREFIX ?= /usr/local
BUILD ?= build/release
VENV := build/venv

export ALLOT_BUILD := $(abspath $(BUILD))

.PHONY: all deps install demo test test-sanitizers test-hardware test-trace test-guest bench lint clean

# Leaves a complete installed tree in $(BUILD)/stage, which is what the demo, tests and benchmark run.
all:
	@test -f $(BUILD)/build.ninja || meson setup $(BUILD) $(MESON_OPTIONS) >/dev/null || \
		{ tail -n 3 $(BUILD)/meson-logs/meson-log.txt; echo "Try 'make deps'."; exit 1; }
	@meson configure $(BUILD) --prefix=$(abspath $(BUILD))/stage $(MESON_OPTIONS) >/dev/null
	@ninja -C $(BUILD) --quiet
	@meson install -C $(BUILD) --no-rebuild --quiet

deps:
	@scripts/install-packages build

install: deps
	@rm -rf build/install
	@meson setup build/install --prefix=$(abspath $(PREFIX)) -Dtests=false >/dev/null
	@ninja -C build/install --quiet
	@meson install -C build/install --no-rebuild --quiet
	@echo "Installed under $(PREFIX)."

demo: deps
	@$(MAKE) --no-print-directory all
	@scripts/demo $(BUILD)/stage

$(VENV)/ready: tests/requirements.txt
	@scripts/install-packages build test
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r tests/requirements.txt
	@touch $@

test: $(VENV)/ready
	@scripts/install-packages build test
	@$(MAKE) --no-print-directory all MESON_OPTIONS="-Dtests=true $(MESON_OPTIONS)"
	meson test -C $(BUILD) --print-errorlogs
	$(VENV)/bin/pytest -q $(PYTEST_OPTIONS)

test-sanitizers:
	@$(MAKE) --no-print-directory test BUILD=build/sanitize \
		MESON_OPTIONS="-Dbuildtype=debugoptimized -Db_sanitize=address,undefined -Db_lundef=false"

clean:
	rm -rf build
