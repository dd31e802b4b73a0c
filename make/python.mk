# The Python package in python/, which is a Cargo workspace of its own.

PYTHON_ENV = target/python
PYTHON_WHEELS = $(PYTHON_ENV)/wheels
# The tests build unoptimised, and the benchmarks with PYTHON_PROFILE=release.
PYTHON_PROFILE = dev
UV_INSTALL = $(PYTHON_ENV)/bin/uv pip install --quiet --system-certs --python $(PYTHON_ENV)
WITH_TARGET = CARGO_TARGET_DIR=$(abspath $(BUILT))

.PHONY: test-python bench-python lint-python-crate python-package python-wheel

# Lints and tests the Python package. Installs PyTorch (several GB) and the rest under target/.
test-python: python-package
	$(PYTHON_ENV)/bin/ruff check .
	$(PYTHON_ENV)/bin/ruff format --check python
	cd python && ../$(PYTHON_ENV)/bin/mypy kfuse examples benches
	cd python && $(WITH_TARGET) ../$(PYTHON_ENV)/bin/pytest --quiet -n 2 --dist worksteal $(ARGS)

# Times calls from Python beside `kfuse bench`, and a transformer block beside PyTorch's own.
bench-python:
	$(MAKE) python-package PYTHON_PROFILE=release
	$(CARGO) build --release
	$(PYTHON_ENV)/bin/python python/benches/calls.py $(BUILT)/release/kfuse
	$(PYTHON_ENV)/bin/python python/benches/training.py

lint: lint-python-crate

lint-python-crate:
	$(CARGO) fmt --manifest-path python/Cargo.toml --check
	$(WITH_TARGET) $(CARGO) clippy --manifest-path python/Cargo.toml -- -D warnings

# The download and the build go side by side.
python-package: $(PYTHON_ENV)/bin/maturin
	$(MAKE) -j2 $(PYTHON_ENV)/installed python-wheel
	$(UV_INSTALL) --reinstall-package kfuse $(PYTHON_WHEELS)/*.whl
	@scripts/ensure-device.sh $(PYTHON_ENV)/bin/python -c 'import kfuse; exit(not kfuse.devices())'

python-wheel:
	rm -rf $(PYTHON_WHEELS)
	cd python && MAKEFLAGS= $(WITH_TARGET) ../$(PYTHON_ENV)/bin/maturin build --quiet \
		--profile $(PYTHON_PROFILE) --compatibility linux --out ../$(PYTHON_WHEELS)

$(PYTHON_ENV)/bin/maturin:
	@python3 -c 'import ensurepip' 2>/dev/null || scripts/ensure-packages.sh python3-venv
	python3 -m venv $(PYTHON_ENV)
	$(PYTHON_ENV)/bin/pip install --quiet maturin uv

# Triton is a gigabyte that only PyTorch's own GPU kernels need.
$(PYTHON_ENV)/installed: python/pyproject.toml
	echo triton | $(UV_INSTALL) --group python/pyproject.toml:test --excludes /dev/stdin
	touch $@
