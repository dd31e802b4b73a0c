//! The kinds of step, and how often each profile takes them.

use super::pool::Pool;
use super::{Profile, compute, views};
use crate::{ELEMENTWISE, Value};

/// Makes a value from an earlier one, or nothing where it does not apply.
pub(super) type Step = for<'g> fn(&Pool<'g>, Value<'g>) -> Option<Value<'g>>;

/// Each step's name, its weights in the structure, reductions and vocabulary profiles, and itself.
const STEPS: &[(&str, [usize; 3], Step)] = &[
    ("arithmetic", [24, 30, 2], compute::arithmetic),
    ("function", [2, 2, 110], compute::function),
    ("where", [3, 2, 4], compute::select),
    ("astype", [2, 2, 8], compute::cast),
    ("bitcast", [0, 0, 3], compute::bitcast),
    ("input", [1, 1, 3], |pool, _| Some(pool.input(pool.dtype(), pool.shape()))),
    ("reduction", [10, 30, 10], compute::reduction),
    ("centring", [4, 16, 1], compute::centring),
    ("statistic", [2, 6, 5], compute::statistic),
    ("norm", [2, 6, 5], compute::norm),
    ("scan", [5, 7, 3], compute::scan),
    ("matmul", [5, 4, 3], compute::matmul),
    ("split", [6, 4, 1], views::split),
    ("merge", [5, 3, 1], views::merge),
    ("regroup", [2, 1, 0], views::regroup),
    ("permute_dims", [7, 5, 1], views::transpose),
    ("expand_dims", [2, 2, 1], views::expand),
    ("broadcast_to", [3, 2, 1], views::broadcast),
    ("slice", [7, 3, 1], views::slice),
    ("index", [2, 1, 0], views::index),
    ("stencil", [2, 1, 0], views::stencil),
    ("flip", [2, 1, 1], views::flip),
    ("roll", [3, 1, 1], views::roll),
    ("pad", [8, 2, 2], views::pad),
    ("tile", [2, 1, 1], views::tile),
    ("repeat", [2, 1, 1], views::repeat),
    ("concat", [5, 2, 1], views::concat),
    ("stack", [2, 1, 1], views::stack),
    ("triangle", [3, 1, 1], views::triangle),
    ("take", [4, 1, 1], views::take),
    ("take_along_axis", [4, 2, 1], views::take_along_axis),
];

/// The choices within steps that [`vocabulary`] tells apart.
const VARIANTS: &str = "sum prod max min argmax argmin any all mean var std logsumexp softmax \
    log_softmax layer_norm rms_norm cumulative_sum cumulative_prod constant edge reflect wrap \
    tril triu arange full array size";

/// Every word that [`Case::drawn`](super::Case::drawn) can hold.
pub fn vocabulary() -> impl Iterator<Item = &'static str> {
    let functions = ELEMENTWISE.iter().map(|function| function.names[0]);
    STEPS.iter().map(|step| step.0).chain(VARIANTS.split(' ')).chain(functions)
}

pub(super) fn choose(pool: &Pool) -> Step {
    let weight = |weights: &[usize; 3]| match pool.profile {
        Profile::Structure => weights[0],
        Profile::Reductions => weights[1],
        Profile::Vocabulary => weights[2],
        Profile::Rows => weights[0] + 2 * weights[1],
    };
    let tickets = STEPS.iter().flat_map(|step| std::iter::repeat_n(step, weight(&step.1)));
    let &(name, _, step) = pool.choices.pick_any(tickets).expect("some weight");
    pool.draw(name);
    step
}
