//! What the README and the manual say holds. The README's Rust is a doctest.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kfuse::{DType, files};
use kfuse_ir::generate::{Mix, tensor};

const README: &str = include_str!("../README.md");

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files_under(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn the_readmes_commands_run() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    let graph = README.split("```").find_map(|block| block.strip_prefix("text\n")).unwrap();
    fs::write(at("softmax.kf"), graph).unwrap();
    fs::copy(root().join("tests/fixtures/onnx/dense.onnx"), at("model.onnx")).unwrap();
    files::write_npy(at("x.npy"), tensor(DType::F32, &[3, 1024], Mix::Ordinary, 0).view()).unwrap();
    let commands: Vec<&str> =
        README.lines().filter(|line| line.starts_with("kfuse ") && line.contains("  # ")).collect();
    assert!(commands.len() >= 5);
    for command in commands {
        let words = command.split_whitespace().skip(1).take_while(|&word| word != "#");
        let mut kfuse = Command::new(env!("CARGO_BIN_EXE_kfuse"));
        kfuse.args(words).current_dir(&folder).env("KFUSE_CACHE_DIR", at("cache"));
        let ended = kfuse.output().unwrap();
        assert!(ended.status.success(), "{command}\n{}", String::from_utf8_lossy(&ended.stderr));
    }
    assert_eq!(files::read_npy(at("y.npy")).unwrap().shape(), [3, 1024]);
}

#[test]
fn links_lead_to_files_and_headings() {
    let anchor = |heading: &str| -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|&c| c.is_alphanumeric() || "-_".contains(c)).collect()
    };
    let (mut broken, mut links) = (Vec::new(), 0);
    let pages = files_under(root().join("docs"))
        .into_iter()
        .chain(["README.md", "CHANGELOG.md"].map(|page| root().join(page)));
    for page in pages.filter(|page| page.extension().is_some_and(|kind| kind == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            if !(file.exists() && (heading.is_empty() || fs::read_to_string(file).is_ok_and(has))) {
                broken.push(format!("{}: {target}", page.display()));
            }
            links += 1;
        }
    }
    assert!(links > 0 && broken.is_empty(), "{broken:#?}");
}

/// The names that follow `crate::` in a file's code, up to its tests.
fn imports(text: &str) -> Vec<String> {
    let lines = text.lines().take_while(|line| !line.starts_with("mod tests {"));
    let code: String = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
    code.split("crate::").skip(1).flat_map(first_names).collect()
}

/// The first name of a path, or of each path in braces.
fn first_names(path: &str) -> Vec<String> {
    let paths = path
        .strip_prefix('{')
        .map_or(vec![path], |list| list.split('}').next().unwrap().split(',').collect());
    let name = |path: &str| {
        path.trim().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect::<String>()
    };
    paths.into_iter().map(name).filter(|name| !name.is_empty()).collect()
}

#[test]
fn imports_go_the_way_that_the_architecture_states() {
    let page = include_str!("../docs/architecture.md");
    let diagram = page.split("\n\n").find(|block| block.contains("<-")).unwrap();
    let mut layers = HashMap::new();
    for (rank, layer) in diagram.split("<-").enumerate() {
        layers.extend(layer.split(',').map(|name| (name.trim().to_owned(), (rank, name.trim()))));
    }
    for export in include_str!("../src/lib.rs").split("pub use ").skip(1) {
        let (module, names) = export.split_once("::").unwrap();
        let layer = layers[module.trim_start_matches("kfuse_")];
        layers.extend(first_names(names).into_iter().map(|name| (name, layer)));
    }
    let mut faults = Vec::new();
    for file in files_under(root().join("src")) {
        let place = file.strip_prefix(root().join("src")).unwrap();
        let module = place.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        // The command is a crate of its own.
        if ["lib", "cli"].contains(&module)
            || place.iter().any(|part| part == "tests" || part == "tests.rs")
        {
            continue;
        }
        let own = *layers.get(module).unwrap_or_else(|| panic!("the diagram lacks {module}"));
        let names = imports(&fs::read_to_string(&file).unwrap()).into_iter();
        let wrong = names.filter(|name| layers[name] != own && layers[name].0 >= own.0);
        faults.extend(wrong.map(|name| format!("{} uses {name}", place.display())));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
