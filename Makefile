CARGO ?= cargo
# Where `test-drivers` keeps the other OpenCL runtimes, as DRIVERS_DIR/pocl7 and DRIVERS_DIR/intel.
DRIVERS_DIR ?= target/drivers

KFUSE = $(CARGO) run --quiet --bin kfuse --
KFUSE_RELEASE = $(CARGO) run --quiet --release --bin kfuse --
DEMO = examples/workloads/layer_norm.kf

.PHONY: test demo lint test-drivers device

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
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --workspace --no-deps

# Runs the tests of generated code on the system's driver, on PoCL 7 and on Intel's CPU runtime.
test-drivers: device
	@scripts/on-each-driver.sh "$(DRIVERS_DIR)" \
		$(CARGO) test --test properties --test operations --test edge_cases

# Installs PoCL if the machine has no OpenCL device.
device:
	$(CARGO) build
	@scripts/ensure-device.sh $(KFUSE)
