//! Lets the command's own tests plant a miscompile. It is in no release.

/// With `KFUSE_TEST_TAMPER=WHEN|FROM|TO`, replaces `FROM` by `TO` in a source that holds `WHEN`.
pub fn edit(source: &str) -> String {
    let rule = std::env::var("KFUSE_TEST_TAMPER").unwrap_or_default();
    match rule.split('|').collect::<Vec<_>>()[..] {
        [when, from, to] if source.contains(when) => source.replace(from, to),
        _ => source.to_owned(),
    }
}
