//! How a device's kernels divide and take square roots in `f32`. Generated source writes both
//! through macros, so one text serves every device.

use serde::{Deserialize, Serialize};

/// What a build needs for exact results.
pub(crate) const BUILD_OPTIONS: &str = "-cl-fp32-correctly-rounded-divide-sqrt";

const CORRECTION: &str = include_str!("correction.cl");

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Division {
    /// By the device's own instructions, with the option that asks for correct rounding.
    Own,
    /// By those without the option, and then a step that mends their last places.
    Corrected,
}

impl Division {
    pub fn option(self) -> String {
        match self {
            Division::Own => BUILD_OPTIONS.to_owned(),
            // The keys of the cache cover the options, and so this text.
            Division::Corrected => format!("-DKF_CORRECTION_{}", blake3::hash(CORRECTION.as_bytes())),
        }
    }

    /// The source that the driver gets.
    pub fn program(self, source: &str) -> String {
        match self {
            Division::Own => source.to_owned(),
            Division::Corrected => format!("{CORRECTION}\n{source}"),
        }
    }
}
