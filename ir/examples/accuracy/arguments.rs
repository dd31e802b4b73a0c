//! Draws arguments, with weight on the places where an implementation is most likely to be off.

use std::f64::consts::{FRAC_PI_2, LN_2, SQRT_2};

use kfuse_ir::math::Function;

use crate::subject::Subject;

/// A repeatable stream of arguments that are exact in `f32` or `f64`.
pub struct Arguments {
    state: u64,
    single: bool,
}

impl Arguments {
    pub fn new(single: bool) -> Self {
        Arguments { state: 0, single }
    }

    /// SplitMix64.
    fn bits(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    fn choose(&mut self, values: &[f64]) -> f64 {
        values[self.bits() as usize % values.len()]
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * (self.bits() as f64 / u64::MAX as f64)
    }

    /// Of either sign, with a magnitude between these powers of two.
    fn scaled(&mut self, low: f64, high: f64) -> f64 {
        self.between(low, high).floor().exp2() * self.between(1.0, 2.0) * self.choose(&[-1.0, 1.0])
    }

    /// Off `x` by anything from nothing to a quarter of it.
    fn near(&mut self, x: f64) -> f64 {
        x + x * self.scaled(self.pick(-26.0, -55.0), -2.0)
    }

    fn pick(&self, single: f64, double: f64) -> f64 {
        if self.single { single } else { double }
    }

    fn round(&self, x: f64) -> f64 {
        self.pick(f64::from(x as f32), x)
    }

    fn one(&mut self) -> f64 {
        let least = self.pick(-149.0, -1074.0);
        let greatest = self.pick(128.0, 1024.0);
        let sign = self.choose(&[-1.0, 1.0]);
        let x = match self.bits() % 16 {
            0 | 1 => self.scaled(least, greatest),
            2 => self.scaled(least, least + 60.0),
            3 => self.scaled(greatest - 3.0, greatest),
            4 | 5 => self.scaled(-60.0, 40.0),
            6..=8 => self.between(-1.0, 1.0),
            9 | 10 => self.between(-3.0, 3.0),
            11 => self.between(-30.0, 30.0),
            12 => self.between(least, -least) * self.choose(&[1.0, LN_2]),
            13 => {
                let multiple = self.scaled(0.0, 34.0).round() * FRAC_PI_2;
                multiple + self.choose(&[0.0, FRAC_PI_2 / 2.0])
            }
            _ => {
                let overflow = greatest * LN_2;
                let seam =
                    self.choose(&[LN_2 / 2.0, 0.5, SQRT_2 / 2.0, 0.75, 1.0, SQRT_2, overflow]);
                self.near(sign * seam)
            }
        };
        self.round(x)
    }

    /// Two arguments, of which a unary function ignores the second.
    pub fn draw(&mut self, subject: Subject) -> [f64; 2] {
        let (x, y) = (self.one(), self.one());
        let range = self.pick(104.0, 746.0);
        let pair = match (subject, self.bits() % 4) {
            _ if subject.arity() == 1 => [x, 0.0],
            (_, 0) => [x, y],
            (Subject::Math(Function::Pow), 1) => {
                let n = self.between(-40.0, 40.0).round();
                // Also with results anywhere in the range, and at its two ends.
                let ends = [self.pick(-149.0, -1074.0), self.pick(128.0, 1024.0)];
                let exponents = [self.between(ends[0], ends[1]), ends[0], ends[1]];
                let root = (self.choose(&exponents) / n).exp2().copysign(x);
                let bases = [x, root, self.near(root)];
                [self.choose(&bases), n]
            }
            // Results over the whole range.
            (Subject::Math(Function::Pow), _) => {
                [x.abs(), self.between(-range, range) / x.abs().ln()]
            }
            // e^x + e^y is near 1.
            (Subject::Math(Function::LogAddExp), 1 | 2) => {
                [-x.abs(), self.near((-(-x.abs()).exp_m1()).ln())]
            }
            _ => [x, x * self.scaled(-4.0, 4.0)],
        };
        pair.map(|value| self.round(value))
    }
}
