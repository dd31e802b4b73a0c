ONNX_PYTHON = target/onnx

PYTHON_SOURCE += examples/minilm.py

.PHONY: test-onnx minilm test-distilgpt2

# Runs ONNX's node tests on the interpreter. ARGS="--device" adds the device; a pattern narrows them.
test-onnx: $(ONNX_PYTHON)/installed $(if $(findstring --device,$(ARGS)),device)
	$(CARGO) build --workspace --example run_onnx_cases
	$(ONNX_PYTHON)/bin/python scripts/onnx/node_tests.py $(BUILT)/debug/examples/run_onnx_cases $(ARGS)

# Downloads all-MiniLM-L6-v2, and embeds sentences beside ONNX Runtime. ARGS="--time" times both.
minilm: device $(ONNX_PYTHON)/installed
	$(CARGO) build --release
	$(ONNX_PYTHON)/bin/pip install --quiet huggingface_hub onnxruntime tokenizers
	$(ONNX_PYTHON)/bin/python examples/minilm.py --kfuse $(BUILT)/release/kfuse $(ARGS)

# Exports DistilGPT-2 from PyTorch, which it installs (several GB), and compares the next tokens.
test-distilgpt2: device $(ONNX_PYTHON)/installed
	$(CARGO) build --release
	$(ONNX_PYTHON)/bin/pip install --quiet onnxscript torch transformers
	$(ONNX_PYTHON)/bin/python scripts/onnx/distilgpt2.py $(BUILT)/release/kfuse $(ARGS)

$(ONNX_PYTHON)/installed:
	@python3 -c 'import ensurepip' 2>/dev/null || scripts/ensure-packages.sh python3-venv
	python3 -m venv $(ONNX_PYTHON)
	$(ONNX_PYTHON)/bin/pip install --quiet onnx==1.24.0
	touch $@
