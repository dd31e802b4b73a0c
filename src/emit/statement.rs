//! Prints statements and expressions.

use std::collections::BTreeMap;

use kfuse_ir::op::MapOp;
use kfuse_ir::{DType, Result};
use tera::context;

use super::types::{held, literal};
use super::{Printer, templates};
use crate::index::{Index, Var};
use crate::kernel::{Count, Expr, Form, Statement, Vectors};
use crate::schedule::Sharing;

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
    /// The kernel's statements, after those that find the work-item's share.
    pub(super) fn body(&mut self) -> Result<String> {
        let kernel = self.kernel;
        let mut context =
            context! { code => &self.block(&kernel.body, 0)?, X => held(kernel.index) };
        match &kernel.sharing {
            Sharing::Ranges(share) => {
                context.insert(
                    "large",
                    &kernel.streams.as_ref().map(|excess| self.dim(excess)).unwrap_or_default(),
                );
                context.insert("points", &self.dim(&share.points));
                context.insert("grain", &share.grain);
                templates::render("share", &context)
            }
            Sharing::Teams(crew) => {
                let mut locals = BTreeMap::new();
                let swaps = kernel.swaps.iter().map(|of| {
                    (format!("swap_{}", held(of.dtype)), of.dtype, of.lanes * crew.group)
                });
                for (name, dtype, length) in kernel.locals.iter().cloned().chain(swaps) {
                    let longest = &mut locals.entry(name).or_insert((held(dtype), 0)).1;
                    *longest = length.max(*longest);
                }
                let narrowed =
                    self.sizes.iter().filter(|_| kernel.index != DType::I64).map(|size| &size.1);
                context.insert("locals", &locals.into_iter().collect::<Vec<_>>());
                context.insert("sizes", &narrowed.collect::<Vec<_>>());
                context.insert("group", &crew.group);
                context.insert("team", &crew.team);
                templates::render("teams", &context)
            }
        }
    }

    /// The statements, each line but the first indented by `indent` levels.
    fn block(&mut self, statements: &[Statement], indent: usize) -> Result<String> {
        let lines = statements
            .iter()
            .map(|statement| self.statement(statement))
            .collect::<Result<Vec<_>>>()?;
        Ok(lines.join("\n").replace('\n', &format!("\n{}", "    ".repeat(indent))))
    }

    fn statement(&mut self, statement: &Statement) -> Result<String> {
        Ok(match statement {
            Statement::Let(name, expr) => {
                format!("const {} {name} = {};", expr.of().spelt(), bare(&self.expr(expr)))
            }
            Statement::Array { name, dtype, length, initial } => {
                self.helpers.note(*dtype);
                let initial = initial.map(literal).unwrap_or_default();
                templates::render(
                    "array",
                    &context! { name => name, S => held(*dtype), length => length, initial => &initial },
                )?
            }
            Statement::Begin(state) => {
                let (kind, name) = (self.helpers.state(state.kind), &state.name);
                format!("{kind} {name};\n{kind}_begin(&{name});")
            }
            Statement::Feed { state, element: Expr::Map(_, _, factors), position, .. }
                if state.kind.form == Form::Chain =>
            {
                let (kind, name) = (self.helpers.state(state.kind), &state.name);
                let [a, b] = [0, 1].map(|side| bare(&self.expr(&factors[side])).to_owned());
                format!("{kind}_feed(&{name}, {a}, {b}, {});", self.index(position))
            }
            Statement::Feed { state, element, position, count } => {
                let (kind, name, element) =
                    (self.helpers.state(state.kind), &state.name, self.expr(element));
                let (element, position) = (bare(&element), self.index(position));
                match count {
                    Count::All => format!("{kind}_feed(&{name}, {element}, {position});"),
                    Count::Tail => {
                        format!("{kind}_feed_some(&{name}, {element}, {position}, count);")
                    }
                    Count::First => format!("{kind}_feed_some(&{name}, {element}, {position}, 1);"),
                }
            }
            Statement::Store { to, element, stream } => {
                let element = self.expr(element);
                self.store(to, &element, *stream)
            }
            Statement::Check { var, index, site } => {
                let of = index.of();
                let check = self.helpers.define(
                    "check",
                    format!("check_{}", of.tag()),
                    of,
                    |_, context| context.insert("signed", &of.dtype.is_signed()),
                );
                let (length, count) =
                    (self.dim(self.kernel.space.extent(*var)), self.count(of.lanes));
                let arguments = format!(
                    "{}, {length}, {count}, fault, {}",
                    bare(&self.expr(index)),
                    site.as_u32() + 1
                );
                format!(
                    "const {} {} = {check}({arguments});",
                    of.with(self.kernel.index).spelt(),
                    self.var(*var)
                )
            }
            Statement::Prefetch(array, offset) => {
                format!("KF_PREFETCH({array}, {});", self.index(offset))
            }
            Statement::Multiply(multiply) => self.multiply(multiply),
            Statement::Turn(turn) => self.turn(turn),
            Statement::Loop { var, start, end, unroll, body } => {
                let mut context = self.header(*var, start, end);
                context.insert("unroll", unroll);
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
            Statement::Partial(count, body) => {
                let count =
                    format!("const {} count = {};", held(self.kernel.index), self.index(count));
                self.partial = true;
                let code = self.block(body, 0)?;
                self.partial = false;
                format!("{count}\n{code}")
            }
            Statement::EndRound(state) => format!(
                "{}_end_round(&{}{});",
                self.helpers.state(state.kind),
                state.name,
                self.helpers.swaps(state.kind)
            ),
            Statement::Barrier => templates::render("barrier", &context! {})?,
            Statement::Vectors(vectors) => self.vectors(vectors)?,
        })
    }

    fn header(&mut self, var: Var, start: &Index, end: &Index) -> tera::Context {
        context! { i => &self.var(var), start => &self.index(start), end => &self.index(end), X => held(self.kernel.index) }
    }

    fn vectors(&mut self, vectors: &Vectors) -> Result<String> {
        let mut context = self.header(vectors.var, &vectors.start, &vectors.end);
        context.insert("lanes", &vectors.lanes);
        context.insert("unroll", &vectors.unroll);
        context.insert("trips", &self.index(&(vectors.end.clone() - &vectors.start)));
        context.insert("whole", &self.block(&vectors.whole, 1)?);
        self.partial = true;
        context.insert("partial", &self.block(vectors.partial.as_deref().unwrap_or_default(), 1)?);
        self.partial = false;
        templates::render("vectors", &context)
    }

    /// The expression, binding as tightly as a name.
    fn expr(&mut self, expr: &Expr) -> String {
        self.helpers.note(expr.of().dtype);
        match expr {
            Expr::Constant(value) => literal(*value),
            Expr::Name(name, _) => name.clone(),
            Expr::Splat(scalar, _) => {
                format!("({})({})", expr.of().spelt(), bare(&self.expr(scalar)))
            }
            Expr::Map(op @ (MapOp::Max | MapOp::Min), of, args)
                if let Some(bound) = args[1]
                    .constant()
                    .filter(|bound| bound.dtype().is_float() && !bound.is_nan()) =>
            {
                let x = self.expr(&args[0]);
                self.helpers.bounded(*op, *of, &x, bound)
            }
            Expr::Map(op, of, args) => {
                // Arithmetic widens a scalar by itself, which reads better.
                let widens = of.dtype.is_float()
                    && matches!(op, MapOp::Add | MapOp::Sub | MapOp::Mul | MapOp::Div);
                let texts = args.iter().map(|arg| match arg {
                    Expr::Splat(scalar, _) if widens => self.expr(scalar),
                    _ => self.expr(arg),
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
            Expr::Load(from) => self.load(from),
            Expr::Finish(state) => {
                format!(
                    "{}_finish(&{}{})",
                    self.helpers.state(state.kind),
                    state.name,
                    self.helpers.swaps(state.kind)
                )
            }
            Expr::Scan(state, element, position) => {
                let kind = self.helpers.state(state.kind);
                format!(
                    "{kind}_feed(&{}, {}, {}{})",
                    state.name,
                    bare(&self.expr(element)),
                    self.index(position),
                    self.helpers.swaps(state.kind)
                )
            }
        }
    }
}
