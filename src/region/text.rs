//! The text form of a region. Schedules and loop trees print their instances the same way.

use super::{Blocking, Extra, Instance, Operation, Region, Scatter, Store};
use crate::flow::Labels;
use crate::index::Var;
use crate::stage::{indented, list};

impl<X: Extra> Instance<X> {
    /// What follows its number, as in `f32 = add(%1, %2)`.
    pub fn text(&self, labels: Labels) -> String {
        let args = list(&self.args);
        let checks = if args.is_empty() { args.clone() } else { format!(" after {args}") };
        let operation = match &self.op {
            Operation::Constant(value) => value.to_string(),
            Operation::Index(index) => format!("{index}{checks}"),
            Operation::Load(value, offset) => format!("{}[{offset}]{checks}", labels.value(*value)),
            Operation::Map(op) => format!("{}({args})", Labels::map_op(*op)),
            Operation::Choose(index) => format!("choose({index} < 0, {args})"),
            Operation::Check(var) => format!("check({args}) as {var}"),
            Operation::Gathered => format!("gathered({args})"),
            Operation::Search(sorted, side) => {
                format!("search_{}({}, {args})", side.name(), labels.value(*sorted))
            }
            Operation::Reduce { reducer, pairs, vars, .. } => {
                let pairs = if *pairs { "_pairs" } else { "" };
                format!("{}{pairs}({args}) over {}", reducer.name(), list(vars))
            }
            Operation::Chain { vars, .. } => format!("chain({args}) over {}", list(vars)),
            Operation::Factors => format!("factors({args})"),
            Operation::Scan(reducer, var) => format!("scan_{}({args}) along {var}", reducer.name()),
            Operation::Fill { vars, position, length, combine } => {
                let verb = combine.map_or("fill", |reducer| reducer.name());
                format!("array[{length}], {verb}({args}) at {position} over {}", list(vars))
            }
            Operation::Fetch(position) => format!("fetch({args}) at {position}"),
            Operation::Extra(extra) => extra.text(labels, &args),
        };
        format!("{} = {operation}", self.dtype)
    }
}

impl Store {
    pub fn text(&self, labels: Labels) -> String {
        let Store { value, vars, offset, inst } = self;
        let loops = if vars.is_empty() { String::new() } else { format!(" over {}", list(vars)) };
        format!("store {}[{offset}] = {inst}{loops}", labels.value(*value))
    }
}

impl Scatter {
    pub fn text(&self) -> String {
        let Scatter { combine, along, parts } = self;
        let parts = if *parts > 1 { format!(", in {parts} parts") } else { String::new() };
        format!("scatter by {} along [{}]{parts}", combine.name(), list(along))
    }
}

impl Region {
    pub fn text(&self, labels: Labels) -> String {
        let mut vars: Vec<Var> = self.clone().loop_lists().flat_map(|list| list.clone()).collect();
        vars.sort_unstable();
        vars.dedup();
        let loops = vars.iter().map(|var| {
            let parallel = if self.parallel.contains(var) { ", parallel" } else { "" };
            format!("loop {var} in 0..{}{parallel}", self.space.extent(*var))
        });
        let insts = self.insts.iter().map(|(id, inst)| format!("{id}: {}", inst.text(labels)));
        let stores = self.stores.iter().map(|store| store.text(labels));
        let partials = self.blocking.iter().flat_map(|Blocking { reduced, .. }| {
            self.partials.iter().map(move |partial| {
                let (value, reducer) = (labels.value(partial.value), partial.reducer.name());
                format!(
                    "store {value} = {reducer}_blocks({}) over {}",
                    partial.operand,
                    list(reduced)
                )
            })
        });
        let scatter = self.scatter.iter().map(Scatter::text);
        let routine = self
            .routine
            .map(|id| format!("store {} = {}", labels.value(id), labels.flow[id].function()));
        indented(loops.chain(insts).chain(stores).chain(partials).chain(scatter).chain(routine))
    }
}
