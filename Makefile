CARGO ?= cargo
# Where `test-drivers` keeps the other OpenCL runtimes, as DRIVERS_DIR/pocl7 and DRIVERS_DIR/intel.
DRIVERS_DIR ?= target/drivers

KFUSE = $(CARGO) run --quiet --bin kfuse --
KFUSE_RELEASE = $(CARGO) run --quiet --release --bin kfuse --
DEMO = examples/workloads/layer_norm.kf

PYTHON_SOURCE = scripts benches/peers
LINTERS = target/linters
PEERS = target/peers

.PHONY: test demo lint lint-python test-drivers accuracy bench race device

# Runs every test.
test: device
	$(CARGO) test --workspace

# Fuses layer norm, shows the kernel, and runs, checks and times it.
demo:
	$(CARGO) build --release
	@scripts/ensure-device.sh $(KFUSE_RELEASE)
	$(KFUSE_RELEASE) explain $(DEMO)
	$(KFUSE_RELEASE) emit $(DEMO)
	$(KFUSE_RELEASE) run $(DEMO) --random --size n=4096
	$(KFUSE_RELEASE) check $(DEMO) --size n=512
	$(KFUSE_RELEASE) bench $(DEMO) --size n=16384

# Checks formatting, lints and documentation. Needs no device.
lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	$(CARGO) clippy --no-default-features -- -D warnings
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml --check
	$(CARGO) clippy --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --workspace --no-deps

# Checks the Python scripts.
lint-python:
	python3 -m venv $(LINTERS)
	$(LINTERS)/bin/pip install --quiet ruff mypy
	$(LINTERS)/bin/ruff check $(PYTHON_SOURCE)
	$(LINTERS)/bin/mypy --disallow-untyped-defs --ignore-missing-imports $(PYTHON_SOURCE)

# Tries every input of each unary f32 function, and samples the others. Narrow it with ARGS="f32 exp".
accuracy:
	RUSTFLAGS="-C target-cpu=native" $(CARGO) run --release --target-dir target/native \
		-p kfuse-ir --example accuracy -- $(ARGS)

# Times planning, start-up and the math functions.
bench: device
	$(CARGO) bench --bench planning --bench startup --bench math

# Times the workloads beside torch.compile, XLA and eager PyTorch, which it installs (several GB).
race: device
	$(CARGO) build --release
	python3 -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet numpy scipy torch jax
	$(PEERS)/bin/python benches/peers/race.py --kfuse target/release/kfuse $(ARGS)

# Runs the tests of generated code on the system's driver, on PoCL 7 and on Intel's CPU runtime.
test-drivers: device
	@scripts/on-each-driver.sh "$(DRIVERS_DIR)" \
		$(CARGO) test --test properties --test operations --test edge_cases

# Installs PoCL if the machine has no OpenCL device.
device:
	$(CARGO) build
	@scripts/ensure-device.sh $(KFUSE)
