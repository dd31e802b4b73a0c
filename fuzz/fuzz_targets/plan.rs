//! Every valid graph has a chosen and a random plan in each family of schedules. They pass the
//! independent checker, and become source with a kernel for each launch.
#![no_main]

use kfuse::{Options, Plan, Target};
use kfuse_ir::generate::Recipe;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&[choice, seed], tape)) = bytes.split_first_chunk() else { return };
    let case = Recipe::from_bytes(tape).case();
    let target = [Target::Cpu, Target::Gpu][usize::from(choice & 1)];
    let chosen = Options::new().target(target);
    let options = if choice & 2 == 0 { chosen } else { chosen.scramble(seed.into()) };
    let context = || format!("{options:?}\n{:?}\n{}", case.sizes, case.graph);
    match Plan::new(&case.graph, &case.sizes, None, &options) {
        Err(error) => panic!("{error}\n{}", context()),
        Ok(plan) => {
            let count = |text| plan.source().matches(text).count();
            let (kernels, launches) = (count("kernel void "), plan.launches());
            assert!(kernels <= launches && (kernels > 0) == (launches > 0), "{}", context());
            assert_eq!((count("{"), count("(")), (count("}"), count(")")), "{}", context());
        }
    }
});
