//! Runs a graph in batches along a named size.
