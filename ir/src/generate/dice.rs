//! Turns the words of a tape into choices. A lower word makes an earlier choice.

use std::cell::Cell;

pub(super) struct Dice {
    words: Vec<u16>,
    thrown: Cell<usize>,
}

impl Dice {
    pub fn new(words: &[u16]) -> Dice {
        Dice { words: if words.is_empty() { vec![0] } else { words.to_vec() }, thrown: 0.into() }
    }

    /// Past the end the words come round again, scrambled so that 0 stays 0.
    pub fn word(&self) -> u16 {
        let (thrown, count) = (self.thrown.replace(self.thrown.get() + 1), self.words.len());
        self.words[thrown % count].wrapping_mul(40_503u16.wrapping_pow((thrown / count) as u32))
    }

    /// A number below `count`, or 0.
    pub fn below(&self, count: usize) -> usize {
        (usize::from(self.word()) * count) >> 16
    }

    /// True so many times in a hundred.
    pub fn chance(&self, percent: usize) -> bool {
        self.below(100) >= 100 - percent
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn pick_any<T: Clone>(&self, choices: impl Iterator<Item = T>) -> Option<T> {
        let choices: Vec<T> = choices.collect();
        (!choices.is_empty()).then(|| self.pick(&choices))
    }

    pub fn shuffle<T>(&self, items: &mut [T]) {
        for i in 0..items.len() {
            items.swap(i, i + self.below(items.len() - i));
        }
    }
}
