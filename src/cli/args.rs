//! The commands and their flags. Whatever is refused here is wrong usage, and ends with status 2.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, Parser, ValueEnum, ValueHint};
use clap_complete::Shell;
use kfuse::{Options, Target};

use crate::progress;
use crate::values::{self, InputFile, OutputFile};

const ENVIRONMENT: &str = "\
Environment:
  KFUSE_DEVICE         The device to use where --device is not given
  KFUSE_CACHE_DIR      Where built kernels are kept
  KFUSE_SLOW_BUILD     The seconds after which a build is reported (2)
  KFUSE_ALLOW_INEXACT  With 1, a graph runs on a device that would round it wrongly

Exit status: 0 fine, 1 the job failed or `check` found a difference, 2 wrong usage.";

const TUNING_SECONDS: &str = "30";

/// Fuses a graph of tensor operations into OpenCL kernels, without changing a bit of the answer.
#[derive(Parser)]
#[command(name = "kfuse", version, after_help = ENVIRONMENT)]
pub enum Command {
    /// Print the OpenCL C of a graph (needs no driver)
    Emit {
        #[command(flatten)]
        job: Job,
        /// Write kernels.cl and the launch plan, plan.json, into this folder
        #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
        out: Option<PathBuf>,
        /// Print an earlier stage: graph, flow, regions, schedule, loops, kernels, or a pass by name
        #[arg(long, value_name = "NAME", conflicts_with = "out")]
        stage: Option<String>,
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
    /// Build a graph's kernels for ranges of sizes, and keep them in the cache
    Build(Build),
    /// Compare the fused kernels with the interpreter, bit for bit
    Check(Check),
    /// Time a graph fused and unfused, beside the device's copy bandwidth
    Bench(Bench),
    /// Count and time each kernel and each operation
    Profile {
        #[command(flatten)]
        job: Job,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the OpenCL devices
    Devices {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show or clear the cache of built kernels
    Cache {
        /// What to do, where showing is not enough
        action: Option<CacheAction>,
        /// The same as `clear`
        #[arg(long)]
        clear: bool,
    },
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell that will read the script
        shell: Shell,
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
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(value_parser = PathBufValueParser::new().try_map(values::output))]
    pub output: Option<OutputFile>,
    /// Go through the data N rows of a named size at a time, with the same results
    #[arg(long, value_name = "NAME=N", value_parser = values::batch, conflicts_with = "steps")]
    pub batch: Option<(String, usize)>,
    /// Use the interpreter, and no device
    #[arg(long)]
    pub interpret: bool,
    /// Make up the inputs that are not given
    #[arg(long)]
    pub random: bool,
    #[command(flatten)]
    pub stepping: Stepping,
}

#[derive(Args)]
pub struct Build {
    /// The graph, a .kf or .onnx file
    #[arg(value_hint = ValueHint::FilePath)]
    pub graph: PathBuf,
    /// The values of a named size, with both ends included (repeatable)
    #[arg(long = "size", value_name = "NAME=FIRST-LAST", value_parser = values::size_range)]
    pub sizes: Vec<(String, RangeInclusive<usize>)>,
    /// An index from `kfuse devices`, cpu, gpu, or part of a name
    #[arg(long)]
    pub device: Option<String>,
    /// Force a family of schedules, on any device
    #[arg(long)]
    target: Option<Family>,
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub job: Job,
    /// After a difference, look for a smaller case for about this long
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds, default_value = "60")]
    pub shrink: Duration,
    /// Make the folder with that case in DIR, and not in the current one
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub report: Option<PathBuf>,
    /// After a difference, neither look for a case nor save one
    #[arg(long, conflicts_with_all = ["shrink", "report"])]
    pub no_report: bool,
    #[command(flatten)]
    pub stepping: Stepping,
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
    /// First try other schedules for about this long [default: 30], and remember the fastest
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds, conflicts_with = "steps")]
    #[arg(num_args = 0..=1, default_missing_value = TUNING_SECONDS)]
    pub tune: Option<Duration>,
    #[command(flatten)]
    pub stepping: Stepping,
}

/// What the commands that run a graph take, to run it step after step.
#[derive(Args)]
#[command(next_help_heading = "Steps")]
pub struct Stepping {
    /// Run the graph N times, with its state on the device
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub steps: Option<u64>,
    /// Make an output the input of the next step (repeatable)
    #[arg(long = "carry", value_name = "INPUT=OUTPUT", value_parser = values::carry)]
    #[arg(requires = "steps")]
    pub carries: Vec<(String, String)>,
    /// Keep an output after every step, or every K steps, as OUTPUT.history (repeatable)
    #[arg(long = "record", value_name = "OUTPUT[=K]", value_parser = values::record)]
    #[arg(requires = "steps")]
    pub records: Vec<(String, u64)>,
    /// Give a scalar input the step's number, from 0 or FIRST [default: an integer `step`]
    #[arg(long, value_name = "INPUT[=FIRST]", value_parser = values::step_number)]
    #[arg(requires = "steps")]
    pub step_number: Option<(String, u64)>,
}

/// What every command on a graph takes.
#[derive(Args)]
pub struct Job {
    /// The graph, a .kf or .onnx file
    #[arg(value_hint = ValueHint::FilePath)]
    pub graph: PathBuf,
    /// Inputs: FILE.npz, FILE.safetensors, or NAME=FILE.npy (repeatable)
    #[arg(long = "input", value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(value_parser = PathBufValueParser::new().try_map(values::input))]
    pub inputs: Vec<InputFile>,
    /// The value of a named size (repeatable)
    #[arg(long = "size", value_name = "NAME=N", value_parser = values::size)]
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

impl Command {
    /// The command that the process was started with. Wrong usage ends the process.
    pub fn from_arguments() -> Command {
        let mut words: Vec<OsString> = std::env::args_os().collect();
        // In `--tune model.kf`, the graph is no number of seconds.
        let is_graph = |word: &OsString| {
            ["kf", "onnx"].iter().any(|e| values::has_extension(Path::new(word), e))
        };
        if let Some(at) = words.windows(2).position(|w| w[0] == "--tune" && is_graph(&w[1])) {
            words.insert(at + 1, TUNING_SECONDS.into());
        }
        Command::parse_from(words)
    }
}

fn options(target: Option<Family>) -> Options {
    let options = Options::new().on_slow_build(progress::show_build);
    #[cfg(feature = "testing")]
    let options = options.tamper(crate::tamper::edit);
    match target {
        None => options,
        Some(Family::Cpu) => options.target(Target::Cpu),
        Some(Family::Gpu) => options.target(Target::Gpu),
    }
}

impl Build {
    /// The compiler's options that the flags ask for.
    pub fn options(&self) -> Options {
        options(self.target)
    }
}

impl Job {
    /// The compiler's options that the flags ask for.
    pub fn options(&self) -> Options {
        options(self.target)
    }

    /// `--target` and its value, if it was given.
    pub fn target_flag(&self) -> Vec<String> {
        let value = self.target.and_then(|family| family.to_possible_value());
        value.iter().flat_map(|value| ["--target", value.get_name()]).map(str::to_owned).collect()
    }
}
