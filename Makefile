CARGO ?= cargo
# Where `test-drivers` keeps the other OpenCL runtimes, as DRIVERS_DIR/pocl7 and DRIVERS_DIR/intel.
DRIVERS_DIR ?= target/drivers

BUILT = $(or $(CARGO_TARGET_DIR),target)
# The binary to test. One that you name is not built.
KFUSE ?= $(BUILT)/debug/kfuse
OWN_KFUSE = $(filter file,$(origin KFUSE))
KFUSE_RELEASE = $(CARGO) run --quiet --release --bin kfuse --
DEMO = examples/workloads/layer_norm.kf

PYTHON_SOURCE = scripts benches/peers benches/first_call.py examples/run_plan.py
BENCHES ?= fusion launch bandwidth planning startup math
LINTERS = target/linters
PEERS = target/peers
PYOPENCL = target/pyopencl

OCLGRIND_RUNTIME ?= /usr/lib/oclgrind/liboclgrind-rt-icd.so
# The version of LLVM that Oclgrind was built with.
OCLGRIND_LLVM ?= 14
COUNT_LOADS = target/oclgrind/count_loads.so

.PHONY: demo lint lint-python test-drivers accuracy bench cliffs first-call race race-everyday race-gpu device
.PHONY: test-plan test-oclgrind gpu-report try-gpu binary test-faults test-install

.DEFAULT_GOAL := test
-include make/*.mk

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
	$(CARGO) clippy --manifest-path fuzz/Cargo.toml --target-dir target --no-default-features -- -D warnings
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

# Times compiling, calls, fused against unfused, bandwidth, start-up and the math functions.
bench: device
	$(CARGO) bench $(addprefix --bench ,$(BENCHES))

# Times 200 ordinary graphs, each beside its limit, and lists the worst. ARGS="SEED COUNT" draws others.
cliffs: device
	$(CARGO) bench --bench cliffs -- $(ARGS)

# Times first calls from empty caches. It downloads three models.
first-call:
	$(MAKE) python-package PYTHON_PROFILE=release PYTHON_FROM=./python
	$(CARGO) build --release
	$(UV_INSTALL) onnxscript transformers
	$(PYTHON_ENV)/bin/python benches/first_call.py $(BUILT)/release/kfuse $(BUILT)/tmp/first-call

# Times the workloads beside torch.compile, XLA, eager PyTorch and tinygrad, which it installs (several GB).
race: device
	$(CARGO) build --release
	python3 -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet numpy scipy torch jax tinygrad
	$(PEERS)/bin/python benches/peers/race.py --kfuse target/release/kfuse $(ARGS)

# Times everyday NumPy under `kfuse.jit` beside NumPy, XLA and PyTorch. Narrow it with ARGS="loops".
race-everyday:
	$(MAKE) python-package PYTHON_PROFILE=release PYTHON_FROM=./python
	$(UV_INSTALL) jax
	$(PYTHON_ENV)/bin/python benches/peers/everyday.py $(ARGS)

# Checks the bits on an NVIDIA GPU, and times the workloads and the everyday cases beside the peers there.
race-gpu:
	$(MAKE) python-package PYTHON_PROFILE=release PYTHON_FROM=./python
	$(UV_INSTALL) torch "jax[cuda13]"
	$(PYTHON_ENV)/bin/python benches/peers/gpu.py $(ARGS)

# Runs the tests of generated code on the system's driver, on PoCL 7 and on Intel's CPU runtime,
# and checks that Mesa's rusticl is refused.
test-drivers: device
	@scripts/check-rusticl.sh "$(DRIVERS_DIR)" $(KFUSE)
	@scripts/on-each-driver.sh "$(DRIVERS_DIR)" $(CARGO) test --lib sub_groups
	@scripts/on-each-driver.sh "$(DRIVERS_DIR)" \
		$(CARGO) test --no-fail-fast --test properties --test operations --test edge_cases --test products --test calls \
		--test loops --test irregular --test layouts

# Plants miscompiles one at a time, which the property tests must catch. Narrow it with ARGS="barrier".
test-faults: device
	python3 scripts/plant_faults.py $(ARGS)

# Installs the last commit from its git URL and from its packages, and runs both.
test-install: device
	scripts/test-install.sh

# Runs dumped plans with PyOpenCL, and compares their outputs with the interpreter's.
test-plan: device $(PYOPENCL)/installed
	$(PYOPENCL)/bin/python scripts/gpu/check_plans.py $(KFUSE)

# Looks for races, bad accesses and extra passes in both families. Narrow it with ARGS="softmax".
test-oclgrind: binary $(PYOPENCL)/installed $(COUNT_LOADS)
	@scripts/ensure-packages.sh oclgrind ocl-icd-libopencl1
	$(PYOPENCL)/bin/python scripts/gpu/check_oclgrind.py $(KFUSE) $(OCLGRIND_RUNTIME) \
		$(COUNT_LOADS) $(ARGS)

# Audits the GPU kernels of the workloads, the everyday cases and six models, which it downloads.
# Narrow it with ARGS="workloads".
gpu-report: binary python-with-models
	@scripts/ensure-packages.sh clang-15 rocm-device-libs libclc-15 intel-opencl-icd
	$(PYTHON_ENV)/bin/python benches/peers/graphs.py $(BUILT)/tmp/graphs $(MODELS_DIR)
	python3 scripts/gpu/report.py $(KFUSE) --more $(BUILT)/tmp/graphs/graphs.json $(ARGS)

# Checks and times the workloads on your GPU, or on KFUSE_DEVICE.
try-gpu:
	$(if $(OWN_KFUSE),$(CARGO) build --release)
	python3 scripts/gpu/try_gpu.py $(if $(OWN_KFUSE),$(BUILT)/release/kfuse,$(KFUSE)) $(ARGS)

# Installs PoCL if the machine has no OpenCL device.
device: binary
	@scripts/ensure-device.sh $(KFUSE)

# With an example among the targets, the dependencies are those of the tests, and are built once.
binary:
	$(if $(OWN_KFUSE),$(CARGO) build --workspace --bin kfuse --example run_onnx_cases)

$(PYOPENCL)/installed:
	@python3 -c 'import ensurepip' 2>/dev/null || scripts/ensure-packages.sh python3-venv
	python3 -m venv $(PYOPENCL)
	$(PYOPENCL)/bin/pip install --quiet numpy pyopencl
	touch $@

$(COUNT_LOADS): scripts/gpu/count_loads.cpp
	@scripts/ensure-packages.sh g++ liboclgrind-dev opencl-c-headers llvm-$(OCLGRIND_LLVM)-dev
	mkdir -p $(@D)
	$(CXX) -std=c++17 -O2 -Wall -shared -fPIC -fno-rtti -DCL_TARGET_OPENCL_VERSION=300 \
		-isystem "$$(llvm-config-$(OCLGRIND_LLVM) --includedir)" $< -o $@ -loclgrind
