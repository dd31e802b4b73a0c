//! Every valid graph has a chosen and a random plan, which pass the independent checker.
#![no_main]

use kfuse::{Options, Plan};
use kfuse_ir::generate::Recipe;

libfuzzer_sys::fuzz_target!(|input: (u64, &[u8])| {
    let case = Recipe::from_bytes(input.1).case();
    for options in [Options::new(), Options::new().scramble(input.0)] {
        if let Err(error) = Plan::new(&case.graph, &case.sizes, None, &options) {
            panic!("{error}\n{:?}\n{}", case.sizes, case.graph);
        }
    }
});
