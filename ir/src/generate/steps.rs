//! The kinds of step, and how often each profile takes them.

use super::pool::Pool;
use super::{Profile, compute, irregular, loops, products, views};
use crate::{ELEMENTWISE, Value};

/// Makes a value from an earlier one, or nothing where it does not apply.
pub(super) type Step = for<'g> fn(&Pool<'g>, Value<'g>) -> Option<Value<'g>>;

/// Each step's name, its weights in the structure, reductions, vocabulary, products and irregular
/// profiles, and itself.
const STEPS: &[(&str, [usize; 5], Step)] = &[
    ("arithmetic", [24, 30, 2, 12, 12], compute::arithmetic),
    ("function", [2, 2, 110, 1, 2], compute::function),
    ("where", [3, 2, 4, 1, 2], compute::select),
    ("astype", [2, 2, 8, 1, 3], compute::cast),
    ("bitcast", [0, 0, 3, 0, 0], compute::bitcast),
    ("input", [1, 1, 3, 0, 0], |pool, _| Some(pool.input(pool.dtype(), pool.shape()))),
    ("reduction", [10, 30, 10, 3, 4], compute::reduction),
    ("centring", [4, 16, 1, 0, 1], compute::centring),
    ("statistic", [2, 6, 5, 0, 0], compute::statistic),
    ("norm", [2, 6, 5, 2, 0], compute::norm),
    ("scan", [5, 7, 3, 0, 8], compute::scan),
    ("matmul", [5, 4, 3, 10, 1], compute::matmul),
    ("product_rows", [1, 2, 1, 12, 0], products::product_rows),
    ("attention", [1, 1, 0, 12, 0], products::attention),
    ("sliding_window_view", [4, 2, 1, 5, 2], products::window),
    ("conv", [1, 0, 1, 18, 0], products::conv),
    ("conv_transpose", [0, 0, 0, 4, 0], products::conv_transpose),
    ("pool", [1, 1, 1, 7, 0], products::pooling),
    ("split", [6, 4, 1, 2, 3], views::split),
    ("merge", [5, 3, 1, 2, 1], views::merge),
    ("regroup", [2, 1, 0, 0, 0], views::regroup),
    ("permute_dims", [7, 5, 1, 3, 3], views::transpose),
    ("expand_dims", [2, 2, 1, 0, 0], views::expand),
    ("broadcast_to", [3, 2, 1, 0, 1], views::broadcast),
    ("slice", [7, 3, 1, 1, 2], views::slice),
    ("index", [2, 1, 0, 0, 0], views::index),
    ("stencil", [2, 1, 0, 0, 0], views::stencil),
    ("flip", [2, 1, 1, 0, 1], views::flip),
    ("roll", [3, 1, 1, 0, 0], views::roll),
    ("pad", [8, 2, 2, 1, 1], views::pad),
    ("tile", [2, 1, 1, 0, 0], views::tile),
    ("repeat", [2, 1, 1, 0, 0], views::repeat),
    ("concat", [5, 2, 1, 1, 1], views::concat),
    ("stack", [2, 1, 1, 0, 0], views::stack),
    ("triangle", [3, 1, 1, 0, 0], views::triangle),
    ("take", [4, 1, 1, 1, 1], views::take),
    ("take_along_axis", [4, 2, 1, 0, 1], views::take_along_axis),
    ("scatter_into", [1, 0, 1, 0, 12], irregular::scatter_into),
    ("scatter_from", [2, 1, 1, 0, 26], irregular::scatter_from),
    ("sort", [2, 1, 1, 0, 32], irregular::sort),
    ("reduceat", [0, 0, 0, 0, 5], irregular::segments),
    ("searchsorted", [1, 0, 1, 0, 7], irregular::search),
    ("first_nonzero", [1, 0, 1, 0, 5], irregular::first_nonzero),
    ("compress", [0, 0, 0, 0, 10], irregular::compress),
];

/// The choices within steps that [`vocabulary`] tells apart.
const VARIANTS: &str = "sum prod max min argmax argmin any all mean var std logsumexp softmax \
    log_softmax layer_norm rms_norm cumulative_sum cumulative_prod constant edge reflect wrap \
    tril triu arange full array size max_pool avg_pool cumulative_max cumulative_min scatter_set \
    scatter_add scatter_multiply scatter_min scatter_max argsort selection for while while_each if \
    stacked read_by_trip write_by_trip";

/// Every word that [`Case::drawn`](super::Case::drawn) can hold.
pub fn vocabulary() -> impl Iterator<Item = &'static str> {
    let functions = ELEMENTWISE.iter().map(|function| function.names[0]);
    STEPS.iter().map(|step| step.0).chain(VARIANTS.split(' ')).chain(functions)
}

pub(super) fn choose(pool: &Pool) -> Step {
    if pool.profile == Profile::Loops && pool.choices.chance(45) {
        let steps: [(_, Step); 2] =
            [("write_by_trip", loops::write), ("read_by_trip", loops::read)];
        let (name, step) = steps[usize::from(pool.choices.chance(35))];
        pool.draw(name);
        return step;
    }
    let weight = |weights: &[usize; 5]| match pool.profile {
        Profile::Structure | Profile::Loops => weights[0],
        Profile::Reductions => weights[1],
        Profile::Vocabulary => weights[2],
        Profile::Products => weights[3],
        Profile::Irregular => weights[4],
        Profile::Rows => weights[0] + 2 * weights[1] + weights[3] / 2,
    };
    let tickets = STEPS.iter().flat_map(|step| std::iter::repeat_n(step, weight(&step.1)));
    let &(name, _, step) = pool.choices.pick_any(tickets).expect("some weight");
    pool.draw(name);
    step
}
