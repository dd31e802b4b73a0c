//! The names that scripts rely on. Add to these lists, and never take from them.

use std::collections::BTreeSet;

use super::*;

pub const BENCH: &str = "median_ms calls launches bytes least_bytes gb_per_s device sizes steps
    tuning unfused_error
    unfused: median_ms calls launches bytes least_bytes gb_per_s
    copy: median_ms calls launches bytes least_bytes gb_per_s";
pub const TUNING: &str = "settings before_ms after_ms tried complete saved";
pub const PROFILE: &str = "device sizes macs flops bytes time_ms
    kernels: index name writes macs flops bytes time_ms gb_per_s bandwidth_share
    operations: name function shape kernels macs flops bytes time_ms";
const DEVICES: &str = "devices: index name kind default platform driver compute_units vector_width
    memory_bytes has_f64 caveats";
const EXPLAIN: &str = "sizes assumed_sizes bytes unfused_bytes least_bytes
    kernels: name patterns schedule work_items group_size coalescing bytes unfused_bytes least_bytes
    kernels.operations: name functions
    kernels.reads: name role dtype shape bytes passes
    kernels.writes: name role dtype shape bytes
    cuts: value from to reason detail bytes";
const PLAN: &str = "format version build_options sizes
    buffers: id role bytes name dtype shape hex
    launches: kernel global_size local_size
    launches.arguments: buffer long";

/// In `listed`, a word that ends with a colon is the object that holds the fields after it.
#[track_caller]
pub fn assert_fields(json: &Value, listed: &str) {
    let (mut wanted, mut parent) = (BTreeSet::new(), String::new());
    for word in listed.split_whitespace() {
        match word.strip_suffix(':') {
            Some(object) => parent = format!("{object}."),
            None => _ = wanted.insert(format!("{parent}{word}")),
        }
    }
    assert_eq!(fields(json, "").into_iter().collect::<BTreeSet<_>>(), wanted);
}

/// The paths of the innermost fields. The keys of `sizes` are the user's.
fn fields(json: &Value, path: &str) -> Vec<String> {
    match json {
        Value::Object(object) if path != ".sizes" => {
            object.iter().flat_map(|(key, value)| fields(value, &format!("{path}.{key}"))).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().flat_map(|item| fields(item, path)).collect()
        }
        _ => vec![path[1..].to_owned()],
    }
}

#[test]
fn devices_explanations_and_launch_plans_keep_their_fields() {
    let folder = Folder::new();
    assert_fields(&folder.json("devices --json"), DEVICES);
    let text =
        "input x: f32[n, 3]\ninput i: i32[n]\noutput y = (x - sum(x, axis=0))[i] * [1, 2, -3]";
    folder.write("all.kf", text);
    let values = |list: &Value, field: &str| -> BTreeSet<String> {
        list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().into()).collect()
    };
    let explanation = folder.json("explain all.kf --size n=100000 --json");
    assert_fields(&explanation, EXPLAIN);
    let last = explanation["kernels"].as_array().unwrap().last().unwrap();
    assert!(values(&last["reads"], "role").iter().eq(["constant", "input", "intermediate"]));
    assert!(values(&last["writes"], "role").iter().eq(["output"]));

    folder.stdout("emit all.kf --size n=100000 --out .");
    let plan: Value = serde_json::from_slice(&fs::read(folder.path("plan.json")).unwrap()).unwrap();
    assert_fields(&plan, PLAN);
    assert!(plan["format"] == "kfuse-launch-plan" && plan["version"] == 1);
    let roles = ["constant", "fault", "input", "output", "scratch"];
    assert!(values(&plan["buffers"], "role").iter().eq(roles));
    let mut buffers = plan["buffers"].as_array().unwrap().iter();
    assert!(buffers.any(|buffer| buffer["hex"] == "0000803f00000040000040c0"), "{plan}");
}

#[test]
fn commands_keep_their_flags_and_the_manual_has_each() {
    let (folder, manual) = (Folder::new(), include_str!("../../docs/cli.md"));
    let job = "--input --size --device --target --seed";
    let steps = "--steps --carry --record --step-number";
    let commands = [
        ("emit", format!("{job} --out --stage")),
        ("explain", format!("{job} --json --dot")),
        ("run", format!("{job} --output --batch --interpret --random {steps}")),
        ("build", "--size --device --target".into()),
        ("check", format!("{job} --shrink --report --no-report {steps}")),
        ("bench", format!("{job} --json --only-fused --tune {steps}")),
        ("profile", format!("{job} --json")),
        ("devices", "--json".into()),
        ("cache", "--clear".into()),
        ("completions", String::new()),
    ];
    let first_words = |text: &str| -> Vec<String> {
        text.lines().filter_map(|line| line.split_whitespace().next()).map(Into::into).collect()
    };
    let help = folder.stdout("--help");
    let listed =
        first_words(help.split("\n\n").find(|part| part.starts_with("Commands:")).unwrap());
    assert!(listed[1..].iter().eq(commands.iter().map(|command| command.0).chain(["help"])));
    for (command, flags) in commands {
        let mut found = first_words(&folder.stdout(&format!("{command} -h")));
        found.retain(|word| word.starts_with("--"));
        assert_eq!(found.join(" "), flags, "{command}");
        found.iter().for_each(|flag| assert_has(manual, flag));
        assert_has(manual, &format!("\n## {command}\n"));
    }
}

#[test]
fn emit_prints_each_stage_and_lists_them_after_a_wrong_name() {
    let folder = Folder::new();
    folder.write("sum.kf", "input x: f32[8, 512]\noutput y = sum(x, axis=1)");
    let stages = [("graph", "sum(x"), ("flow", "x@0"), ("regions", "store y@1"), ("loops", "feed")];
    for (stage, part) in stages {
        assert_has(&folder.stdout(&format!("emit sum.kf --target cpu --stage {stage}")), part);
    }
    folder.fails("emit sum.kf --target cpu --stage vectorise", "vectorize");
}

#[test]
fn each_shell_gets_completions() {
    let folder = Folder::new();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert_has(&folder.stdout(&format!("completions {shell}")), "only-fused");
    }
    assert_has(&folder.run("completions basch", 2).1, "'bash'");
    #[cfg(target_os = "linux")]
    {
        let ask =
            "COMP_WORDS=(kfuse run --int); COMP_CWORD=2; _kfuse kfuse --int run; echo $COMPREPLY";
        let script = folder.stdout("completions bash") + ask;
        let offered = Command::new("bash").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(offered).unwrap(), "--interpret\n");
    }
}
