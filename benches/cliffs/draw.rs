//! Draws an ordinary graph from a seed: an input, a view of it, some arithmetic, and an ending.

use kfuse::DType;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

pub struct Case {
    /// The graph, in the `.kf` language.
    pub text: String,
    /// What it does, in a few words.
    pub words: Vec<String>,
    /// The arithmetic that it needs, in additions of `f32`.
    pub work: f64,
}

struct Drawing {
    random: Xoshiro256PlusPlus,
    case: Case,
    /// The type and the shape of `x` so far.
    dtype: DType,
    shape: Vec<usize>,
}

/// The first input has about `input_bytes`.
pub fn draw(seed: u64, input_bytes: usize) -> Case {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let common =
        [DType::F32, DType::F32, DType::F32, DType::F32, DType::F64, DType::F64, DType::U8];
    let dtype = *[DType::ALL, &common[..]].concat().choose(&mut random).expect("there are types");
    let shape = shape(&mut random, input_bytes / dtype.bytes());
    let case = Case { text: String::new(), words: vec![format!("{dtype}{shape:?}")], work: 0.0 };
    let mut drawing = Drawing { random, case, dtype, shape };
    let fortran = drawing.shape.len() > 1 && drawing.random.random_bool(0.2);
    drawing.input("x", fortran);
    drawing.view();
    for _ in 0..drawing.random.random_range(0..3) {
        drawing.arithmetic(fortran);
    }
    drawing.ending();
    drawing.case
}

/// Short, odd and round axes, and one that brings the count near `elements`.
fn shape(random: &mut Xoshiro256PlusPlus, elements: usize) -> Vec<usize> {
    let (mut shape, mut left) = (Vec::new(), elements);
    for _ in 1..*[1, 2, 2, 2, 3, 3, 4, 4, 5].choose(random).expect("there are ranks") {
        let length = match random.random_range(0..4) {
            0 => random.random_range(2..=8),
            1 => random.random_range(9..=100),
            2 => 16 << random.random_range(0..8),
            _ => random.random_range(101..=5000),
        };
        shape.push(length.min(left / 4).max(2));
        left /= shape[shape.len() - 1];
    }
    shape.push(left.max(2));
    shape.shuffle(random);
    shape
}

impl Drawing {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).expect("there is a choice")
    }

    fn axis(&mut self) -> usize {
        self.random.random_range(0..self.shape.len())
    }

    /// Makes `x` an expression that costs so many additions for each element that it has now.
    fn assign(&mut self, word: impl Into<String>, expression: String, additions: f64) {
        let elements = self.shape.iter().product::<usize>() as f64;
        self.case.work += elements * additions * self.dtype.bytes().max(4) as f64 / 4.0;
        self.case.words.push(word.into());
        self.case.text += &format!("x = {expression}\n");
    }

    /// An input of the present shape, perhaps with its first axis the fastest in memory.
    fn input(&mut self, name: &str, fortran: bool) {
        let (dtype, mut shape) = (self.dtype, self.shape.clone());
        if fortran {
            shape.reverse();
            self.case.words.push("Fortran".into());
        }
        let value =
            if fortran { format!("transpose({name}_given)") } else { format!("{name}_given") };
        self.case.text += &format!("input {name}_given: {dtype}{shape:?}\n{name} = {value}\n");
    }

    /// `x` with a slice along one axis.
    fn sliced(&self, axis: usize, slice: &str) -> String {
        format!("x[{}{slice}]", ":, ".repeat(axis))
    }

    /// Every view reaches all of the input, or nearly all, so all of it must be read.
    fn view(&mut self) {
        let axis = self.axis();
        let (length, join) = (self.shape[axis], if self.dtype == DType::Bool { "^" } else { "+" });
        match self.random.random_range(0..12) {
            0 | 1 if self.shape.len() > 1 => {
                let mut axes: Vec<usize> = (0..self.shape.len()).collect();
                axes.shuffle(&mut self.random);
                self.shape = axes.iter().map(|&axis| self.shape[axis]).collect();
                self.assign(format!("transpose{axes:?}"), format!("transpose(x, {axes:?})"), 0.0);
            }
            2 if length > 8 => {
                let parts = [":-2", "1:-1", "2:"].map(|slice| self.sliced(axis, slice));
                self.shape[axis] -= 2;
                self.assign(format!("stencil {axis}"), parts.join(&format!(" {join} ")), 2.0);
            }
            3 if length > 8 => {
                let parts = [":-1:2", "1::2"].map(|slice| self.sliced(axis, slice));
                self.shape[axis] /= 2;
                self.assign(format!("pairs {axis}"), parts.join(&format!(" {join} ")), 1.0);
            }
            4 => self.assign(format!("flip {axis}"), format!("flip(x, axis={axis})"), 0.0),
            5 => self.assign(format!("roll {axis}"), format!("roll(x, 1, axis={axis})"), 0.0),
            // Single elements from all over memory are bound by its latency, which is not measured.
            6 if length <= 1 << 16 => {
                self.case.text += &format!("input indices: i32[{length}]  # in 0..{length}\n");
                self.assign(format!("take {axis}"), format!("take(x, indices, axis={axis})"), 0.0);
            }
            7 if length > 8 => {
                let width = |other| if other == axis { [1, 1] } else { [0, 0] };
                let widths: Vec<_> = (0..self.shape.len()).map(width).collect();
                self.shape[axis] += 2;
                self.assign(
                    format!("pad {axis}"),
                    format!("pad(x, {widths:?}, mode=\"edge\")"),
                    0.0,
                );
            }
            _ => {}
        }
    }

    fn arithmetic(&mut self, fortran: bool) {
        let (dtype, name) = (self.dtype, format!("w{}", self.case.words.len()));
        let join = if dtype == DType::Bool { "&" } else { self.pick(&["+", "*"]) };
        match self.random.random_range(0..5) {
            0 => {
                self.input(&name, fortran);
                self.assign("second input", format!("x {join} {name}"), 1.0);
            }
            1 => {
                let axis = self.axis();
                let shape =
                    [&[self.shape[axis]][..], &vec![1; self.shape.len() - 1 - axis]].concat();
                self.case.text += &format!("input {name}: {dtype}{shape:?}\n");
                self.assign(format!("broadcast {axis}"), format!("x {join} {name}"), 1.0);
            }
            2 if !dtype.is_float() => {
                self.dtype = DType::F32;
                self.assign("to f32", "f32(x) * 0.5".into(), 2.0);
            }
            _ if dtype == DType::Bool => self.assign("not", "~x".into(), 1.0),
            _ => {
                let floats = [
                    ("x * x + 1", 2.0),
                    ("where(x > 0, x, 0.1 * x)", 3.0),
                    ("sqrt(abs(x))", 9.0),
                    ("x / (abs(x) + 1)", 8.0),
                    ("exp(-abs(x))", 14.0),
                    ("tanh(x)", 24.0),
                    ("x % 0.75", 14.0),
                ];
                let integers = [
                    ("x * 3 + 1", 3.0),
                    ("(x >> 1) ^ x", 2.0),
                    ("clip(x, 1, 100)", 2.0),
                    ("x // 7", 8.0),
                ];
                let (expression, cost) =
                    self.pick(if dtype.is_float() { &floats } else { &integers });
                self.assign(expression, expression.into(), cost);
            }
        }
    }

    fn ending(&mut self) {
        let axis = self.axis();
        let others =
            (0..self.shape.len()).filter(|&other| other == axis || self.random.random_bool(0.25));
        let (axes, float): (Vec<usize>, _) = (others.collect(), self.dtype.is_float());
        let reduction =
            |name: &'static str, cost| (name, format!("{name}(x, axis={axes:?})"), cost);
        let (word, expression, cost) = match self.random.random_range(0..14) {
            0..3 => reduction("sum", 1.0),
            3 | 4 if self.dtype == DType::Bool => reduction("any", 1.0),
            3 | 4 => reduction("max", 2.0),
            5 if self.dtype != DType::Bool => reduction("argmax", 3.0),
            6 if float => reduction("var", 4.0),
            7 if float => ("centre", format!("x - mean(x, axis={axes:?}, keepdims=true)"), 2.0),
            8 if float => ("softmax", format!("softmax(x, axis={axes:?})"), 22.0),
            9 if self.dtype.bytes() > 1 => ("cumsum", format!("cumsum(x, axis={axis})"), 4.0),
            _ => return self.case.text += "output y = x\n",
        };
        let axes = if word == "cumsum" { vec![axis] } else { axes };
        self.assign(format!("{word}{axes:?}"), expression, cost);
        self.case.text += "output y = x\n";
    }
}
