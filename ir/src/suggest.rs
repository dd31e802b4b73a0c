//! Suggestions for misspelt names.

/// A clause that offers the nearest of `known`, or nothing where none is near.
pub fn did_you_mean<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let (reach, lower) = (name.chars().count().div_ceil(3).min(3), name.to_lowercase());
    let near = known.filter(|other| other.len().abs_diff(name.len()) <= reach && name.len() < 100);
    let scored = near.map(|other| (strsim::osa_distance(&lower, &other.to_lowercase()), other));
    match scored.min().filter(|(distance, _)| *distance <= reach) {
        Some((_, other)) => format!("; did you mean `{other}`?"),
        None => String::new(),
    }
}
