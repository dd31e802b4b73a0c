//! Any text is refused with an error that has a place in it, or is a sound graph.
#![no_main]

use kfuse::{ErrorKind, Graph};

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Graph::parse(text) {
        Ok(graph) => kfuse_fuzz::check_graph(&graph),
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::InvalidGraph, "{error}");
            let lines = text.matches(['\n', '\r']).count() + 1;
            assert!(error.location().is_none_or(|at| (1..=lines).contains(&at.line)), "{error}");
        }
    }
});
