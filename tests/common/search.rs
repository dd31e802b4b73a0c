//! Tries a property on seeded random cases, and shrinks and saves those that fail.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use kfuse_ir::generate::{Case, Profile, Recipe, recipes};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// How many seconds one failure may shrink, unless `KFUSE_SHRINK` says.
const SHRINKING: u64 = 40;
/// A search stops after this many failures.
const MOST_FAILURES: usize = 3;

/// A named series of cases. Each has its own seed, which also scrambles its plan.
#[derive(Clone, Copy)]
pub struct Search {
    pub name: &'static str,
    pub profile: Profile,
    pub count: usize,
}

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number, not `{text}`")))
}

impl Search {
    fn trees(
        self,
        seed: u64,
        count: usize,
    ) -> impl Iterator<Item = (u64, impl ValueTree<Value = Recipe>)> {
        let name =
            self.name.bytes().fold(seed, |hash, byte| hash.wrapping_mul(31) ^ u64::from(byte));
        (0..count as u64).map(move |number| {
            let seed = name.wrapping_mul(1_000_003).wrapping_add(number);
            let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
            let mut runner = TestRunner::new_with_rng(Config::default(), random);
            (seed, recipes(self.profile).new_tree(&mut runner).expect("no recipe is rejected"))
        })
    }

    /// The cases that are tried when no environment variable is set.
    pub fn default_cases(self) -> impl Iterator<Item = Case> {
        self.trees(0, self.count).map(|(_, tree)| tree.current().case())
    }

    /// Fails unless `property` holds for every case.
    pub fn check(self, property: impl Fn(&Case, u64) -> Result<(), String>) {
        let count = (self.count as f64 * setting("KFUSE_CASES").unwrap_or(1.0)).ceil() as usize;
        let failures =
            self.trees(setting("KFUSE_SEED").unwrap_or(0), count).filter_map(|(seed, tree)| {
                let fault =
                    |case: &Case| match catch_unwind(AssertUnwindSafe(|| property(case, seed))) {
                        Ok(result) => result.err(),
                        Err(_) => Some("a panic, whose message is above".to_owned()),
                    };
                let case = tree.current().case();
                let message = fault(&case)?;
                let (case, message) = shrink(tree, (case, message), fault);
                let path = self.save(&seed.to_string(), &case, seed);
                Some(format!("{message}\n{}\n{}", path.display(), self.text(&case, seed)))
            });
        let failures: Vec<String> = failures.take(MOST_FAILURES).collect();
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }

    /// As `check`. A faulty kernel can kill the process, so each case is on disk while it runs.
    pub fn check_on_device(self, property: impl Fn(&Case, u64) -> Result<(), String>) {
        super::common::device();
        self.check(|case, seed| {
            let path = self.save(&format!("{seed}-running"), case, seed);
            let result = property(case, seed);
            for extension in ["kf", "npz"] {
                fs::remove_file(path.with_extension(extension)).unwrap();
            }
            result
        });
    }

    fn text(self, case: &Case, seed: u64) -> String {
        let sizes: String =
            case.sizes.iter().map(|(name, n)| format!(" --size {name}={n}")).collect();
        format!("# test: {}\n# scramble: {seed}\n# flags:{sizes}\n{}", self.name, case.graph)
    }

    fn save(self, tag: &str, case: &Case, seed: u64) -> PathBuf {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("failures");
        let (path, tensors) = (folder.join(format!("{}-{tag}.kf", self.name)), case.tensors());
        fs::create_dir_all(&folder).unwrap();
        fs::write(&path, self.text(case, seed)).unwrap();
        let named =
            case.graph.inputs().iter().zip(&tensors).map(|(port, t)| (port.name(), t.view()));
        kfuse::files::write_npz(path.with_extension("npz"), named).unwrap();
        path
    }
}

/// The simplest failing case found in the time allowed. Many recipes make the same case, and
/// each case is tried once.
fn shrink(
    mut tree: impl ValueTree<Value = Recipe>,
    mut failure: (Case, String),
    fault: impl Fn(&Case) -> Option<String>,
) -> (Case, String) {
    let (start, mut passing, mut going) = (Instant::now(), Vec::new(), tree.simplify());
    let allowed = Duration::from_secs(setting("KFUSE_SHRINK").unwrap_or(SHRINKING));
    while going && start.elapsed() < allowed {
        let case = tree.current().case();
        going = if case == failure.0 {
            tree.simplify()
        } else if passing.contains(&case) {
            tree.complicate() || tree.simplify()
        } else if let Some(message) = fault(&case) {
            failure = (case, message);
            tree.simplify()
        } else {
            passing.push(case);
            tree.complicate() || tree.simplify()
        };
    }
    failure
}
