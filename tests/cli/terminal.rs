//! Runs the command with a terminal for its stderr.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::ptr::{null, null_mut};
use std::thread;

use super::Folder;

impl Folder {
    /// Starts a command, and returns once its terminal has shown `text`.
    pub fn watch(&self, line: &str, text: &str) -> Child {
        let (mut ours, mut theirs) = (0, 0);
        // SAFETY: the last three may be null. After success, both descriptors are new and ours.
        let (mut screen, terminal) = unsafe {
            assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()), 0);
            (File::from_raw_fd(ours), File::from_raw_fd(theirs))
        };
        let mut command = self.command(line);
        command.env("TERM", "xterm").stdout(Stdio::null()).stderr(terminal);
        // SAFETY: `signal` may be called after a fork. A shell's background job ignores Ctrl-C,
        // and would pass that on.
        unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
        let child = command.spawn().unwrap();
        drop(command);
        let (mut shown, mut chunk) = (Vec::new(), [0; 256]);
        while !String::from_utf8_lossy(&shown).contains(text) {
            let count = screen.read(&mut chunk).unwrap_or(0);
            assert!(count > 0, "`{text}` is not in:\n{}", String::from_utf8_lossy(&shown));
            shown.extend(&chunk[..count]);
        }
        // A terminal that nobody reads would hold the command up.
        thread::spawn(move || io::copy(&mut screen, &mut io::sink()));
        child
    }
}
