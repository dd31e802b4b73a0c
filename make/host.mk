HOST = --manifest-path examples/host/Cargo.toml

.PHONY: test-host lint-host

# Tests the host that is written with `opencl3`. It links OpenCL, so it needs the library.
test-host: device
	@scripts/ensure-packages.sh ocl-icd-opencl-dev
	$(CARGO) test $(HOST) --target-dir $(BUILT)

lint-host:
	$(CARGO) fmt $(HOST) --check
	$(CARGO) clippy $(HOST) --target-dir $(BUILT) --all-targets -- -D warnings
