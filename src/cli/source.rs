//! Reads a graph or a model from a file, and shows where in the file a fault is.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use kfuse::onnx::Model;
use kfuse::{Error, ErrorKind, Graph, Location, Result};

use crate::values::has_extension;

/// Far above any real graph. It stops an endless file from filling memory.
const MAX_BYTES: u64 = 256 << 20;
/// The columns that an excerpt may take. A longer line is cut around the fault.
const EXCERPT_WIDTH: usize = 120;

/// What a command's `GRAPH` holds.
pub enum Source {
    Graph(Graph),
    /// Its graph can depend on the inputs.
    Model(Box<Model>),
}

impl Source {
    /// The message of a fault in the file begins with the path.
    pub fn read(path: &Path) -> Result<Source> {
        match has_extension(path, "onnx") {
            true => Ok(Source::Model(Model::open(path)?.into())),
            false => read_graph(path).map(Source::Graph),
        }
    }
}

fn read_graph(path: &Path) -> Result<Graph> {
    let file = path.display();
    let bytes = read_bytes(path)
        .map_err(|cause| Error::new(ErrorKind::File, format!("cannot read {file}: {cause}")))?;
    let invalid = |message| Error::new(ErrorKind::InvalidGraph, format!("{file}{message}"));
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if is_damaged {
        let at = Location::in_text(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        return Err(invalid(format!(
            ":{}:{}: this is not UTF-8 text; save the graph as UTF-8, and pass tensor files with \
             --input",
            at.line, at.column
        )));
    }
    Graph::parse(&text).map_err(|error| {
        let message = error.message();
        invalid(match error.location() {
            None => format!(": {message}"),
            Some(at) => format!(":{}:{}: {message}\n{}", at.line, at.column, excerpt(&text, at)),
        })
    })
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    match bytes.len() as u64 <= MAX_BYTES {
        true => Ok(bytes),
        false => Err(io::Error::other(format!("a graph may be {} MiB long", MAX_BYTES >> 20))),
    }
}

/// The line of a fault, with a caret below the place.
fn excerpt(text: &str, at: &Location) -> String {
    let (line, offset) = at.line_in(text);
    let snippet = Snippet::source(line).line_start(at.line);
    let marked = snippet.annotation(AnnotationKind::Primary.span(offset..offset));
    let report = [Group::with_level(Level::ERROR).element(marked)];
    Renderer::plain().term_width(EXCERPT_WIDTH).render(&report)
}
