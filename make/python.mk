# The Python package in python/, which is a Cargo workspace of its own.

# Another PYTHON needs an environment of its own.
PYTHON = python3
PYTHON_ENV = target/python
PYTHON_WHEELS = $(PYTHON_ENV)/wheels
PYTHON_SNAPSHOT = $(abspath $(PYTHON_ENV))/snapshot.git
# The one build also tests installing from git. PYTHON_FROM=./python builds only what has changed.
PYTHON_FROM = git+file://$(PYTHON_SNAPSHOT)\#subdirectory=python
# The tests build unoptimised, and the benchmarks with PYTHON_PROFILE=release.
PYTHON_PROFILE = dev
UV_INSTALL = $(PYTHON_ENV)/bin/uv pip install --quiet --system-certs --python $(PYTHON_ENV)
SNAPSHOT_GIT = git --git-dir=$(PYTHON_SNAPSHOT) --work-tree=. -c user.name=test -c user.email=test@example.com

# Where models are exported to.
MODELS_DIR ?= $(BUILT)/tmp/models

.PHONY: bench-loops bench-pytorch race-models decoding python-with-models
.PHONY: test-python bench-python lint-python-crate lint-python-package python-package python-wheel

# Without bytecode, each process would compile PyTorch's and Dask's source again.
test-python bench-python: export PYTHONDONTWRITEBYTECODE =

# Lints and tests the Python package. Installs PyTorch (several GB) and the rest under target/.
test-python:
	$(MAKE) python-package BESIDE_THE_BUILD=lint-python-package
	cd python && ../$(PYTHON_ENV)/bin/pytest --quiet -n 2 --dist worksteal $(ARGS)

# Times calls from Python beside `kfuse bench`, tracing, sorted and equal input, and a transformer block.
bench-python:
	$(MAKE) python-package PYTHON_PROFILE=release PYTHON_FROM=./python
	$(CARGO) build --release
	$(PYTHON_ENV)/bin/python python/benches/calls.py $(BUILT)/release/kfuse
	$(PYTHON_ENV)/bin/python python/benches/tracing.py
	$(PYTHON_ENV)/bin/python python/benches/patterns.py
	$(PYTHON_ENV)/bin/python python/benches/training.py

# Times conjugate gradient, a moving average and Mandelbrot beside JAX and Numba.
bench-loops:
	$(MAKE) python-package PYTHON_PROFILE=release PYTHON_FROM=./python
	$(UV_INSTALL) jax numba scipy
	$(PYTHON_ENV)/bin/python python/benches/loops.py $(ARGS)

# Times ResNet-18 and SmolLM2 in eager mode, under Inductor and whole in kfuse. It downloads both.
bench-pytorch: python-with-models
	$(PYTHON_ENV)/bin/python python/benches/inference.py $(ARGS)

# Times six ONNX models beside ONNX Runtime. It downloads them. Narrow it with ARGS="resnet18".
race-models: python-with-models
	$(PYTHON_ENV)/bin/python benches/peers/models.py $(MODELS_DIR) $(ARGS)

# Counts the logits of DistilGPT-2 that differ between decoding token by token and one whole pass.
decoding: python-with-models
	$(PYTHON_ENV)/bin/python python/examples/decoding.py $(MODELS_DIR) $(ARGS)

python-with-models:
	$(MAKE) python-package PYTHON_PROFILE=release PYTHON_FROM=./python
	echo triton | $(UV_INSTALL) onnxruntime onnxscript timm transformers --excludes /dev/stdin

lint: lint-python-crate

lint-python-crate:
	$(CARGO) fmt --manifest-path python/Cargo.toml --check

lint-python-package: $(PYTHON_ENV)/installed
	$(PYTHON_ENV)/bin/ruff check .
	$(PYTHON_ENV)/bin/ruff format --check python
	cd python && ../$(PYTHON_ENV)/bin/mypy kfuse examples benches

# The download and the build go side by side.
python-package: $(PYTHON_ENV)/bin/uv
	$(MAKE) -j2 python-wheel $(PYTHON_ENV)/installed $(BESIDE_THE_BUILD)
	$(UV_INSTALL) --reinstall-package kfuse $(PYTHON_WHEELS)/*.whl
	@scripts/ensure-device.sh $(PYTHON_ENV)/bin/python -c 'import kfuse; exit(not kfuse.devices())'

# The snapshot has the files as they are now, committed or not. Clippy compiles the crate, since a
# run of its own would go through all the dependencies again.
python-wheel:
	rm -rf $(PYTHON_WHEELS) $(PYTHON_SNAPSHOT)
	git init --quiet --bare $(PYTHON_SNAPSHOT)
	$(SNAPSHOT_GIT) add --all
	$(SNAPSHOT_GIT) commit --quiet --no-gpg-sign --no-verify --message=Snapshot
	MAKEFLAGS= CARGO_TARGET_DIR=$(abspath $(BUILT)) RUSTC_WORKSPACE_WRAPPER=clippy-driver \
		MATURIN_PEP517_ARGS="--profile $(PYTHON_PROFILE) --interpreter $(abspath $(PYTHON_ENV))/bin/python -- -D warnings" \
		$(PYTHON_ENV)/bin/pip wheel --quiet --no-deps --no-cache-dir --wheel-dir $(PYTHON_WHEELS) "$(PYTHON_FROM)"

$(PYTHON_ENV)/bin/uv:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/ensure-packages.sh python3-venv
	$(PYTHON) -m venv $(PYTHON_ENV)
	$(PYTHON_ENV)/bin/pip install --quiet uv

# Triton is a gigabyte that only PyTorch's own GPU kernels need. The import writes the bytecode
# once, where the tests' processes would each write it at the same time.
$(PYTHON_ENV)/installed: python/pyproject.toml
	echo triton | $(UV_INSTALL) --group python/pyproject.toml:test --excludes /dev/stdin
	$(PYTHON_ENV)/bin/python -c 'import dask.array, distributed, onnx, scipy.special, torch._dynamo'
	touch $@
