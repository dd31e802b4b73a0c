.PHONY: bench-stream

# Streams a 4 GiB file, and compares that with one call in memory. Narrow it with ARGS="row_norms".
bench-stream: device
	$(CARGO) bench --bench stream -- $(ARGS)
