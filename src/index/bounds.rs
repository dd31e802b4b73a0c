//! Classes of sizes, and what a program may assume about the sizes of its class.

use kfuse_ir::{Dim, MAX_ELEMENTS};

/// The least, a typical and the greatest value of each class. A build is slow, so there are few.
const CLASSES: [Range; 4] = [
    Range { least: 1, typical: 4, most: 15 },
    Range { least: 16, typical: 64, most: 255 },
    Range { least: 256, typical: 2048, most: 8192 },
    Range { least: 8193, typical: 1 << 20, most: MAX_ELEMENTS },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Range {
    least: i64,
    typical: i64,
    most: i64,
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

    /// The least and the greatest value of each class.
    pub fn ends() -> impl Iterator<Item = usize> {
        CLASSES.into_iter().flat_map(|class| [class.least, class.most]).map(|end| end as usize)
    }

    /// Narrows it to one value of the size with this number.
    pub fn fix(&mut self, size: usize, value: i64) {
        self.0[size] = Range::only(value);
    }
}

impl Range {
    fn only(value: i64) -> Range {
        Range { least: value, typical: value, most: value }
    }
}

/// Answers questions about dimensions for every call of a class.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bounds {
    names: Vec<String>,
    ranges: Vec<Range>,
}

impl Bounds {
    /// `names` are sorted, and `lengths` are known to be at least 1 unless the class fixes them.
    pub fn new(names: &[String], class: &SizeClass, lengths: &[Dim]) -> Bounds {
        let mut bounds = Bounds { names: names.to_vec(), ranges: class.0.clone() };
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

    fn of(&self, name: &str) -> Range {
        self.ranges[self
            .names
            .binary_search_by(|known| known.as_str().cmp(name))
            .expect("a size of this graph")]
    }

    /// The dimension with a number for each size that the class fixes.
    pub fn settle(&self, dim: &Dim) -> Dim {
        dim.substitute(&|name| match self.of(name) {
            range if range.least == range.most => range.least.into(),
            _ => name.into(),
        })
    }

    /// Whether the class fixes any size.
    pub fn fixes_a_size(&self) -> bool {
        self.ranges.iter().any(|range| range.least == range.most)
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
