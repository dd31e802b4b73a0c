//! The choices of schedule that tuning may change. None of them changes a result.

use std::fmt;

macro_rules! knobs {
    ($($(#[$doc:meta])* $knob:ident $name:literal $family:ident $values:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Knob {
            $($(#[$doc])* $knob,)*
        }

        /// Each knob with its name, whom it serves, and its values, the default first. Those that
        /// tend to matter most come first, as tuning may run out of time.
        const TABLE: &[(Knob, &str, Family, &[usize])] =
            &[$((Knob::$knob, $name, Family::$family, &$values)),*];
    };
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Cpu,
    Gpu,
    Both,
}

knobs! {
    /// The most work-items in a group.
    Group "group" Gpu [256, 128, 64, 512, 1024];
    /// How many vectors each member of a thread group should take from a row.
    Vectors "vectors" Gpu [4, 1, 16];
    /// The work-items for each core. With a few, one slow core holds up little.
    Shares "shares" Cpu [4, 1, 16];
    /// How many bytes ahead to prefetch.
    Prefetch "prefetch" Cpu [4096, 0, 1024, 16384];
    /// Whether large outputs are stored past the cache: 0 never, 1 by size, 2 always.
    Stream "stream" Cpu [1, 0, 2];
    /// The elements in a vector, with 0 for what suits the device and the types.
    Lanes "lanes" Both [0, 8, 4, 16, 2];
    /// Whether vectors may fill two registers.
    Double "double" Cpu [1, 0];
    /// What folding a vector's lanes is taken to cost. More favours vectors across rows.
    Fold "fold" Cpu [30, 0, 300];
    /// The sides of tiles, in percent.
    Tile "tile" Both [100, 200, 50];
    /// The blocks of a matrix product's shared axis, in percent.
    Depth "depth" Both [100, 200, 50];
    /// How much work keeping a row must save for each element.
    Keep "keep" Both [4, 1, 1000];
}

/// A value for each knob.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Knobs([u8; TABLE.len()]);

impl Knobs {
    pub fn get(self, knob: Knob) -> usize {
        TABLE[knob as usize].3[usize::from(self.0[knob as usize])]
    }

    /// A length scaled by a knob that is a percentage.
    pub fn scale(self, knob: Knob, length: usize) -> usize {
        length * self.get(knob) / 100
    }

    /// Each way of changing one knob of a family from its default.
    pub fn alternatives(for_groups: bool) -> impl Iterator<Item = (Knob, u8)> {
        let other = if for_groups { Family::Cpu } else { Family::Gpu };
        let rows = TABLE.iter().filter(move |row| row.2 != other);
        rows.flat_map(|row| (1..row.3.len() as u8).map(|choice| (row.0, choice)))
    }

    pub fn with(mut self, (knob, choice): (Knob, u8)) -> Knobs {
        self.0[knob as usize] = choice;
        self
    }

    /// Reads what [`Display`](fmt::Display) wrote. Anything else is `None`.
    pub fn parse(text: &str) -> Option<Knobs> {
        text.split(' ').filter(|&word| word != "default").try_fold(
            Knobs::default(),
            |knobs, word| {
                let (name, value) = word.split_once('=')?;
                let row = TABLE.iter().find(|row| row.1 == name)?;
                let choice = row.3.iter().position(|known| value.parse() == Ok(*known))?;
                Some(knobs.with((row.0, choice as u8)))
            },
        )
    }
}

impl fmt::Display for Knobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changed = TABLE.iter().filter(|row| self.0[row.0 as usize] > 0);
        let words: Vec<String> =
            changed.map(|row| format!("{}={}", row.1, self.get(row.0))).collect();
        f.pad(&if words.is_empty() { "default".to_owned() } else { words.join(" ") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_read_back_and_strange_ones_do_not() {
        let mut knobs = Knobs::default();
        for change in Knobs::alternatives(false).chain(Knobs::alternatives(true)) {
            assert_eq!(Knobs::parse(&knobs.to_string()), Some(knobs));
            knobs = knobs.with(change);
        }
        assert_eq!(["lanes=3", "colour=1", "lanes", ""].map(Knobs::parse), [None; 4]);
    }
}
