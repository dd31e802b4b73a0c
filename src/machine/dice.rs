//! Overrules choices at random, so that tests reach the legal plans that costs never pick.
//! Without the `testing` feature it holds nothing, and every use of it folds away.

#[derive(Clone, Debug, Default)]
pub(crate) struct Dice {
    #[cfg(feature = "testing")]
    state: Option<std::cell::Cell<u64>>,
}

impl Dice {
    #[cfg(feature = "testing")]
    pub fn seeded(seed: Option<u64>) -> Dice {
        Dice { state: seed.map(std::cell::Cell::new) }
    }

    /// A number below `sides`, if plans are to be random.
    #[cfg(feature = "testing")]
    pub fn roll(&self, sides: usize) -> Option<usize> {
        let state = self.state.as_ref()?;
        state.set(state.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        let mixed = (state.get() ^ state.get() >> 31).wrapping_mul(0xd6e8_feb8_6659_fd93);
        Some((mixed >> 32) as usize % sides)
    }

    #[cfg(not(feature = "testing"))]
    #[inline(always)]
    pub fn roll(&self, _sides: usize) -> Option<usize> {
        None
    }

    /// `best`, but in random plans the opposite one time in `odds`.
    #[inline]
    pub fn choose(&self, best: bool, odds: usize) -> bool {
        best != (self.roll(odds) == Some(0))
    }

    /// `best`, but in random plans any of `others`.
    #[inline]
    pub fn pick(&self, best: usize, others: &[usize]) -> usize {
        self.roll(others.len()).map_or(best, |place| others[place])
    }
}
