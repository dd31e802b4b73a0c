//! Everything that the command prints goes through here, so that a closed pipe never panics and
//! nothing that a file holds reaches the terminal as a control code.

use std::fmt::Display;
use std::io::{self, Write};

pub use kfuse::words::{bytes, count, printable};
use kfuse::{Error, ErrorKind, Result};

/// Writes a result to stdout, ending it with a newline. A reader that has gone is no failure.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let end = if text.ends_with('\n') { "" } else { "\n" };
    match write!(stdout, "{text}{end}").and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::File, format!("cannot write to stdout: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Writes a result to stdout as JSON.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&serde_json::to_string_pretty(value).expect("a report has only text for keys"))
}

/// Says something on stderr that does not stop the job.
pub fn notice(message: impl Display) {
    complain(&format!("kfuse: {message}"));
}

/// Says on stderr why the job stopped.
pub fn failure(error: &Error) {
    match error.kind() {
        // These begin with `file:line:column`, which editors look for at the start of a line.
        ErrorKind::InvalidGraph => complain(error.message()),
        _ => complain(&format!("kfuse: error: {error}")),
    }
}

fn complain(message: &str) {
    let lines: Vec<String> = message.lines().map(printable).collect();
    // With stderr gone there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}

/// Names in backticks, of which a long list shows only the first few.
pub fn names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 8;
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(SHOWN).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => first.join(", "),
        rest => format!("{} and {rest} more", first.join(", ")),
    }
}
