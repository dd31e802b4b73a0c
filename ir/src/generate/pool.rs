//! The values of a growing graph, and the choice of shapes, inputs and operands among them.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::choices::Choices;
use super::loops::Open;
use super::{Case, Mix, Profile, steps};
use crate::{Builder, DType, Dim, Value};

/// Awkward around the vector widths, the lanes, the blocks and the classes of size.
const LENGTHS: &[usize] = &[
    1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 31, 32, 48, 49, 63, 64, 65, 128, 130, 255,
    256, 257, 768, 1023, 1024, 1025, 2049, 3000, 5120, 9000, 70_000,
];
const SIZES: [&str; 3] = ["n", "m", "t"];
/// The most elements in any tensor.
const MOST: usize = 220_000;
/// The same in a loop, whose trips the interpreter makes one by one.
const MOST_IN_LOOP: usize = 12_000;
const MAX_RANK: usize = 5;

pub(super) struct Pool<'g> {
    pub builder: &'g Builder,
    pub profile: Profile,
    /// The choices of the current step.
    pub choices: Choices,
    sizes: [usize; 3],
    /// The most elements in an input.
    budget: usize,
    /// Whether inputs may hold special values, axes be empty, and indices be out of range.
    pub wild: bool,
    pub empty: bool,
    pub stray: bool,
    seed: u64,
    values: Vec<Value<'g>>,
    /// The loops that the next step is in, outermost first.
    open: Vec<Open<'g>>,
    /// The values that no later one uses, which all become outputs.
    unused: BTreeSet<usize>,
    extra_outputs: RefCell<Vec<Value<'g>>>,
    inputs: RefCell<Vec<(Vec<usize>, Mix, u64)>>,
    drawn: BTreeSet<&'static str>,
    /// What the current step used and drew. It counts only if the step is kept.
    pending: RefCell<(Vec<usize>, Vec<&'static str>)>,
}

impl<'g> Pool<'g> {
    pub fn new(builder: &'g Builder, profile: Profile, choices: Choices) -> Pool<'g> {
        let rows = profile == Profile::Rows;
        let special = matches!(profile, Profile::Vocabulary | Profile::Irregular);
        let budget = match profile {
            Profile::Rows => 150_000,
            Profile::Vocabulary => choices.pick(&[40, 300, 300, 3000, 20_000]),
            Profile::Loops => choices.pick(&[40, 600, 600, 3000]),
            _ => choices.pick(&[40, 600, 5000, 30_000, 30_000, 75_000, 150_000]),
        };
        let mut pool = Pool {
            builder,
            profile,
            sizes: [1; 3],
            budget,
            wild: choices.chance(if special { 60 } else { 20 }),
            empty: choices.chance(10) && !rows,
            stray: choices.chance(15) && !rows,
            seed: choices.word().into(),
            choices,
            values: Vec::new(),
            open: Vec::new(),
            unused: BTreeSet::from([0]),
            extra_outputs: RefCell::default(),
            inputs: RefCell::default(),
            drawn: BTreeSet::new(),
            pending: RefCell::default(),
        };
        pool.sizes = [budget, budget.isqrt(), 70].map(|most| pool.length(most));
        if rows {
            pool.sizes[0] = pool.choices.pick(&[17, 20, 33, 65, 257, 300, 8200]);
        }
        pool.values.push(pool.input(pool.dtype(), pool.shape()));
        pool
    }

    /// Takes one step, and keeps its result unless that is too large.
    pub fn step(&mut self, choices: Choices) {
        self.choices = choices;
        self.pending.take();
        if self.profile == Profile::Loops {
            match (self.choices.below(10), self.open.len()) {
                (..=8, 0) | (0, 1 | 2) => self.open_loop(),
                (9, 1..) => self.close_loop(),
                _ => {}
            }
        }
        let (step, output) = (steps::choose(self), self.choices.chance(10));
        let back = if self.choices.chance(30) { self.choices.below(self.values.len()) } else { 0 };
        let x = self.using(self.values.len() - 1 - back);
        let Some(value) = step(self, x).filter(|value| self.fits(&value.shape())) else { return };
        let (used, drawn) = self.pending.take();
        self.unused.retain(|i| !used.contains(i));
        if self.count(&value.shape()) > 0 {
            self.drawn.extend(drawn);
        }
        if output {
            self.output(self.choices.pick(&[value, x, x, self.values[0]]));
        }
        self.unused.insert(self.values.len());
        self.values.push(value);
    }

    fn open_loop(&mut self) {
        let open = Open::new(self, self.using(self.values.len() - 1), self.values.len());
        let (used, drawn) = self.pending.take();
        self.unused.retain(|i| !used.contains(i));
        self.drawn.extend(drawn);
        self.values.extend(open.state.iter().rev());
        self.open.push(open);
    }

    fn close_loop(&mut self) {
        let Some(open) = self.open.pop() else { return };
        let loose = Vec::from_iter(
            self.unused.split_off(&open.earlier).into_iter().map(|i| self.values[i]),
        );
        self.values.truncate(open.earlier);
        for value in open.close(self, &loose).into_iter().rev() {
            self.unused.insert(self.values.len());
            self.values.push(value);
        }
        self.drawn.extend(self.pending.take().1);
    }

    /// The index and the count of an open loop that has those.
    pub fn trips(&self) -> Option<(Dim, Dim)> {
        self.choices.pick_any(self.open.iter().rev().filter_map(Open::trips))
    }

    pub fn finish(mut self) -> Case {
        while !self.open.is_empty() {
            self.close_loop();
        }
        let unused = self.unused.iter().map(|&i| self.values[i]);
        for (i, value) in unused.chain(self.extra_outputs.take()).enumerate() {
            self.builder.output(&format!("y{i}"), value);
        }
        let graph = self.builder.finish().expect("every step is valid");
        let sizes = SIZES.into_iter().zip(self.sizes);
        let sizes = sizes.filter(|(name, _)| graph.sizes().iter().any(|s| s == name)).collect();
        Case { graph, sizes, drawn: self.drawn, inputs: self.inputs.into_inner() }
    }

    /// Makes a value an output, whatever uses it, unless it is in a loop.
    pub fn output(&self, value: Value<'g>) {
        self.extra_outputs.borrow_mut().extend(self.open.is_empty().then_some(value));
    }

    pub fn draw(&self, word: &'static str) {
        self.pending.borrow_mut().1.push(word);
    }

    fn using(&self, index: usize) -> Value<'g> {
        self.pending.borrow_mut().0.push(index);
        self.values[index]
    }

    /// A new input in place of the step's operand, which then counts as unused.
    pub fn instead_of(&self, x: Value) -> Value<'g> {
        self.unrelated(self.dtype(), x.shape())
    }

    /// The same, with any type and shape.
    pub fn unrelated(&self, dtype: DType, shape: Vec<Dim>) -> Value<'g> {
        self.pending.borrow_mut().0.clear();
        self.input(dtype, shape)
    }

    /// An earlier value that passes a test.
    pub fn earlier(&self, test: impl Fn(Value<'g>) -> bool) -> Option<Value<'g>> {
        // Seldom the step's own operand, as `x - x` hides whatever is wrong with `x`.
        let taken =
            if self.choices.chance(15) { Vec::new() } else { self.pending.borrow().0.clone() };
        let passing =
            (0..self.values.len()).filter(|i| !taken.contains(i) && test(self.values[*i]));
        self.choices.pick_any(passing).map(|index| self.using(index))
    }

    pub fn eval(&self, dim: &Dim) -> usize {
        let place = |name: &str| SIZES.iter().position(|size| *size == name).expect("a size");
        dim.eval(&|name| self.sizes[place(name)] as i64) as usize
    }

    pub fn count(&self, shape: &[Dim]) -> usize {
        shape.iter().map(|dim| self.eval(dim)).product()
    }

    /// Whether a shape is small and simple enough to go on with. An empty axis counts as one
    /// element, as a reduction may remove it.
    pub fn fits(&self, shape: &[Dim]) -> bool {
        self.room(shape, if self.profile == Profile::Loops { MOST_IN_LOOP } else { MOST }) > 0
            && shape.len() <= MAX_RANK
            && shape.iter().map(|dim| dim.to_string().len()).sum::<usize>() < 50
            && Dim::product(shape).to_string().len() < 70
    }

    fn room(&self, shape: &[Dim], most: usize) -> usize {
        shape.iter().fold(most, |room, dim| room / self.eval(dim).max(1))
    }

    /// The first axis that a step may work along.
    pub fn first_axis(&self) -> usize {
        usize::from(self.profile == Profile::Rows)
    }

    /// An axis that a step may work along, and its dimension.
    pub fn axis(&self, x: Value) -> Option<(usize, Dim)> {
        self.choices.pick_any(x.shape().into_iter().enumerate().skip(self.first_axis()).rev())
    }

    /// Some axes that a step may work along.
    pub fn axes(&self, x: Value) -> Option<Vec<i64>> {
        let (one, several) = (self.axis(x)?.0, self.choices.chance(40));
        let all = self.first_axis()..x.rank();
        let chosen = all.filter(|&axis| axis == one || (several && self.choices.chance(65)));
        Some(chosen.map(|axis| axis as i64).collect())
    }

    fn length(&self, most: usize) -> usize {
        let lengths = LENGTHS.iter().copied().filter(|&length| length <= most);
        let length = self.choices.pick_any(lengths).unwrap_or(1);
        if self.empty && self.choices.chance(25) { 0 } else { length }
    }

    /// A named size, or an expression over one. Rows may not see how many they are.
    pub fn size(&self) -> Dim {
        let size = Dim::from(self.choices.pick(&SIZES[self.first_axis()..]));
        match self.choices.below(12) {
            10 => size + 1,
            11 => size * 2,
            _ => size,
        }
    }

    /// A dimension that keeps an input within the budget when it joins the `others`.
    pub fn dim(&self, others: &[Dim]) -> Dim {
        let (room, size) = (self.room(others, self.budget), self.size());
        if self.choices.chance(35) && self.eval(&size) <= room {
            return size;
        }
        // The longest of a few, or axes would seldom pass a block.
        let tries = self.choices.pick(&[1, 1, 2, 6]);
        (0..tries).map(|_| self.length(room)).fold(0, usize::max).into()
    }

    pub fn shape(&self) -> Vec<Dim> {
        let mut shape = vec![Dim::from("n"); self.first_axis()];
        let rank = self.choices.pick(&[1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 0]);
        while shape.len() < rank.max(2 * self.first_axis()) {
            // Sometimes square, so that a value can meet its own transpose.
            let again = shape[self.first_axis()..].last().filter(|dim| {
                self.choices.chance(20) && self.eval(dim) <= self.room(&shape, self.budget)
            });
            shape.push(again.cloned().unwrap_or_else(|| self.dim(&shape)));
        }
        self.choices.shuffle(&mut shape[self.first_axis()..]);
        shape
    }

    pub fn dtype(&self) -> DType {
        let any = self.choices.chance(match self.profile {
            Profile::Vocabulary => 80,
            Profile::Irregular => 55,
            Profile::Loops => 35,
            _ => 15,
        });
        if any { self.choices.pick(DType::ALL) } else { DType::F32 }
    }

    pub fn mix(&self) -> Mix {
        let mixes = [Mix::Ordinary, Mix::Sprinkled, Mix::Wild, Mix::Wild];
        match self.choices.chance(10) {
            true => Mix::Ties,
            false if self.wild => self.choices.pick(&mixes),
            false => Mix::Ordinary,
        }
    }

    pub fn input(&self, dtype: DType, shape: Vec<Dim>) -> Value<'g> {
        self.input_of(dtype, shape, self.mix())
    }

    pub fn input_of(&self, dtype: DType, shape: Vec<Dim>, mix: Mix) -> Value<'g> {
        let mut inputs = self.inputs.borrow_mut();
        let number = inputs.len();
        let lengths = shape.iter().map(|dim| self.eval(dim)).collect();
        inputs.push((lengths, mix, self.seed << 16 | number as u64));
        self.builder.input(&format!("x{number}"), dtype, shape)
    }
}
