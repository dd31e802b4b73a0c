//! The variables by which a user changes what a driver builds. No OpenCL.
//!
//! A driver may read one at any build, and keep it after it is unset, as PoCL does. So what a build
//! depends on is every state that they have been seen in.

use std::env;
use std::sync::Mutex;

use super::driver::lock;
use super::info::POCL;

/// A part of a platform's name, and the beginnings of its driver's variables.
const DRIVERS: [(&str, &[&str]); 8] = [
    (POCL, &["POCL_"]),
    ("Oclgrind", &["OCLGRIND_"]),
    ("AMD", &["AMD_", "GPU_", "HSA_"]),
    ("Intel", &["CL_CONFIG_", "VOLCANO_", "IGC_", "NEO", "Inject", "Override"]),
    ("NVIDIA", &["CUDA_", "__NV"]),
    ("rusticl", MESA),
    ("Clover", MESA),
    ("clvk", &["CLVK_"]),
];
const MESA: &[&str] =
    &["RUSTICL_", "CLOVER_", "MESA_", "GALLI", "LP_", "NIR_", "ACO_", "AMD_DEBUG", "INTEL_DEBUG"];
/// Those of the layers that can stand in front of any driver.
const LAYERS: &[&str] = &["OPENCL_LAYERS", "CLI_"];

/// Parts of the names of variables that only place threads, files and devices. They differ between
/// processes that should share their builds.
const HARMLESS: [&str; 9] = [
    "AFFINITY",
    "CACHE",
    "CUDA_HOME",
    "CUDA_PATH",
    "DEVICES",
    "DEVICE_ORDER",
    "MEMORY_LIMIT",
    "PTHREAD",
    "_CU_COUNT",
];

/// Names and values, in order.
type State = Vec<(String, String)>;

static HISTORY: Mutex<Vec<State>> = Mutex::new(Vec::new());

/// Takes note of the variables. Call it before a driver may read them.
pub fn observe() {
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let all = env::vars_os().map(|(name, value)| (lossy(name), lossy(value)));
    let mut state: State = all.filter(|(name, _)| concerns("", name)).collect();
    state.sort();
    let mut history = lock(&HISTORY);
    if history.last() != Some(&state) {
        history.push(state);
    }
}

/// Text that is equal in two processes only if a platform has met the same variables in both. It is
/// empty if it has met none.
pub fn fingerprint(platform: &str) -> String {
    let states = history(platform);
    if states.iter().all(Vec::is_empty) { String::new() } else { format!("{states:?}") }
}

/// A sentence that names the build options which a platform has taken from variables, or nothing.
pub fn blame(platform: &str) -> String {
    let is_options = |name: &str| ["FLAGS", "OPTIONS"].iter().any(|word| name.contains(word));
    let all = history(platform).into_iter().flatten();
    let mut settings: Vec<_> = (all.filter(|(name, _)| is_options(&name.to_uppercase())))
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    settings.sort();
    settings.dedup();
    if settings.is_empty() {
        return String::new();
    }
    let settings = settings.join(", ");
    format!(". Its driver takes build options from the environment: start without {settings}")
}

fn history(platform: &str) -> Vec<State> {
    observe();
    let own = |state: &State| -> State {
        state.iter().filter(|(name, _)| concerns(platform, name)).cloned().collect()
    };
    let mut states: Vec<State> = lock(&HISTORY).iter().map(own).collect();
    states.dedup();
    states
}

/// A platform that is not known may read any driver's variables.
fn concerns(platform: &str, name: &str) -> bool {
    let is_of = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let is_read = match DRIVERS.iter().find(|(part, _)| platform.contains(part)) {
        Some((_, prefixes)) => is_of(prefixes),
        None => DRIVERS.iter().any(|(_, prefixes)| is_of(prefixes)),
    };
    let is_options = name.contains("CL") && name.contains("BUILD_OPTIONS");
    (is_read || is_options || is_of(LAYERS)) && !HARMLESS.iter().any(|part| name.contains(part))
}

#[cfg(test)]
mod tests {
    use super::concerns;

    #[test]
    fn a_platform_is_concerned_by_what_changes_its_builds() {
        let pocl = "Portable Computing Language";
        for (platform, name) in [
            (pocl, "POCL_EXTRA_BUILD_FLAGS"),
            (pocl, "POCL_KERNELLIB_NAME"),
            ("Oclgrind", "OCLGRIND_BUILD_OPTIONS"),
            ("AMD Accelerated Parallel Processing", "AMD_OCL_BUILD_OPTIONS_APPEND"),
            ("Intel(R) OpenCL", "CL_CONFIG_CPU_TARGET_ARCH"),
            ("Intel(R) OpenCL Graphics", "InjectApiBuildOptions"),
            ("rusticl", "GALLIVM_PERF"),
            ("Unheard of", "POCL_EXTRA_BUILD_FLAGS"),
            ("Unheard of", "ACME_OCL_BUILD_OPTIONS"),
        ] {
            assert!(concerns(platform, name) && concerns("", name), "{name}");
        }
        for name in ["POCL_AFFINITY", "POCL_CACHE_DIR", "IGC_ShaderDumpEnable", "PATH"] {
            assert!(!concerns(pocl, name), "{name}");
        }
        assert!(!concerns("NVIDIA CUDA", "CUDA_VISIBLE_DEVICES"));
    }
}
