# make            builds build/lamella, and installs nothing
# make install    installs under PREFIX, by default /usr/local; DESTDIR stages that elsewhere
# make reference  rewrites docs/reference.md from the option tables
# make freeze     adds what is new in the public interface to tests/public.txt
# make demo       denoises a noisy phantom
# make test       runs the tests
# make lint       checks the source
# make bench      measures speed
# make wheel      puts the Python package into build/dist
# The last six first install what is missing, on Debian or Ubuntu, and say so.
#
# LAMELLA_NVCC names nvcc, or is OFF to build without it. LAMELLA_NVCC_ARGS replaces nvcc's options, as in
# `make LAMELLA_NVCC_ARGS=-arch=sm_90`. CMAKE_ARGS goes to CMake, and BUILD names the build folder.

BUILD ?= build
JOBS ?= $(shell nproc)
export LAMELLA_NVCC LAMELLA_NVCC_ARGS DESTDIR

build = cmake --build $(BUILD) --parallel $(JOBS)
python = LAMELLA_BINARY="$(abspath $(BUILD))/lamella" scripts/python
generator = $(if $(wildcard $(BUILD)/CMakeCache.txt),,$(if $(shell command -v ninja),-G Ninja))

.PHONY: all configure install reference freeze demo test test-c test-python test-pip lint bench wheel clean
.PHONY: setup-demo setup-test setup-lint setup-bench setup-wheel
.NOTPARALLEL:

all: configure
	@$(build)

configure:
	@scripts/setup --check build
	@cmake -S . -B $(BUILD) $(generator) --log-level=NOTICE -DLAMELLA_NVCC="$$LAMELLA_NVCC" \
		-DLAMELLA_NVCC_ARGS="$$LAMELLA_NVCC_ARGS" $(CMAKE_ARGS)

# A build stays as it was configured unless told otherwise: under sudo, its nvcc may not be on the PATH.
as_before = $(if $(LAMELLA_NVCC)$(LAMELLA_NVCC_ARGS)$(CMAKE_ARGS),,$(wildcard $(BUILD)/cmake_install.cmake))

install: $(if $(as_before),,configure)
	@$(build) --target installables
	@rm -f $(BUILD)/install_manifest.txt # it may be root's
	@cmake --install $(BUILD) $(if $(PREFIX),--prefix "$(PREFIX:~/%=$(HOME)/%)")

reference: $(if $(as_before),,configure)
	@$(build) --target reference

freeze: setup-test $(if $(as_before),,configure)
	@$(build)
	@$(python) tests/python/public.py $(FREEZE_ARGS)

setup-demo setup-test setup-lint setup-bench setup-wheel:
	@scripts/setup build $(@:setup-%=%)

demo: setup-demo all
	@scripts/demo $(BUILD)

test: test-c test-python

test-c: setup-test all
	@$(build) --target c_tests
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error $(CTEST_ARGS)

test-python: setup-test all
	@$(build) --target locales
	$(python) -m pytest -n $(JOBS) $(PYTEST_ARGS)

lint: setup-lint configure
	@scripts/lint $(BUILD)

bench: setup-bench all
	@$(build) --target bench_programs
	scripts/python bench/run.py --build $(BUILD) $(BENCH_ARGS)

wheel: setup-wheel all
	@scripts/wheel $(BUILD)

# What is tried is the route, so the build from source is the quickest there is.
test-pip: setup-wheel all
	wheel=$$(scripts/wheel $(BUILD)) && scripts/check-pip "$$wheel"
	LAMELLA_NVCC=OFF CMAKE_ARGS=-DLAMELLA_RELEASE_FLAGS=-O0 scripts/check-pip git

clean:
	rm -rf $(BUILD)
