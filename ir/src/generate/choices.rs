//! Turns the words of a tape into choices. A lower word makes an earlier choice.

use std::cell::Cell;

pub(super) struct Choices {
    words: Vec<u16>,
    used: Cell<usize>,
}

impl Choices {
    pub fn new(words: &[u16]) -> Choices {
        Choices { words: if words.is_empty() { vec![0] } else { words.to_vec() }, used: 0.into() }
    }

    /// Past the end the words come round again, scrambled so that 0 stays 0.
    pub fn word(&self) -> u16 {
        let (used, count) = (self.used.replace(self.used.get() + 1), self.words.len());
        self.words[used % count].wrapping_mul(40_503u16.wrapping_pow((used / count) as u32))
    }

    /// A number below `count`, or 0.
    pub fn below(&self, count: usize) -> usize {
        (usize::from(self.word()) * count) >> 16
    }

    /// True so many times in a hundred.
    pub fn chance(&self, percent: usize) -> bool {
        self.below(100) >= 100 - percent
    }

    pub fn pick<T: Clone>(&self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    pub fn pick_any<T: Clone>(&self, options: impl Iterator<Item = T>) -> Option<T> {
        let options: Vec<T> = options.collect();
        (!options.is_empty()).then(|| self.pick(&options))
    }

    pub fn shuffle<T>(&self, items: &mut [T]) {
        for i in 0..items.len() {
            items.swap(i, i + self.below(items.len() - i));
        }
    }
}
