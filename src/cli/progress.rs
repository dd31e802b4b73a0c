//! Progress on stderr, which shows only on a terminal and is cleared at the end.

use std::io::{self, IsTerminal};

use console::Term;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kfuse::BuildProgress;

use crate::console::notice;

/// Where stderr is no terminal, one line at the end tells of a slow build.
pub fn show_build(progress: BuildProgress) {
    if io::stderr().is_terminal() {
        let line = if progress.finished { String::new() } else { format!("kfuse: {progress}") };
        // Not every console of Windows takes escape codes.
        let terminal = Term::stderr();
        // With stderr gone there is nowhere left to say so.
        let _ = terminal.clear_line().and_then(|()| terminal.write_str(&line));
    } else if progress.finished {
        notice(progress);
    }
}

/// A bar for `length` of something, which `unit` names in the plural.
pub fn bar(length: u64, unit: &str) -> ProgressBar {
    let template = format!("{{msg}}{{wide_bar}} {{human_pos}}/{{human_len}} {unit}, {{eta}} left");
    let style = ProgressStyle::with_template(&template).expect("the template is well formed");
    let bar = ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear);
    // The first piece of work includes a build, and can be long in coming.
    bar.tick();
    bar
}
