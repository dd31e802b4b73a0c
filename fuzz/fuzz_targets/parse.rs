//! Any text is refused with an error, or is a graph that prints and parses back equal.
#![no_main]

use kfuse::Graph;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(graph) = Graph::parse(text) {
        assert_eq!(Graph::parse(&graph.to_string()), Ok(graph));
    }
});
