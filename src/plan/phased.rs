//! The plan of a graph with found sizes: code for each case of each phase.

use std::sync::Arc;

use kfuse_ir::bind::Sizes;
use kfuse_ir::phases::Phase;
use kfuse_ir::{Dim, Error, ErrorKind, Result};

use super::cases::Case;
use super::{Classes, Plan, SizedCode, assumed};
use crate::Target;

/// The most cases of one phase in a launch plan. Each found size that may be 0 doubles them.
const MOST_CASES: usize = 256;
/// Chooses the part of the source that a case is built from.
pub(super) const PART: &str = "KF_PART";

pub(crate) struct Phased {
    /// Those of the whole graph, with a value for each found one.
    pub sizes: Sizes,
    pub phases: Arc<[Phase]>,
    pub(super) cases: Vec<Vec<PlannedCase>>,
}

pub(super) struct PlannedCase {
    pub conditions: Vec<Dim>,
    pub code: SizedCode,
    /// The number of its part of the source.
    pub part: usize,
}

impl Plan {
    /// The plan for all data, or unless `is_complete` only for the found sizes that it assumes.
    /// `code` plans the phase with a number.
    pub(crate) fn of_phases(
        phases: &Arc<[Phase]>,
        sizes: Sizes,
        is_complete: bool,
        code: impl Fn(usize, &Sizes) -> Result<SizedCode>,
    ) -> Result<Plan> {
        let sizes = assumed::with_found(phases, sizes)?;
        let (mut shown, mut cases) = (Vec::new(), Vec::new());
        for (number, phase) in phases.iter().enumerate() {
            let own = phase.sizes(&sizes);
            let (assumed, classes) = (code(number, &own)?, Classes::new(&phase.graph, Target::Cpu));
            let all = match is_complete {
                true => classes.cases(&own, MOST_CASES).ok_or_else(too_many_cases)?,
                false => vec![Case::only(&own)],
            };
            let plan = |case: Case| {
                let code = match classes.of(&case.sizes) == classes.of(&own) {
                    true => assumed.clone(),
                    false => code(number, &case.sizes)?,
                };
                Ok((case.conditions, code))
            };
            cases.push(all.into_iter().map(plan).collect::<Result<_>>()?);
            shown.push(assumed);
        }
        let assumed = sizes.graph().found_sizes().map(str::to_owned).collect();
        Ok(Plan { assumed, ..Plan::with_cases(phases, sizes, shown, cases)? })
    }

    /// The plan of one call, which ran this code in each phase.
    pub(crate) fn of_call(
        phases: &Arc<[Phase]>,
        sizes: Sizes,
        codes: Vec<SizedCode>,
    ) -> Result<Plan> {
        let only = |code: &SizedCode| vec![(Case::only(&code.sizes).conditions, code.clone())];
        let cases = codes.iter().map(only).collect();
        Plan::with_cases(phases, sizes, codes, cases)
    }

    /// Each case has a part of the source to itself, as their kernels and helpers share names.
    fn with_cases(
        phases: &Arc<[Phase]>,
        sizes: Sizes,
        codes: Vec<SizedCode>,
        cases: Vec<Vec<(Vec<Dim>, SizedCode)>>,
    ) -> Result<Plan> {
        let mut parts = Vec::new();
        let mut place = |(conditions, code): (_, SizedCode)| {
            let text = code.code.text()?;
            let part = parts.iter().position(|known| *known == text).unwrap_or(parts.len());
            parts.extend((part == parts.len()).then_some(text));
            Ok(PlannedCase { conditions, code, part })
        };
        let cases = cases.into_iter().map(|own| own.into_iter().map(&mut place).collect());
        let cases = cases.collect::<Result<_>>()?;
        let guarded = |(part, text)| format!("#if {PART} == {part}\n{text}#endif\n");
        let source = parts.iter().enumerate().map(guarded).collect::<Vec<_>>().join("\n");
        let phased = Some(Phased { sizes, phases: phases.clone(), cases });
        Ok(Plan { codes, phased, loops: Vec::new(), assumed: Vec::new(), source })
    }
}

fn too_many_cases() -> Error {
    let message = format!(
        "the sizes that the data gives can leave axes empty in more than {MOST_CASES} ways, which \
         is beyond the limit of a launch plan"
    );
    Error::new(ErrorKind::Unsupported, message)
}
