//! Classes of sizes, and what a program may assume about the sizes of its class.

use kfuse_ir::limits::MAX_FOUND;
use kfuse_ir::loops::Loop;
use kfuse_ir::{Dim, MAX_ELEMENTS};

/// The least, a typical and the greatest value of each class. A build is slow, so there are few.
const CLASSES: [Range; 4] = [
    Range::new(1, 4, 15),
    Range::new(16, 64, 255),
    Range::new(256, 2048, 8192),
    Range::new(8193, 1 << 20, MAX_ELEMENTS),
];

/// Up to this length, the 32-bit key of a zero has room for its position in a sorted row.
pub(crate) const SHORT_SORT: i64 = (1 << 23) - 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Range {
    least: i64,
    typical: i64,
    most: i64,
    /// The greatest value that is worth code of its own.
    likely_most: i64,
}

/// The calls that one program serves: a range for each named size.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SizeClass(Vec<Range>);

impl SizeClass {
    /// The class of a call in which no named axis is empty.
    pub fn of(values: &[i64]) -> SizeClass {
        let class = |&value: &i64| {
            CLASSES.into_iter().find(|class| (class.least..=class.most).contains(&value))
        };
        SizeClass(values.iter().map(|value| class(value).unwrap_or(Range::only(*value))).collect())
    }

    /// In order, each value after which another class begins.
    pub fn ends() -> impl Iterator<Item = usize> {
        CLASSES.into_iter().map(|class| class.least as usize - 1)
    }

    /// A class with the calls of both, and the costs of `other`. A size that either fixes is left
    /// as it is.
    pub fn widened_to(&self, other: &SizeClass) -> SizeClass {
        let widen = |(&own, &other): (&Range, &Range)| match own.is_fixed() || other.is_fixed() {
            true => own,
            false => {
                Range { least: own.least.min(other.least), most: own.most.max(other.most), ..other }
            }
        };
        SizeClass(self.0.iter().zip(&other.0).map(widen).collect())
    }

    /// A measure of how unlike two classes are.
    pub fn distance(&self, other: &SizeClass) -> u32 {
        let digits = |range: &Range| (range.typical + 1).ilog2();
        self.0.iter().zip(&other.0).map(|(a, b)| digits(a).abs_diff(digits(b))).sum()
    }

    /// Widens it to all values of a size from 1 to `most`.
    pub fn open(&mut self, size: usize, typical: i64, most: i64) {
        self.0[size] = Range::new(1, typical.min(most), most);
    }

    /// Narrows it to one value of the size with this number.
    pub fn fix(&mut self, size: usize, value: i64) {
        self.0[size] = Range::only(value);
    }
}

impl Range {
    const fn new(least: i64, typical: i64, most: i64) -> Range {
        Range { least, typical, most, likely_most: most }
    }

    fn only(value: i64) -> Range {
        Range::new(value, value, value)
    }

    fn is_fixed(self) -> bool {
        self.least == self.most
    }
}

/// Answers questions about dimensions for every call of a class.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bounds {
    names: Vec<String>,
    ranges: Vec<Range>,
    /// Whether the targets and the contributions of all scatters are few enough to number in 31 bits.
    pub has_short_scatters: bool,
    /// Whether no axis along which floats are sorted is longer than [`SHORT_SORT`].
    pub has_short_sorts: bool,
}

impl Bounds {
    /// `names` are sorted, and `lengths` are known to be at least 1 unless the class fixes them.
    pub fn new(names: &[String], class: &SizeClass, lengths: &[Dim]) -> Bounds {
        let mut bounds =
            Bounds { names: names.to_vec(), ranges: class.0.clone(), ..Bounds::default() };
        for length in lengths {
            for (name, range) in
                names.iter().zip(&mut bounds.ranges).filter(|(_, r)| r.least < r.most)
            {
                let (slope, rest) = length.div_rem(&name.as_str().into());
                if let (Some(slope @ 1..), Some(rest)) = (slope.as_constant(), rest.as_constant()) {
                    range.least = range.least.max((slope - rest).div_euclid(slope));
                    range.typical =
                        range.typical.max(range.least.saturating_mul(2)).min(range.most);
                }
            }
        }
        bounds
    }

    /// Those in the body of a loop, which has its index too.
    pub fn within(&self, inner: &Loop) -> Bounds {
        let Some(range) = &inner.range else { return self.clone() };
        let (typical, most) = (
            self.typical(&range.count) as i64 / 2,
            (self.most(&range.count) - 1).clamp(0, MAX_ELEMENTS),
        );
        self.clone().with(&range.index, Range::new(0, typical.min(most), most))
    }

    /// With a size that the data is yet to give.
    pub fn with_found(self, name: &str, typical: i64) -> Bounds {
        self.with(name, Range::new(0, typical, MAX_FOUND))
    }

    fn with(mut self, name: &str, range: Range) -> Bounds {
        match self.names.binary_search_by(|known| known.as_str().cmp(name)) {
            Ok(place) => self.ranges[place] = range,
            Err(place) => {
                self.names.insert(place, name.to_owned());
                self.ranges.insert(place, range);
            }
        }
        self
    }

    fn of(&self, name: &str) -> Range {
        self.ranges[self
            .names
            .binary_search_by(|known| known.as_str().cmp(name))
            .expect("a size of this graph")]
    }

    /// The dimension with a number for each size that the class fixes.
    pub fn settle(&self, dim: &Dim) -> Dim {
        dim.substitute(&|name| match self.of(name) {
            range if range.is_fixed() => range.least.into(),
            _ => name.into(),
        })
    }

    /// Whether the class fixes any size.
    pub fn fixes_a_size(&self) -> bool {
        self.ranges.iter().any(|range| range.is_fixed())
    }

    fn range(&self, dim: &Dim) -> (i64, i64) {
        dim.range(&|name| (self.of(name).least, self.of(name).most))
    }

    /// A value that the dimension never goes below.
    pub fn least(&self, dim: &Dim) -> i64 {
        self.range(dim).0
    }

    /// A value that the dimension never exceeds.
    pub fn most(&self, dim: &Dim) -> i64 {
        self.range(dim).1
    }

    /// As [`most`](Self::most), for choices that only speed depends on. It is no bound in a class
    /// that has the costs of another.
    pub fn likely_most(&self, dim: &Dim) -> i64 {
        dim.range(&|name| (self.of(name).least, self.of(name).likely_most)).1
    }

    /// Its value at small sizes of the class that are no multiple of a vector, to try loops on.
    pub fn sample(&self, dim: &Dim) -> i64 {
        dim.eval(&|name| (self.of(name).least + 2).min(self.of(name).most))
    }

    /// A length to estimate costs with.
    pub fn typical(&self, dim: &Dim) -> f64 {
        dim.eval(&|name| self.of(name).typical).max(1) as f64
    }

    /// How far a stride typically goes, either way.
    pub fn distance(&self, stride: &Dim) -> f64 {
        (stride.eval(&|name| self.of(name).typical) as f64).abs()
    }

    /// The number of elements in a shape, to estimate costs with.
    pub fn elements<'a>(&self, shape: impl IntoIterator<Item = &'a Dim>) -> f64 {
        shape.into_iter().map(|dim| self.typical(dim)).product()
    }

    /// Whether the dimension is surely at least 0. False may mean unknown.
    pub fn is_natural(&self, dim: &Dim) -> bool {
        let (least, most) = self.range(dim);
        if least >= 0 || most < 0 {
            return least >= 0;
        }
        // Counting each size from its least value shows, for one, that `n * t - t` is natural.
        let shifted = dim.substitute(&|name| Dim::from(name) + self.of(name).least);
        shifted.is_tame()
            && shifted.range(&|name| (0, self.of(name).most - self.of(name).least)).0 >= 0
    }
}
