# The Rust tests. `cargo test --workspace` runs all of them too, but one suite after another.

# PoCL builds one program at a time in a process, so suites run side by side.
TEST_JOBS ?= 3
SIDE_BY_SIDE = $(MAKE) --no-print-directory --keep-going --jobs=$(TEST_JOBS) \
	$(if $(filter output-sync,$(.FEATURES)),--output-sync)

SUITES = $(basename $(notdir $(wildcard tests/*.rs ir/tests/*.rs) \
	$(patsubst %/main.rs,%,$(wildcard tests/*/main.rs))))
# These spend minutes in the driver's compiler. `test` has a part of the first two.
SLOW_SUITES = properties operations workloads products

.PHONY: test test-slow test-binaries unit-tests doc-tests half-of-properties pinned-bits

# Runs all but the slowest tests. The longest go first, so that the cores finish together.
test: test-binaries
	@$(SIDE_BY_SIDE) half-of-properties $(addprefix suite-,$(filter-out $(SLOW_SUITES),$(SUITES))) \
		unit-tests doc-tests pinned-bits

# Runs the rest.
test-slow: test-binaries
	@$(SIDE_BY_SIDE) $(addprefix suite-,$(SLOW_SUITES))

test-binaries: device
	$(CARGO) test --workspace --no-run

suite-%:
	$(CARGO) test --workspace --test $*

unit-tests:
	$(CARGO) test --workspace --lib --bins --examples

doc-tests:
	$(CARGO) test --workspace --doc

half-of-properties:
	KFUSE_CASES=$${KFUSE_CASES:-0.5} $(CARGO) test --workspace --test properties

pinned-bits:
	$(CARGO) test --workspace --test operations pinned
