//! Saves a case that the kernels get wrong, in a new folder that can go with a bug report.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use kfuse::files::{write_atomically, write_npz};
use kfuse::{DeviceInfo, Error, ErrorKind, Result};

use crate::console::printable;
use crate::shrink::Case;

const FOLDER: &str = "kfuse-report";
const GRAPH: &str = "graph.kf";
const INPUTS: &str = "inputs.npz";

pub struct Report<'a> {
    pub case: &'a Case,
    pub device: &'a DeviceInfo,
    /// What was found, in lines.
    pub finding: &'a str,
    /// What replaying takes, beyond the files and the sizes.
    pub flags: Vec<String>,
}

impl Report<'_> {
    /// Makes the folder in `parent`, or by default in the current or else the temporary folder.
    pub fn save(&self, parent: Option<&Path>) -> Result<PathBuf> {
        let folder = match parent {
            Some(parent) => fs::create_dir_all(parent).and_then(|()| new_folder(parent)),
            None => new_folder(Path::new("")).or_else(|_| new_folder(&env::temp_dir())),
        };
        let folder = folder.map_err(|cause| {
            let parent = parent.unwrap_or(Path::new(".")).display();
            Error::new(ErrorKind::File, format!("cannot make a folder in {parent}: {cause}"))
        })?;
        let text = format!("{}\n{}", self.heading(), self.case.graph);
        write_atomically(folder.join(GRAPH), |file| file.write_all(text.as_bytes()))?;
        if !self.case.tensors.is_empty() {
            let tensors = self.case.tensors.iter().map(|(name, x)| (name.as_str(), x.view()));
            write_npz(folder.join(INPUTS), tensors)?;
        }
        Ok(folder)
    }

    /// The command that replays it from `folder`, for a POSIX shell.
    pub fn command(&self, folder: &Path) -> String {
        let path = |name| folder.join(name).display().to_string();
        let mut words = vec![path(GRAPH)];
        if !self.case.tensors.is_empty() {
            words.extend(["--input".to_owned(), path(INPUTS)]);
        }
        for (name, value) in &self.case.sizes {
            words.extend(["--size".to_owned(), format!("{name}={value}")]);
        }
        let words = words.iter().chain(&self.flags).map(String::as_str);
        let line = shlex::Quoter::new().allow_nul(true).join(words).expect("only a NUL is refused");
        printable(&format!("kfuse check {line} --no-report"))
    }

    fn heading(&self) -> String {
        let DeviceInfo { name, kind, platform, driver, .. } = self.device;
        let (version, system, processor) =
            (env!("CARGO_PKG_VERSION"), env::consts::OS, env::consts::ARCH);
        let mut lines = vec![
            format!("kfuse {version} on {system} {processor}"),
            format!("{name} ({kind}), {platform}, driver {driver}"),
        ];
        lines.extend(
            self.device.caveats().iter().map(|what| format!("It fails kfuse's test of {what}.")),
        );
        lines.extend(self.finding.lines().map(str::to_owned));
        lines.push(format!("To replay it in this folder: {}", self.command(Path::new(""))));
        lines.iter().map(|line| format!("# {}\n", printable(line))).collect()
    }
}

/// Making a folder fails where the name is taken, so nothing of the user's is touched.
fn new_folder(parent: &Path) -> io::Result<PathBuf> {
    let mut folder = parent.join(FOLDER);
    for number in 2.. {
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                folder = parent.join(format!("{FOLDER}-{number}"));
            }
            made => return made.map(|()| folder),
        }
    }
    unreachable!("a folder holds only so many names")
}
