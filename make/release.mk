# What users install, and the platforms that they install it on.

PLATFORMS ?= aarch64-apple-darwin x86_64-apple-darwin x86_64-pc-windows-msvc
# `dev` tries the packaging sooner, and gives a wheel that is not for publishing.
DIST_PROFILE = release
DIST_TOOLS = target/dist-tools
CPU_EXTRA_ENV = target/cpu-extra

.PHONY: dist check-platforms lint-platforms test-cpu-extra

# Builds and checks the wheel, the source distribution and the crates, in target/dist. It publishes nothing.
dist: $(DIST_TOOLS)/installed
	PATH="$(abspath $(DIST_TOOLS))/bin:$$PATH" CARGO_TARGET_DIR=$(abspath $(BUILT)) \
		scripts/dist.sh target/dist $(DIST_PROFILE)

# Type-checks and lints the crates and the Python package for macOS and Windows. Needs micromamba.
check-platforms: lint-platforms
	scripts/check-platforms.sh target/platforms $(PLATFORMS)

lint-platforms: $(DIST_TOOLS)/installed
	cd python && for platform in darwin win32; do \
		../$(DIST_TOOLS)/bin/mypy --platform $$platform kfuse || exit; done

# Installs "./python[cpu]" in a new environment, and uses it where the system's OpenCL is hidden.
# It also tries it beside PoCL and beside Oclgrind.
test-cpu-extra:
	@scripts/ensure-packages.sh bubblewrap ocl-icd-libopencl1 pocl-opencl-icd oclgrind
	@python3 -c 'import ensurepip' 2>/dev/null || scripts/ensure-packages.sh python3-venv
	python3 -m venv --clear $(CPU_EXTRA_ENV)
	MAKEFLAGS= CARGO_TARGET_DIR=$(abspath $(BUILT)) MATURIN_PEP517_ARGS="--profile $(PYTHON_PROFILE)" \
		$(CPU_EXTRA_ENV)/bin/pip install --quiet "./python[cpu]" pytest
	OCLGRIND_RUNTIME=$(OCLGRIND_RUNTIME) $(CPU_EXTRA_ENV)/bin/pytest --quiet python/tests/cpu_extra.py $(ARGS)

# Zig links the wheel against an old glibc. NumPy and the rest are for mypy.
$(DIST_TOOLS)/installed: make/release.mk
	@python3 -c 'import ensurepip' 2>/dev/null || scripts/ensure-packages.sh python3-venv
	python3 -m venv $(DIST_TOOLS)
	$(DIST_TOOLS)/bin/pip install --quiet "maturin[zig]>=1.9.4,<2" twine mypy numpy ml-dtypes
	touch $@
