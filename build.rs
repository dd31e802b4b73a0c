//! With the `loader` feature, satisfies `ocl`'s demand to link OpenCL with an empty archive.
//! `src/runtime/loader.rs` then defines the functions and forwards them at run time.

use std::path::Path;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    // Every macOS has the OpenCL framework, so linking it cannot fail.
    if env::var_os("CARGO_FEATURE_LOADER").is_none() || target("OS") == "macos" {
        return;
    }
    let out = env::var("OUT_DIR").expect("Cargo sets OUT_DIR");
    let name = if target("ENV") == "msvc" { "OpenCL.lib" } else { "libOpenCL.a" };
    fs::write(Path::new(&out).join(name), b"!<arch>\n").expect("OUT_DIR is writable");
    println!("cargo::rustc-link-search=native={out}");
}
