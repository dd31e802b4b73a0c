//! Prints statements and expressions.

use kfuse_ir::op::MapOp;
use kfuse_ir::{DType, Result};
use tera::context;

use super::types::{held, literal};
use super::{Printer, templates};
use crate::index::{Index, Var};
use crate::kernel::{
    Count, Declaration, Expr, Lanes, Mapping, Repeat, Statement, Variable, Vectors,
};

/// The text without the brackets that enclose all of it.
pub(super) fn bare(mut text: &str) -> &str {
    while let Some(inside) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        let mut depths = inside.bytes().scan(0, |depth, byte| {
            *depth += i32::from(byte == b'(') - i32::from(byte == b')');
            Some(*depth)
        });
        if depths.any(|depth| depth < 0) {
            break;
        }
        text = inside;
    }
    text
}

impl Printer<'_> {
    /// The statements, each line but the first indented by `indent` levels.
    pub(super) fn block(&mut self, statements: &[Statement], indent: usize) -> Result<String> {
        let lines = statements
            .iter()
            .map(|statement| self.statement(statement))
            .collect::<Result<Vec<_>>>()?;
        Ok(lines.join("\n").replace('\n', &format!("\n{}", "    ".repeat(indent))))
    }

    fn statement(&mut self, statement: &Statement) -> Result<String> {
        let names = self.names;
        Ok(match statement {
            Statement::Let(variable, expr) => {
                format!("const {} {} = {};", expr.of().spelt(), &names[*variable], self.bare(expr))
            }
            Statement::Mutable(variable, expr) => {
                format!("{} {} = {};", expr.of().spelt(), &names[*variable], self.bare(expr))
            }
            Statement::Assign(variable, expr) => {
                format!("{} = {};", &names[*variable], self.bare(expr))
            }
            Statement::Repeat(repeat) => self.repeat(repeat)?,
            Statement::Array { array, initial, unrolled } => {
                let Declaration::Array { dtype, length, .. } = self.kernel.variables[*array] else {
                    unreachable!("it was declared as one")
                };
                self.helpers.note(dtype);
                let (name, initial) = (&names[*array], initial.map(literal).unwrap_or_default());
                let context = context! {
                    name => name, S => self.element_type(*array), length => &length, initial => &initial, unroll => unrolled
                };
                templates::render("array", &context)?
            }
            Statement::Begin(variable) => {
                let ((kind, _), name) = (self.accumulator(*variable), &names[*variable]);
                let begin = format!("{kind}_begin({});", self.state(*variable));
                match self.kernel.variables[*variable] {
                    Declaration::Accumulators { .. } => begin,
                    Declaration::Accumulator(..)
                    | Declaration::Buffer(_)
                    | Declaration::Array { .. }
                    | Declaration::Scratch { .. }
                    | Declaration::Writer(_)
                    | Declaration::Value(_) => format!("{kind} {name};\n{begin}"),
                }
            }
            Statement::Accumulators(variable) => {
                let Declaration::Accumulators { accumulator, count, padded, .. } =
                    self.kernel.variables[*variable]
                else {
                    unreachable!("it was declared as such")
                };
                let ((kind, _), name) = (self.accumulator(*variable), &names[*variable]);
                let padding = if padded { accumulator.of.spelt() } else { String::new() };
                let context =
                    context! { name => name, kind => &kind, count => &count, padding => &padding };
                templates::render("accumulators", &context)?
            }
            Statement::FeedFactors { into, factors, position } => {
                let ((kind, _), [a, b]) =
                    (self.accumulator(*into), factors.each_ref().map(|x| self.bare(x)));
                format!("{kind}_feed({}, {a}, {b}, {});", self.state(*into), self.index(position))
            }
            Statement::Feed { into, element, position, count } => {
                let (kind, _) = self.accumulator(*into);
                let arguments = format!(
                    "{}, {}, {}",
                    self.state(*into),
                    self.bare(element),
                    self.index(position)
                );
                match count {
                    Count::All => format!("{kind}_feed({arguments});"),
                    Count::Partial => format!("{kind}_feed_some({arguments}, count);"),
                    Count::First => format!("{kind}_feed_some({arguments}, 1);"),
                }
            }
            Statement::EndRound(variable) => {
                let (kind, swaps) = self.accumulator(*variable);
                format!("{kind}_end_round(&{}{swaps});", &names[*variable])
            }
            Statement::Store { to, element } => {
                let element = self.expr(element);
                self.store(to, &element)
            }
            Statement::Scatter { buffer, offsets, combine, element } => {
                let text = self.bare(element);
                self.scatter((*buffer, offsets), *combine, (&text, element.of()))
            }
            Statement::Call(call) => self.call(call),
            Statement::Check { var, index, length, site } => {
                let of = index.of();
                let check = self.helpers.define(
                    "check",
                    format!("check_{}", of.tag()),
                    of,
                    |_, context| context.insert("signed", &of.dtype.is_signed()),
                );
                let (index, length, count) =
                    (self.bare(index), self.dim(length), self.count(of.lanes));
                let (spelt, var) = (of.with(self.kernel.index).spelt(), self.var(*var));
                format!("const {spelt} {var} = {check}({index}, {length}, {count}, fault, {site});")
            }
            Statement::Prefetch { buffer, offset, row } => {
                let row = row.as_ref().map(|(index, stride)| {
                    format!(" + (ulong){} * ({})", self.expr(index), self.dim(stride))
                });
                let (offset, row) = (self.index(offset), row.unwrap_or_default());
                format!("KF_PREFETCH({}, {offset}{row});", &names[*buffer])
            }
            Statement::Writer(writer) => self.open_writer(*writer)?,
            Statement::Flush { writer, buffer } => self.flush(*writer, *buffer),
            Statement::Transpose(rows) => self.transpose(rows),
            Statement::Multiply(multiply) => self.multiply(multiply),
            Statement::GroupMultiply(multiply) => self.group_multiply(multiply),
            Statement::FoldChains(fold) => self.fold_chains(fold),
            Statement::Loop { var, start, end, unrolled, body } => {
                let mut context = self.header(*var, start, end, body);
                context.insert("unroll", unrolled);
                context.insert("code", &self.block(body, 1)?);
                templates::render("scalars", &context)?
            }
            Statement::Define(var, index) => format!(
                "const {} {} = {};",
                held(self.kernel.index),
                self.var(*var),
                bare(&self.index(index))
            ),
            Statement::When(pairs, body) => {
                let conditions: Vec<String> = pairs
                    .iter()
                    .map(|(a, b)| format!("{} < {}", self.index(a), self.index(b)))
                    .collect();
                templates::render(
                    "when",
                    &context! { conditions => &conditions, code => &self.block(body, 1)? },
                )?
            }
            Statement::IfAny(truth, body) => {
                let conditions = [self.any(truth)];
                templates::render(
                    "when",
                    &context! { conditions => &conditions, code => &self.block(body, 1)? },
                )?
            }
            Statement::Partial(count, body) => {
                let count =
                    format!("const {} count = {};", held(self.kernel.index), self.index(count));
                self.partial = true;
                let code = self.block(body, 0)?;
                self.partial = false;
                format!("{count}\n{code}")
            }
            Statement::Barrier => templates::render("barrier", &context! {})?,
            Statement::Vectors(vectors) => self.vectors(vectors)?,
        })
    }

    fn any(&mut self, truth: &Expr) -> String {
        format!("{}({})", if truth.of().lanes > 1 { "KF_ANY" } else { "" }, self.bare(truth))
    }

    fn repeat(&mut self, Repeat { range, condition, can_stop, body }: &Repeat) -> Result<String> {
        let index =
            range.as_ref().map(|(index, _)| self.dim(&index.as_str().into())).unwrap_or_default();
        let mut conditions =
            Vec::from_iter(range.iter().map(|(_, count)| format!("{index} < {}", self.dim(count))));
        conditions.extend(condition.iter().map(|truth| self.any(truth)));
        let context = context! { i => &index, conditions => &conditions, stops => can_stop, code => &self.block(body, 1)? };
        templates::render("trips", &context)
    }

    fn header(
        &mut self,
        var: Var,
        start: &Index,
        end: &Index,
        body: &[Statement],
    ) -> tera::Context {
        let in_groups = matches!(self.kernel.mapping, Mapping::WorkGroups { .. });
        let mut context =
            context! { i => &self.var(var), start => &self.index(start), end => &self.index(end) };
        context.insert("X", held(self.kernel.index));
        context.insert("own", &(in_groups && !self.kernel.has_barrier(body)));
        context
    }

    fn vectors(&mut self, vectors: &Vectors) -> Result<String> {
        let mut context = self.header(vectors.var, &vectors.start, &vectors.end, &vectors.whole);
        context.insert("lanes", &vectors.lanes);
        context.insert("unroll", &vectors.unrolled);
        if let Some(overlap) = &vectors.overlap {
            context.insert("counter", &self.var(overlap.counter));
            context.insert("last", &self.lanes(&Lanes::scalar((&overlap.last).into())));
            context.insert("whole", &self.block(&vectors.whole, 1)?);
            return templates::render("overlapping", &context);
        }
        context.insert("grouped", &vectors.grouped);
        context.insert("trips", &self.index(&(vectors.end.clone() - &vectors.start)));
        context.insert("whole", &self.block(&vectors.whole, 1)?);
        self.partial = true;
        context.insert("tail", &self.block(&vectors.tail, 1)?);
        self.partial = false;
        templates::render("vectors", &context)
    }

    /// The name of an accumulator's type, and the local arrays that it takes, each after a comma.
    fn accumulator(&mut self, variable: Variable) -> (String, String) {
        let (accumulator, swaps) =
            self.kernel.variables[variable].as_accumulator().expect("it was declared as one");
        let swaps = swaps.iter().map(|&swap| format!(", {}", &self.names[swap])).collect();
        (self.helpers.accumulator(accumulator), swaps)
    }

    /// A pointer to an accumulator, which in a strip is the present vector's.
    fn state(&mut self, variable: Variable) -> String {
        let name = &self.names[variable];
        let Declaration::Accumulators { present, .. } = &self.kernel.variables[variable] else {
            return format!("&{name}");
        };
        format!("&{name}[{}].state", bare(&self.index(present)))
    }

    /// The expression, where it needs no brackets.
    fn bare(&mut self, expr: &Expr) -> String {
        bare(&self.expr(expr)).to_owned()
    }

    /// The expression, binding as tightly as a name.
    fn expr(&mut self, expr: &Expr) -> String {
        self.helpers.note(expr.of().dtype);
        match expr {
            Expr::Constant(value) => literal(*value),
            Expr::Value(variable, _) => self.names[*variable].to_owned(),
            Expr::Splat(scalar, _) => {
                format!("({})({})", expr.of().spelt(), self.bare(scalar))
            }
            Expr::Bounded { x, bound, greater } => {
                let text = self.expr(x);
                self.helpers.bounded(*greater, x.of(), &text, *bound)
            }
            Expr::Map(op, of, args) => {
                // Arithmetic widens a scalar by itself, which reads better.
                let widens = of.dtype.is_float()
                    && matches!(op, MapOp::Add | MapOp::Sub | MapOp::Mul | MapOp::Div);
                let texts = args.iter().map(|arg| {
                    if widens && let Expr::Splat(scalar, _) = arg {
                        self.expr(scalar)
                    } else {
                        self.expr(arg)
                    }
                });
                let texts: Vec<String> = texts.collect();
                self.helpers.operation(*op, args[args.len() - 1].of(), *of, &texts)
            }
            Expr::Index(index) if self.kernel.index == DType::I64 => self.lanes(index),
            Expr::Index(index) => {
                format!("convert_{}({})", expr.of().spelt(), bare(&self.lanes(index)))
            }
            Expr::Negative(index) => format!(
                "({})",
                expr.of().with(self.kernel.index).truth(&format!("{} < 0", self.lanes(index)))
            ),
            Expr::Search { sorted, length, side, value } => {
                let text = self.bare(value);
                self.search((*sorted, length), *side, (&text, value.of()))
            }
            Expr::Load(from) => self.load(from),
            Expr::Finish(variable, _) => {
                let (kind, swaps) = self.accumulator(*variable);
                format!("{kind}_finish({}{swaps})", self.state(*variable))
            }
            Expr::Scan(variable, element, position) => {
                let ((kind, swaps), element) = (self.accumulator(*variable), self.bare(element));
                format!(
                    "{kind}_feed({}, {element}, {}{swaps})",
                    self.state(*variable),
                    self.index(position)
                )
            }
        }
    }
}
