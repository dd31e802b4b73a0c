//! Visits what a statement is made of.

use super::{Access, Block, Expr, Kernel, Pattern, Rows, Statement, Variable};
use crate::index::Index;

#[derive(Clone, Copy)]
pub(super) enum Use<'a> {
    Variable(Variable),
    Index(&'a Index),
    Access(&'a Access),
    Expr(&'a Expr),
}

impl Statement {
    /// Visits what it uses at every depth of its expressions, but nothing in its bodies.
    pub(super) fn visit<'a>(&'a self, visit: &mut impl FnMut(Use<'a>)) {
        let blocks = |operands: &'a [Block; 2]| {
            operands
                .iter()
                .flat_map(|block| [Use::Variable(block.array), Use::Index(&block.offset)])
        };
        let mut each =
            |uses: &mut dyn Iterator<Item = Use<'a>>| uses.for_each(|part| part.visit(visit));
        let mut all = |uses: &[Use<'a>]| each(&mut uses.iter().copied());
        match self {
            Statement::Array { .. }
            | Statement::Accumulators(_)
            | Statement::Writer(_)
            | Statement::Begin(_)
            | Statement::Barrier => {}
            Statement::Assign(variable, expr) => all(&[Use::Variable(*variable), Use::Expr(expr)]),
            Statement::Repeat(repeat) => each(&mut repeat.condition.iter().map(Use::Expr)),
            Statement::Let(_, expr)
            | Statement::Mutable(_, expr)
            | Statement::IfAny(expr, _)
            | Statement::Check { index: expr, .. } => all(&[Use::Expr(expr)]),
            Statement::Define(_, index) | Statement::Partial(index, _) => all(&[Use::Index(index)]),
            Statement::Feed { into, element, position, .. } => {
                all(&[Use::Variable(*into), Use::Expr(element), Use::Index(position)])
            }
            Statement::FeedFactors { into, factors, position } => {
                all(&factors.each_ref().map(Use::Expr));
                all(&[Use::Variable(*into), Use::Index(position)])
            }
            Statement::EndRound(accumulator) => all(&[Use::Variable(*accumulator)]),
            Statement::Store { to, element } => all(&[Use::Access(to), Use::Expr(element)]),
            Statement::Scatter { buffer, offsets, element, .. } => {
                all(&[Use::Variable(*buffer), Use::Index(&offsets.index), Use::Expr(element)])
            }
            Statement::Call(call) => {
                each(&mut call.buffers.iter().chain(&call.scratch).copied().map(Use::Variable))
            }
            Statement::Prefetch { buffer, offset, row } => {
                all(&[Use::Variable(*buffer), Use::Index(offset)]);
                row.iter().for_each(|(index, _)| all(&[Use::Expr(index)]))
            }
            Statement::Flush { writer, buffer } => all(&[*writer, *buffer].map(Use::Variable)),
            Statement::Transpose(rows) => {
                all(&[rows.array, rows.buffer].map(Use::Variable));
                all(&[&rows.position, &rows.length].map(Use::Index));
                match &rows.rows {
                    Rows::Even { first, .. } => all(&[Use::Index(first)]),
                    Rows::Anywhere { starts, ahead } => {
                        all(&[&starts.index, &ahead.index].map(Use::Index))
                    }
                }
            }
            Statement::Multiply(step) => {
                all(&[&step.rows, &step.columns, &step.depth, &step.block].map(Use::Index));
                each(&mut blocks(&step.operands).chain([Use::Variable(step.tile)]))
            }
            Statement::GroupMultiply(step) => {
                all(&[Use::Variable(step.tile), Use::Index(&step.depth)]);
                each(&mut blocks(&step.operands).chain(step.columns.iter().map(Use::Index)))
            }
            Statement::FoldChains(fold) => {
                all(&[fold.tile, fold.stack].map(Use::Variable));
                all(&[&fold.rows, &fold.columns, &fold.block].map(Use::Index))
            }
            Statement::Loop { start, end, .. } => all(&[start, end].map(Use::Index)),
            Statement::Vectors(vectors) => all(&[&vectors.start, &vectors.end].map(Use::Index)),
            Statement::When(pairs, _) => {
                pairs.iter().for_each(|(a, b)| all(&[a, b].map(Use::Index)))
            }
        }
    }

    /// The lists of statements right inside it.
    pub(super) fn bodies(&self) -> [&[Statement]; 2] {
        use Statement::*;
        match self {
            Loop { body, .. } | When(_, body) | IfAny(_, body) | Partial(_, body) => [body, &[]],
            Vectors(vectors) => [&vectors.whole, &vectors.tail],
            Repeat(repeat) => [&repeat.body, &[]],
            Let(..)
            | Mutable(..)
            | Assign(..)
            | Define(..)
            | Check { .. }
            | Array { .. }
            | Accumulators(_)
            | Begin(_)
            | Feed { .. }
            | FeedFactors { .. }
            | EndRound(_)
            | Store { .. }
            | Scatter { .. }
            | Call(_)
            | Prefetch { .. }
            | Writer(_)
            | Flush { .. }
            | Transpose(_)
            | Multiply(_)
            | GroupMultiply(_)
            | FoldChains(_)
            | Barrier => [&[], &[]],
        }
    }
}

impl Kernel {
    /// Whether work-items wait for one another anywhere in the statements.
    pub fn has_barrier(&self, statements: &[Statement]) -> bool {
        let exchanges = |variable: &Variable| {
            self.variables[*variable].as_accumulator().is_some_and(|(_, swaps)| !swaps.is_empty())
        };
        let mut found = false;
        walk(statements, &mut |statement| {
            use Statement::{Barrier, EndRound, GroupMultiply};
            found |= matches!(statement, Barrier | EndRound(_) | GroupMultiply(_));
            statement.visit(&mut |part| {
                if let Use::Expr(Expr::Finish(variable, _) | Expr::Scan(variable, ..)) = part {
                    found |= exchanges(variable);
                }
            });
        });
        found
    }
}

/// Calls `visit` with every statement at every depth.
pub(super) fn walk<'a>(statements: &'a [Statement], visit: &mut impl FnMut(&'a Statement)) {
    for statement in statements {
        visit(statement);
        statement.bodies().into_iter().for_each(|body| walk(body, visit));
    }
}

impl<'a> Use<'a> {
    fn visit(self, visit: &mut impl FnMut(Use<'a>)) {
        visit(self);
        let mut all = |uses: &[Use<'a>]| uses.iter().for_each(|part| part.visit(visit));
        match self {
            Use::Variable(_) | Use::Index(_) | Use::Expr(Expr::Constant(_)) => {}
            Use::Access(access) => {
                all(&[Use::Variable(access.array), Use::Index(access.pattern.index())]);
                if let Pattern::Mostly { first, last, .. } = &access.pattern {
                    all(&[first, last].map(Use::Index));
                }
            }
            Use::Expr(Expr::Value(variable, _) | Expr::Finish(variable, _)) => {
                all(&[Use::Variable(*variable)])
            }
            Use::Expr(Expr::Splat(x, _) | Expr::Bounded { x, .. }) => all(&[Use::Expr(x)]),
            Use::Expr(Expr::Map(_, _, args)) => args.iter().for_each(|arg| all(&[Use::Expr(arg)])),
            Use::Expr(Expr::Index(lanes) | Expr::Negative(lanes)) => {
                all(&[Use::Index(&lanes.index)])
            }
            Use::Expr(Expr::Search { sorted, value, .. }) => {
                all(&[Use::Variable(*sorted), Use::Expr(value)])
            }
            Use::Expr(Expr::Load(access)) => all(&[Use::Access(access)]),
            Use::Expr(Expr::Scan(scan, x, position)) => {
                all(&[Use::Variable(*scan), Use::Expr(x), Use::Index(position)])
            }
        }
    }
}
