//! Reads a graph or a model from a file, and shows where in the file a fault is.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use kfuse::onnx::Model;
use kfuse::{Error, ErrorKind, Graph, Result};
use unicode_width::UnicodeWidthStr;

use crate::console::printable;
use crate::values::has_extension;

/// Far above any real graph. It stops an endless file from filling memory.
const MAX_BYTES: u64 = 256 << 20;
/// How many characters of a long line are shown on each side of a fault.
const CONTEXT: usize = 60;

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
    let invalid = |message| Error::new(ErrorKind::InvalidGraph, message);
    let text = decode(bytes).map_err(|fault| invalid(format!("{file}{fault}")))?;
    Graph::parse(&text).map_err(|error| {
        let message = error.message();
        invalid(match error.location() {
            None => format!("{file}: {message}"),
            Some(at) => {
                let excerpt = excerpt(&text, at.line, at.column);
                format!("{file}:{}:{}: {message}\n{excerpt}", at.line, at.column)
            }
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

/// The text without its byte-order mark, or the part of a message that follows the path.
fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        (String::from_utf16(&units).ok().filter(|_| odd.is_empty()))
            .ok_or_else(|| ": this is damaged UTF-16; save the graph as UTF-8".to_owned())
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..]
        | [b'P', b'K', 3, 4, ..]
        | [_, _, _, _, 0, 0, 0, 0, b'{', ..] => {
            return Err(": this is no graph; pass tensor files with --input".into());
        }
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => utf8(rest)?.to_owned(),
    };
    // UTF-32, and UTF-16 with no mark, get this far.
    match text.starts_with('\0') || text.chars().nth(1) == Some('\0') {
        true => Err(": this is not UTF-8 text; save the graph as UTF-8".into()),
        false => Ok(text),
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|fault| {
        let before = String::from_utf8_lossy(&bytes[..fault.valid_up_to()]);
        let (row, line) = lines(&before).enumerate().last().unwrap_or_default();
        let (row, column, byte) = (row + 1, line.chars().count() + 1, bytes[fault.valid_up_to()]);
        format!(":{row}:{column}: byte {byte:#04x} is not UTF-8 text; save the graph as UTF-8")
    })
}

/// Lines as the parser counts them: each ends with LF, CRLF or CR.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split("\r\n").flat_map(|part| part.split(['\n', '\r']))
}

/// A line of the text, and below it a caret at the column. Both count from 1.
fn excerpt(text: &str, row: usize, column: usize) -> String {
    let line: Vec<char> = lines(text).nth(row - 1).unwrap_or_default().chars().collect();
    let at = (column - 1).min(line.len());
    let (start, end) = (at.saturating_sub(CONTEXT), (at + CONTEXT).min(line.len()));
    let dots = |clipped: bool| if clipped { "..." } else { "" };
    let show = |part: &[char]| printable(&String::from_iter(part));
    let before = format!("    {}{}", dots(start > 0), show(&line[start..at]));
    let indent = " ".repeat(before.width());
    format!("{before}{}{}\n{indent}^", show(&line[at..end]), dots(end < line.len()))
}
