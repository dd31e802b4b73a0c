//! The passes that both families run, some of them with a family's own numbers.

pub(super) mod blocks;
pub(super) mod factors;
pub(super) mod flat;
pub(super) mod in_place;
pub(super) mod merge;
pub(super) mod product;
pub(super) mod scatter;
pub(super) mod unroll;
