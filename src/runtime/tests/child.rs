//! Runs a test in a process of its own, where it may set limits and measure the whole process.

use std::process::{Child, Command, Stdio};
use std::{env, thread};

/// Whether this process was started by [`spawn_self`].
pub fn is_child() -> bool {
    env::var_os("KFUSE_TEST_CHILD").is_some()
}

/// Runs the current test again in a process of its own.
pub fn spawn_self(variables: &[(&str, &std::ffi::OsStr)]) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).stdout(Stdio::piped());
    command.env("KFUSE_TEST_CHILD", "1").envs(variables.iter().copied()).spawn().unwrap()
}

pub fn expect_pass(child: Child) {
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(output.contains("ok. 1 passed"), "{output}");
}

/// Does `work` with a lower limit on one of the process's resources.
pub fn with_limit<T>(resource: i32, limit: usize, work: impl FnOnce() -> T) -> T {
    let mut usual = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it writes only the structure that it is given.
    assert_eq!(unsafe { libc::getrlimit(resource as _, &mut usual) }, 0);
    // SAFETY: it only reads the structure.
    let set =
        |limit: libc::rlimit| assert_eq!(unsafe { libc::setrlimit(resource as _, &limit) }, 0);
    set(libc::rlimit { rlim_cur: limit as _, ..usual });
    let result = work();
    set(usual);
    result
}
