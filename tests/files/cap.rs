//! Runs a test under a cap on memory and time.

use std::process::Command;
use std::{env, thread};

const MEMORY_KIB: usize = 1 << 20;
const CPU_SECONDS: usize = 30;
const INSIDE: &str = "KFUSE_TEST_IS_CAPPED";

/// Does `work`, which is all of the calling test, in a process that is killed at either cap.
pub fn capped(work: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return work();
    }
    let output = Command::new("sh")
        .args(["-c", &format!("ulimit -v {MEMORY_KIB} && ulimit -t {CPU_SECONDS} && exec \"$@\"")])
        .arg("sh")
        .arg(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().expect("a test's thread has its name")])
        .env(INSIDE, "1")
        .output()
        .unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success() && out.contains(" 1 passed"), "{}{out}{errors}", output.status);
}
