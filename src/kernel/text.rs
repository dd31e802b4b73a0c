//! The text form of a kernel.

use super::{
    Access, Block, Count, Declaration, Expr, Kernel, Mapping, Memory, Names, Pattern, Rows,
    Statement, Variable, Writer,
};
use crate::flow::Labels;
use crate::stage::{indented, list};

impl Kernel {
    pub fn text(&self, names: &Names) -> String {
        let text = Text { kernel: self, names };
        let outside =
            self.variables.iter().filter(|(_, declared)| declared.storage().1 != Memory::Private);
        let mapping = match &self.mapping {
            Mapping::Ranges { first, last, points, grain, .. } => {
                format!("share {first}..{last} of {points}, from a multiple of {grain}")
            }
            Mapping::WorkGroups { work_group, thread_group, interleaved, counters } => {
                let order = if *interleaved { ", interleaved" } else { "" };
                format!(
                    "task {}, member {} of {thread_group}, work-groups of {work_group}{order}",
                    counters.task, counters.member
                )
            }
        };
        let header = [format!("indices {}, lane {}", self.index, self.lane), mapping];
        indented(outside.map(|(id, _)| text.declaration(id)).chain(header))
            + &text.block(&self.body)
    }
}

struct Text<'a> {
    kernel: &'a Kernel,
    names: &'a Names,
}

/// The word after a comma, if it applies.
fn remark(applies: bool, word: &str) -> String {
    if applies { format!(", {word}") } else { String::new() }
}

impl Text<'_> {
    fn declaration(&self, variable: Variable) -> String {
        let name = &self.names[variable];
        match &self.kernel.variables[variable] {
            Declaration::Buffer(buffer) => {
                let remarks = [
                    (buffer.form.name().is_some(), buffer.form.name().unwrap_or_default()),
                    (buffer.shifted, "shifted"),
                    (buffer.aliased, "aliased"),
                ];
                let remarks = remarks.map(|(applies, word)| remark(applies, word)).concat();
                format!(
                    "{} {name}: {}[]{remarks}",
                    if buffer.written { "write" } else { "read" },
                    buffer.dtype
                )
            }
            Declaration::Array { dtype, length, memory, form } => {
                let packed = remark(form.is_some() && dtype.bytes() < 4, "packed");
                format!("{} {name}: {dtype}[{length}]{packed}", memory.name())
            }
            Declaration::Scratch { dtype, offset } => {
                format!("scratch {name}: {dtype}[], from byte {offset}")
            }
            Declaration::Accumulator(accumulator, _)
            | Declaration::Accumulators { accumulator, .. } => {
                let (reducer, of) = (accumulator.reducer.name(), accumulator.of.tag());
                format!(
                    "begin {name}: {reducer} of {of}{}, {:?}",
                    remark(accumulator.along, "along"),
                    accumulator.algorithm
                )
            }
            Declaration::Writer(Writer { dtype, room }) => {
                format!("writer {name}: {dtype}, {room} at once")
            }
            Declaration::Value(of) => format!("{name}: {}", of.tag()),
        }
    }

    fn block(&self, statements: &[Statement]) -> String {
        indented(statements.iter().map(|statement| self.statement(statement)))
    }

    fn statement(&self, statement: &Statement) -> String {
        let names = self.names;
        let blocks = |operands: &[Block; 2]| {
            list(operands.iter().map(|block| {
                format!("&{}[{}] by {:?}", &names[block.array], block.offset, block.strides)
            }))
        };
        match statement {
            Statement::Assign(variable, expr) => {
                format!("{} = {}", &names[*variable], self.expr(expr))
            }
            Statement::Repeat(repeat) => {
                let range = repeat
                    .range
                    .iter()
                    .map(|(index, count)| format!("for {index:?} in 0..{count}"));
                let condition =
                    repeat.condition.iter().map(|truth| format!("while any {}", self.expr(truth)));
                format!(
                    "{}\n{}",
                    Vec::from_iter(range.chain(condition)).join(", "),
                    self.block(&repeat.body)
                )
            }
            Statement::Let(variable, expr) | Statement::Mutable(variable, expr) => {
                format!("{} = {}", self.declaration(*variable), self.expr(expr))
            }
            Statement::Define(var, index) => format!("{var} = {index}"),
            Statement::Check { var, index, length, .. } => {
                format!("{var} = check({}, {length})", self.expr(index))
            }
            Statement::Array { array, initial, .. } => {
                self.declaration(*array)
                    + &initial.map_or(String::new(), |value| format!(" = {value}"))
            }
            Statement::Accumulators(strip) => format!("{} for each vector", &names[*strip]),
            Statement::Begin(accumulator) => self.declaration(*accumulator),
            Statement::Feed { into, element, position, count } => {
                let count = match count {
                    Count::All => "",
                    Count::Partial => ", partial",
                    Count::First => ", first lane",
                };
                format!("feed {} with {} at {position}{count}", &names[*into], self.expr(element))
            }
            Statement::FeedFactors { into, factors, position } => {
                let [a, b] = factors.each_ref().map(|factor| self.expr(factor));
                format!("feed {} with {a} times {b} at {position}", &names[*into])
            }
            Statement::EndRound(accumulator) => format!("end round of {}", &names[*accumulator]),
            Statement::Store { to, element } => {
                format!("{} = {}", self.access(to), self.expr(element))
            }
            Statement::Scatter { buffer, offsets, combine, element } => {
                format!(
                    "{}[{}, lane by lane] = {}({})",
                    &names[*buffer],
                    offsets.index,
                    combine.name(),
                    self.expr(element)
                )
            }
            Statement::Call(call) => {
                let buffers = list(call.buffers.iter().map(|&buffer| &names[buffer]));
                format!(
                    "{:?} of {buffers} with {:?}, task {}",
                    call.method, call.numbers, call.task
                )
            }
            Statement::Prefetch { buffer, offset, row } => {
                let row = row.as_ref().map(|(index, by)| format!(" + {} * {by}", self.expr(index)));
                format!("prefetch {}[{offset}{}]", &names[*buffer], row.unwrap_or_default())
            }
            Statement::Writer(writer) => self.declaration(*writer),
            Statement::Flush { writer, .. } => format!("flush {}", &names[*writer]),
            Statement::Transpose(rows) => {
                let (array, buffer) = (&names[rows.array], &names[rows.buffer]);
                let way = if rows.written { "to" } else { "from" };
                let (start, apart) = match &rows.rows {
                    Rows::Even { first, stride, .. } => (first, format!(" by {stride}")),
                    Rows::Anywhere { starts, .. } => (&starts.index, String::new()),
                };
                format!("transpose {array} {way} {buffer}[{start}], rows of {}{apart}", rows.length)
            }
            Statement::Multiply(step) => {
                let sides = list([&step.rows, &step.columns, &step.depth]);
                format!(
                    "{} += multiply({}) of [{sides}]",
                    &names[step.tile],
                    blocks(&step.operands)
                )
            }
            Statement::GroupMultiply(step) => {
                format!(
                    "{} += group_multiply({}) of depth {}",
                    &names[step.tile],
                    blocks(&step.operands),
                    step.depth
                )
            }
            Statement::FoldChains(fold) => {
                let (tile, stack) = (&names[fold.tile], &names[fold.stack]);
                format!(
                    "fold {tile} with {stack} after every {} of {} blocks",
                    fold.blocks_each, fold.blocks
                )
            }
            Statement::Loop { var, start, end, unrolled, body } => {
                format!(
                    "for {var} in {start}..{end}{}\n{}",
                    remark(*unrolled, "unrolled"),
                    self.block(body)
                )
            }
            Statement::Vectors(vectors) => {
                let (var, start, end, lanes) =
                    (vectors.var, &vectors.start, &vectors.end, vectors.lanes);
                let (unrolled, whole) =
                    (remark(vectors.unrolled, "unrolled"), self.block(&vectors.whole));
                let tail = if vectors.tail.is_empty() { "" } else { "tail\n" };
                let grouped =
                    remark(vectors.grouped > 1, &format!("{} at a time", vectors.grouped));
                let overlap = vectors.overlap.as_ref().map_or(String::new(), |overlap| {
                    format!(", counted by {} and at most {}", overlap.counter, overlap.last)
                });
                format!(
                    "for {var} in {start}..{end}, vectors of {lanes}{overlap}{grouped}{unrolled}\n{whole}{tail}{}",
                    self.block(&vectors.tail)
                )
            }
            Statement::When(pairs, body) if pairs.is_empty() => {
                format!("scope\n{}", self.block(body))
            }
            Statement::When(pairs, body) => {
                format!(
                    "if {}\n{}",
                    list(pairs.iter().map(|(a, b)| format!("{a} < {b}"))),
                    self.block(body)
                )
            }
            Statement::IfAny(truth, body) => {
                format!("if any({})\n{}", self.expr(truth), self.block(body))
            }
            Statement::Partial(count, body) => format!("with {count} lanes\n{}", self.block(body)),
            Statement::Barrier => "barrier".to_owned(),
        }
    }

    fn access(&self, Access { array, pattern, .. }: &Access) -> String {
        let how = match pattern {
            Pattern::Element(_) => String::new(),
            Pattern::Contiguous(_) => "..".to_owned(),
            Pattern::Aligned(_) => ".., aligned".to_owned(),
            Pattern::Streamed(_) => ".., streamed".to_owned(),
            Pattern::Buffered { .. } => ".., buffered".to_owned(),
            Pattern::Leading { .. } => ".. and beyond".to_owned(),
            Pattern::Mostly { level: true, .. } => ", mostly one element".to_owned(),
            Pattern::Mostly { .. } => ", mostly side by side".to_owned(),
            Pattern::Shuffled { stride, .. } => format!(".. by {stride}, shuffled"),
            Pattern::Strided { stride, .. } => format!(".. by {stride}"),
            Pattern::Scattered { .. } => ", scattered".to_owned(),
        };
        format!(
            "{}[{}{how}{}]",
            &self.names[*array],
            pattern.index(),
            remark(pattern.is_partial(), "partial")
        )
    }

    fn expr(&self, expr: &Expr) -> String {
        match expr {
            Expr::Constant(value) => value.to_string(),
            Expr::Value(variable, _) => self.names[*variable].to_owned(),
            Expr::Splat(scalar, _) => format!("splat({})", self.expr(scalar)),
            Expr::Map(op, _, args) => {
                format!("{}({})", Labels::map_op(*op), list(args.iter().map(|arg| self.expr(arg))))
            }
            Expr::Bounded { x, bound, greater } => {
                format!(
                    "{}({}, {bound})",
                    if *greater { "at_least" } else { "at_most" },
                    self.expr(x)
                )
            }
            Expr::Index(lanes) => format!("index({})", lanes.index),
            Expr::Negative(lanes) => format!("{} < 0", lanes.index),
            Expr::Search { sorted, side, value, .. } => {
                format!("search_{}({}, {})", side.name(), &self.names[*sorted], self.expr(value))
            }
            Expr::Load(from) => self.access(from),
            Expr::Finish(accumulator, _) => format!("finish({})", &self.names[*accumulator]),
            Expr::Scan(scan, element, position) => {
                format!("scan({}, {}) at {position}", &self.names[*scan], self.expr(element))
            }
        }
    }
}
