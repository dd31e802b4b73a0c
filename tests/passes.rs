//! Each file in `tests/passes/` is a graph, and in comments what a stage or a pass makes of it:
//!
//! ```text
//! # stage: cpu merge n=100
//! #| the text that `kfuse emit --target cpu --stage merge --size n=100` prints with no driver
//! ```
//!
//! `KFUSE_BLESS=1` records the texts anew. Read what changes before you commit it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use kfuse::{Graph, Options, Plan, Target};

const TARGETS: [(&str, Target); 2] = [("cpu", Target::Cpu), ("gpu", Target::Gpu)];

struct Case<'a> {
    target: Target,
    stage: &'a str,
    sizes: Vec<(&'a str, usize)>,
}

impl Case<'_> {
    fn parse(line: &str) -> Option<Case<'_>> {
        let mut words = line.strip_prefix("# stage:")?.split_whitespace();
        let (target, stage) = (words.next().unwrap(), words.next().unwrap());
        let target = TARGETS.iter().find(|known| known.0 == target).unwrap().1;
        let sizes = words.map(|size| size.split_once('=').unwrap());
        Some(Case {
            target,
            stage,
            sizes: sizes.map(|(name, n)| (name, n.parse().unwrap())).collect(),
        })
    }

    fn text(&self, graph: &Graph, stage: &str) -> String {
        let options = Options::new().target(self.target);
        Plan::stage(stage, graph, &self.sizes, None, &options).unwrap()
    }
}

/// Read once, as one test may be writing them while another runs.
static FILES: LazyLock<Vec<(PathBuf, String, Graph)>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes");
    let files = fs::read_dir(folder).unwrap().map(|entry| {
        let path = entry.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let graph = Graph::parse(&text).unwrap();
        (path, text, graph)
    });
    files.collect()
});

#[test]
fn stages_read_as_recorded() {
    for (path, recorded, graph) in &*FILES {
        let mut fresh = String::new();
        for line in recorded.lines().filter(|line| !line.starts_with("#|")) {
            fresh += &format!("{line}\n");
            let text =
                Case::parse(line).map(|case| case.text(graph, case.stage)).unwrap_or_default();
            fresh
                .extend(text.lines().map(|line| format!("#| {line}").trim_end().to_owned() + "\n"));
        }
        if std::env::var_os("KFUSE_BLESS").is_some() {
            fs::write(path, fresh).unwrap();
        } else {
            assert!(
                fresh == *recorded,
                "{} now reads:\n{fresh}\nKFUSE_BLESS=1 records it anew",
                path.display()
            );
        }
    }
}

#[test]
fn each_pass_has_a_file_in_which_it_changes_something() {
    // A graph and its source have tests elsewhere, and the other two only repeat their last pass.
    let elsewhere = ["graph", "source", "schedule", "loops"];
    for (name, target) in TARGETS {
        let stages = Plan::stages(None, &Options::new().target(target));
        for pair in stages.windows(2).filter(|pair| !elsewhere.contains(&pair[1])) {
            let shown = FILES.iter().any(|(_, text, graph)| {
                let mut cases = text.lines().filter_map(Case::parse);
                cases.any(|case| {
                    (case.target, case.stage) == (target, pair[1])
                        && case.text(graph, pair[0]) != case.text(graph, pair[1])
                })
            });
            assert!(shown, "no file shows `{name} {}` at work", pair[1]);
        }
    }
}

#[test]
fn the_manual_shows_the_stages_as_they_are() {
    let page = include_str!("../docs/architecture.md");
    let blocks: Vec<&str> = page.split("```").skip(1).step_by(2).collect();
    let graph =
        Graph::parse(blocks.iter().find_map(|block| block.strip_prefix("kf\n")).unwrap()).unwrap();
    let command = "console\n$ kfuse emit scale.kf --target cpu --stage ";
    let shown: Vec<_> =
        blocks.iter().filter_map(|block| block.strip_prefix(command)?.split_once('\n')).collect();
    let stages: Vec<&str> = shown.iter().map(|block| block.0).collect();
    assert_eq!(stages, ["graph", "flow", "regions", "schedule", "loops", "kernels", "source"]);
    for (stage, text) in shown {
        let real = Case { target: Target::Cpu, stage, sizes: Vec::new() }.text(&graph, stage);
        let excerpt = text.trim_start_matches("...\n");
        assert!(real.ends_with(excerpt), "`{stage}` now reads:\n{real}");
    }
}

#[test]
fn an_unknown_stage_is_refused_with_the_known_ones() {
    let (graph, options) = (
        Graph::parse("input x: f32[4]; output y = -x").unwrap(),
        Options::new().target(Target::Gpu),
    );
    let error = Plan::stage("vectorize", &graph, &[], None, &options).unwrap_err();
    assert!(error.message().contains("`vectorize`; it has graph, flow, regions, merge"), "{error}");
}
