FUZZ ?= parse onnx tensors cache plan
FUZZ_SECONDS ?= 600

PYTHON_SOURCE += fuzz/onnx_seeds.py

.PHONY: fuzz

# Runs each fuzz target for FUZZ_SECONDS. Narrow it with FUZZ="parse". Needs no device.
fuzz: $(FUZZ:%=fuzz/corpus/%)
	@$(CARGO) fuzz --version >/dev/null 2>&1 || $(CARGO) install --locked cargo-fuzz
	for target in $(FUZZ); do \
		$(CARGO) fuzz run --sanitizer none --codegen-units 16 $$target -- \
			-max_total_time=$(FUZZ_SECONDS) -max_len=4096 -len_control=0 -timeout=20 -print_final_stats=1 \
			$$(find fuzz/dictionaries -name $$target.dict -exec echo -dict={} ';') || exit; \
	done

fuzz/corpus/parse:
	mkdir -p $@
	cp examples/*.kf examples/workloads/*.kf tests/cases/*.kf tests/fusion/*.kf $@
	sed -n 's/^ *\(r#\)\{0,1\}"\{0,1\}\(.*\) => .*/size n; \2/p' ir/tests/language.rs \
		| sed 's/\(.*\); /\1; output y = /' | split -l 1 -a 3 - $@/expression_

fuzz/corpus/onnx:
	$(MAKE) $(ONNX_PYTHON)/installed
	mkdir -p $@
	cp tests/fixtures/onnx/*.onnx $@
	$(ONNX_PYTHON)/bin/python fuzz/onnx_seeds.py $@

fuzz/corpus/tensors:
	mkdir -p $@
	cp tests/fixtures/numpy/*.np[yz] tests/fixtures/numpy/*.safetensors $@

# Any bytes are a valid input of these two.
fuzz/corpus/cache fuzz/corpus/plan:
	mkdir -p $@
