//! What a device's programs begin with. Generated source does a few things through macros, so one
//! text serves every device, and the device's test chooses their meanings.

use serde::{Deserialize, Serialize};

/// What a build needs for exact results.
pub(crate) const BUILD_OPTIONS: &str = "-cl-fp32-correctly-rounded-divide-sqrt";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Dialect {
    /// Whether a step mends the last places of division and square roots, in the place of the option.
    pub corrects: bool,
    /// Whether work-items exchange values within a sub-group.
    pub shuffles: bool,
}

impl Dialect {
    pub const ALL: Dialect = Dialect { corrects: true, shuffles: true };

    fn headers(self) -> String {
        let correction = if self.corrects { include_str!("correction.cl") } else { "" };
        [correction, if self.shuffles { include_str!("sub_groups.cl") } else { "" }].concat()
    }

    /// Each begins with a space.
    pub fn options(self) -> String {
        let mut options = if self.corrects { String::new() } else { format!(" {BUILD_OPTIONS}") };
        if self != Dialect::default() {
            // The keys of the cache cover the options, and so these texts.
            options += &format!(" -DKF_DIALECT_{}", blake3::hash(self.headers().as_bytes()));
        }
        options
    }

    /// The source that the driver gets.
    pub fn program(self, source: &str) -> String {
        self.headers() + source
    }
}
