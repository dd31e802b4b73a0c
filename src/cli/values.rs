//! Parses the values of flags. A refusal says how to write one.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use kfuse::files::Format;

#[derive(Clone, Debug, PartialEq)]
pub enum InputFile {
    /// An `.npz` or safetensors file, which names its own arrays.
    Archive(PathBuf),
    /// An `.npy`, and the input that it is for.
    Array(String, PathBuf),
}

#[derive(Clone)]
pub struct OutputFile {
    pub path: PathBuf,
    pub format: Format,
}

/// Whether `path` has this extension, in any case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub fn input(path: PathBuf) -> Result<InputFile, &'static str> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    // A path such as `n=512/in.npz` only looks like a pair. A model's names can be any text.
    let pair = path.to_str().and_then(|text| text.split_once('=')).filter(|_| !path.exists());
    match pair.filter(|(name, _)| is_name(name) || has_extension(&path, "npy")) {
        Some((_, "")) => Err("a file must follow the `=`"),
        Some((name, file)) => Ok(InputFile::Array(name.into(), file.into())),
        None if has_extension(&path, "npy") => {
            Err("an .npy file does not say which input it is for; write NAME=FILE.npy")
        }
        None => Ok(InputFile::Archive(path)),
    }
}

pub fn output(path: PathBuf) -> Result<OutputFile, &'static str> {
    let formats =
        [("npz", Format::Npz), ("npy", Format::Npy), ("safetensors", Format::Safetensors)];
    match formats.into_iter().find(|(extension, _)| has_extension(&path, extension)) {
        Some((_, format)) => Ok(OutputFile { path, format }),
        // A name with no extension may be a device or a pipe.
        None if path.extension().is_none() => Ok(OutputFile { path, format: Format::Npz }),
        None => Err("outputs are saved as .safetensors, .npz or .npy"),
    }
}

pub fn size(text: &str) -> Result<(String, usize), &'static str> {
    let pair = text
        .rsplit_once('=')
        .and_then(|(name, value)| Some((name.trim().to_owned(), whole(value)?)));
    pair.ok_or("write a name and a whole number, as in n=512")
}

pub fn size_range(text: &str) -> Result<(String, RangeInclusive<usize>), &'static str> {
    let range = text.rsplit_once('=').and_then(|(name, values)| {
        let (first, last) = values.split_once('-').unwrap_or((values, values));
        Some((name.trim().to_owned(), whole(first)?..=whole(last)?))
    });
    range.ok_or("write a name and a whole number or two, as in n=512 or n=1-512")
}

pub fn batch(text: &str) -> Result<(String, usize), &'static str> {
    match size(text)? {
        (_, 0) => Err("a batch needs at least one row"),
        pair => Ok(pair),
    }
}

pub fn carry(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|(input, output)| (input.trim(), output.trim()));
    let pair = pair.filter(|(input, output)| !input.is_empty() && !output.is_empty());
    let pair = pair.map(|(input, output)| (input.to_owned(), output.to_owned()));
    pair.ok_or("write an input and an output, as in u=u_next")
}

pub fn record(text: &str) -> Result<(String, u64), &'static str> {
    let (name, every) = text.rsplit_once('=').unwrap_or((text, "1"));
    Ok((name.trim().to_owned(), positive(every)?))
}

pub fn step_number(text: &str) -> Result<(String, u64), &'static str> {
    let (name, first) = text.rsplit_once('=').unwrap_or((text, "0"));
    Ok((name.trim().to_owned(), whole(first).ok_or("the first number must be a whole number")?))
}

pub fn positive(text: &str) -> Result<u64, &'static str> {
    whole(text).filter(|&n| n > 0).ok_or("a number of steps must be a whole number above 0")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.trim().trim_end_matches('s').parse().ok().filter(|&seconds| seconds > 0.0);
    let time = number.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("write a number of seconds above 0, as in 30 or 2.5")
}

fn whole<T: FromStr>(text: &str) -> Option<T> {
    text.trim().replace('_', "").parse().ok()
}
