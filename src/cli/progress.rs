//! A progress bar on stderr, which shows only on a terminal and is cleared when it is dropped.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar for `length` of something, which `unit` names in the plural.
pub fn bar(length: u64, unit: &str) -> ProgressBar {
    let template = format!("{{msg}}{{wide_bar}} {{human_pos}}/{{human_len}} {unit}, {{eta}} left");
    let style = ProgressStyle::with_template(&template).expect("the template is well formed");
    let bar = ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear);
    // The first piece of work includes a build, and can be long in coming.
    bar.tick();
    bar
}
