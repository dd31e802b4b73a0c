//! What all stages of the compiler share: how a verifier reports, how a text form is asked for, and threads.

mod chunks;

use kfuse_ir::{Error, ErrorKind};

pub(crate) use chunks::on_all_cores;

/// Test builds verify after every pass. Others verify the regions and the finished loops.
pub(crate) const VERIFIES_EVERY_PASS: bool =
    cfg!(any(test, all(feature = "testing", debug_assertions)));

/// What a verifier finds: nothing, or a fault in words.
pub(crate) type Verdict = Result<(), String>;

pub(crate) fn require(holds: bool, fault: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(fault()) }
}

/// Makes a verifier's fault the error that names the pass or the stage before it.
pub(crate) fn blame(pass: &str) -> impl FnOnce(String) -> Error {
    move |fault| Error::new(ErrorKind::Internal, format!("a bug in kfuse: after `{pass}`, {fault}"))
}

/// The text of the one stage or pass that was asked for, a part for each region.
#[derive(Default)]
pub(crate) struct Listing<'a> {
    wanted: Option<&'a str>,
    parts: Vec<String>,
    latest: Option<String>,
}

impl<'a> Listing<'a> {
    pub fn of(name: &'a str) -> Listing<'a> {
        Listing { wanted: Some(name), ..Listing::default() }
    }

    pub fn is_wanted(&self) -> bool {
        self.wanted.is_some()
    }

    /// Offers a text under some names. It replaces any earlier one of the same part, so a stage's
    /// name gives its last form, and a region that is scheduled again appears once.
    pub fn offer(&mut self, names: &[&str], text: impl FnOnce() -> String) {
        if self.wanted.is_some_and(|wanted| names.contains(&wanted)) {
            self.latest = Some(text());
        }
    }

    /// Keeps the latest text, if there is one, under a heading.
    pub fn end_part(&mut self, heading: impl std::fmt::Display) {
        self.parts.extend(self.latest.take().map(|text| format!("{heading}\n{text}")));
    }

    pub fn text(mut self) -> String {
        self.end_part("unfinished");
        self.parts.join("\n")
    }
}

/// The items with commas between them.
pub(crate) fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The lines of a text form, each indented once more.
pub(crate) fn indented<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> String {
    let indent = |text: T| text.as_ref().lines().map(|line| format!("  {line}\n")).collect();
    texts.into_iter().map(indent).collect::<Vec<String>>().concat()
}
