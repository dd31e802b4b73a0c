//! What a call and a step cost on tiny tensors.

fn main() {}
