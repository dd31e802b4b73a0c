//! `completions`: prints the script that teaches a shell the commands and their flags.

use clap::CommandFactory;
use clap_complete::Shell;
use kfuse::Result;

use crate::args::Command;
use crate::console::print;

pub fn completions(shell: Shell) -> Result<()> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "kfuse", &mut script);
    print(&String::from_utf8_lossy(&script))
}
