//! Defines the reductions and scans that a team makes together.

use kfuse_ir::op::{BLOCK, LANES, Reducer};

use super::helpers::Helpers;
use super::state::{describe_lanes, doublings};
use super::types::held;
use crate::kernel::{Form, StateKind, Team, Type};

impl Helpers {
    pub fn team_state(&mut self, kind: StateKind) -> String {
        let StateKind { reducer, of, .. } = kind;
        let Team { size, block, rounds } = if let Form::Team(team) = kind.form {
            team
        } else {
            Team { size: 1, block: 1, rounds: 1 }
        };
        let depth = if rounds > 1 { rounds.ilog2() + 1 } else { 0 };
        let (component, detail) = match kind.form {
            Form::TeamScan => ("team_scan", "_scan".to_owned()),
            _ if reducer.is_arg() => ("team_position", size.to_string()),
            _ => ("team_fold", format!("{size}_block{block}_depth{depth}").replace("_depth0", "")),
        };
        self.define(
            component,
            format!("{}_{}_team{detail}", reducer.name(), of.tag()),
            of,
            |helpers, context| {
                let one = Type { lanes: 1, ..of };
                for (key, of) in [("", of), ("_one", one)] {
                    helpers.describe_reducer(reducer, of, key, context);
                    let needed = if key.is_empty() { block > 1 } else { size > block };
                    context.insert(
                        format!("exchange{key}"),
                        &if needed { helpers.plain("exchange", of) } else { String::new() },
                    );
                }
                if reducer.is_arg() {
                    context
                        .insert("exchange_at", &helpers.plain("exchange", one.with(helpers.index)));
                }
                context.insert("inner", &doublings(1, block).into_iter().rev().collect::<Vec<_>>());
                context.insert("outer", &doublings(block, size));
                describe_lanes(of.lanes, of.lanes, context);
                context.insert("depth", &depth);
                context.insert("steps", &(BLOCK / LANES));
                context.insert("greatest", &(reducer == Reducer::ArgMax));
            },
        )
    }

    /// The arguments for the local memory that a state exchanges values through, each after a comma.
    pub fn swaps(&self, kind: StateKind) -> String {
        kind.swaps(self.index).iter().map(|of| format!(", swap_{}", held(of.dtype))).collect()
    }
}
