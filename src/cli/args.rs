//! The commands and their flags. Whatever is refused here is wrong usage, and ends with status 2.

use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, Parser, ValueEnum};
use kfuse::files::Format;
use kfuse::{Options, Target};

const ENVIRONMENT: &str = "\
Environment:
  KFUSE_DEVICE     The device to use where --device is not given
  KFUSE_CACHE_DIR  Where built kernels are kept

Exit status: 0 fine, 1 the job failed or `check` found a difference, 2 wrong usage.";

/// Fuses a graph of tensor operations into OpenCL kernels, without changing a bit of the answer.
#[derive(Parser)]
#[command(name = "kfuse", version, after_help = ENVIRONMENT)]
pub enum Command {
    /// Print the OpenCL C of a graph (needs no driver)
    Emit {
        #[command(flatten)]
        job: Job,
        /// Write kernels.cl and the launch plan, plan.json, into this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Show what was fused, and why the rest was not (needs no driver)
    Explain {
        #[command(flatten)]
        job: Job,
        /// Print JSON
        #[arg(long, conflicts_with = "dot")]
        json: bool,
        /// Print a Graphviz graph
        #[arg(long)]
        dot: bool,
    },
    /// Run a graph, and save or summarise its outputs
    Run(Run),
    /// Compare the fused kernels with the interpreter, bit for bit
    Check(Job),
    /// Time a graph fused and unfused, beside the device's copy bandwidth
    Bench(Bench),
    /// List the OpenCL devices
    Devices {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show or clear the cache of built kernels
    Cache {
        action: Option<CacheAction>,
        /// The same as `clear`
        #[arg(long)]
        clear: bool,
    },
}

#[derive(Clone, ValueEnum)]
pub enum CacheAction {
    /// Remove every entry
    Clear,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub job: Job,
    /// Save the outputs as FILE.npz or FILE.safetensors, or a single one as FILE.npy
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(output))]
    pub output: Option<OutputFile>,
    /// Go through the data N rows of a named size at a time, with the same results
    #[arg(long, value_name = "NAME=N", value_parser = batch)]
    pub batch: Option<(String, usize)>,
    /// Use the interpreter, and no device
    #[arg(long)]
    pub interpret: bool,
    /// Make up the inputs that are not given
    #[arg(long)]
    pub random: bool,
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    pub job: Job,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Time neither the unfused graph nor the copy
    #[arg(long)]
    pub only_fused: bool,
}

/// What every command on a graph takes.
#[derive(Args)]
pub struct Job {
    /// The graph, a .kf or .onnx file
    pub graph: PathBuf,
    /// Inputs: FILE.npz, FILE.safetensors, or NAME=FILE.npy (repeatable)
    #[arg(long = "input", value_name = "FILE")]
    #[arg(value_parser = PathBufValueParser::new().try_map(input))]
    pub inputs: Vec<InputFile>,
    /// The value of a named size (repeatable)
    #[arg(long = "size", value_name = "NAME=N", value_parser = size)]
    pub sizes: Vec<(String, usize)>,
    /// An index from `kfuse devices`, cpu, gpu, or part of a name
    #[arg(long)]
    pub device: Option<String>,
    /// Force a family of schedules, on any device
    #[arg(long)]
    target: Option<Family>,
    /// The seed of made-up inputs
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Family {
    Cpu,
    Gpu,
}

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

impl Job {
    /// The compiler's options that the flags ask for.
    pub fn options(&self) -> Options {
        match self.target {
            None => Options::new(),
            Some(Family::Cpu) => Options::new().target(Target::Cpu),
            Some(Family::Gpu) => Options::new().target(Target::Gpu),
        }
    }
}

/// Whether `path` has this extension, in any case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

fn input(path: PathBuf) -> Result<InputFile, &'static str> {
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

fn output(path: PathBuf) -> Result<OutputFile, &'static str> {
    let formats =
        [("npz", Format::Npz), ("npy", Format::Npy), ("safetensors", Format::Safetensors)];
    match formats.into_iter().find(|(extension, _)| has_extension(&path, extension)) {
        Some((_, format)) => Ok(OutputFile { path, format }),
        // A name with no extension may be a device or a pipe.
        None if path.extension().is_none() => Ok(OutputFile { path, format: Format::Npz }),
        None => Err("outputs are saved as .safetensors, .npz or .npy"),
    }
}

fn size(text: &str) -> Result<(String, usize), &'static str> {
    let pair = text.rsplit_once('=').and_then(|(name, value)| {
        Some((name.trim().to_owned(), value.trim().replace('_', "").parse().ok()?))
    });
    pair.ok_or("write a name and a whole number, as in n=512")
}

fn batch(text: &str) -> Result<(String, usize), &'static str> {
    match size(text)? {
        (_, 0) => Err("a batch needs at least one row"),
        pair => Ok(pair),
    }
}
