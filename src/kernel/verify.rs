//! Checks a kernel by itself: scopes, types, that it writes what it says, and that every work-item
//! reaches each barrier.

use rustc_hash::FxHashSet;

use super::uses::{Use, walk};
use super::{
    Access, Count, Declaration, Expr, Kernel, Mapping, Memory, Pattern, Statement, Variable,
};
use crate::index::{Var, VarSet};
use crate::machine::held_type;
use crate::schedule::Method;
use crate::stage::{Verdict, require};

/// What surrounds a list of statements.
#[derive(Clone, Copy, Default)]
struct Scope {
    vars: VarSet,
    /// Whether only some lanes may be real.
    partial: bool,
    /// Whether only some work-items may get here.
    divergent: bool,
}

impl Kernel {
    pub fn verify(&self) -> Verdict {
        let given = match &self.mapping {
            Mapping::Ranges { first, last, .. } => [*first, *last],
            Mapping::WorkGroups { counters, .. } => [counters.task, counters.member],
        };
        let scope = Scope { vars: VarSet::from(&given[..]) | self.lane, ..Scope::default() };
        let outside =
            self.variables.iter().filter(|(_, declared)| declared.storage().1 != Memory::Private);
        self.verify_block(&self.body, scope, &mut outside.map(|(id, _)| id).collect())?;

        let mut written = FxHashSet::default();
        walk(&self.body, &mut |statement| {
            if let Statement::Store { to, .. } = statement {
                written.insert(to.array);
            } else if let Statement::Scatter { buffer, .. } = statement {
                written.insert(*buffer);
            } else if let Statement::Call(call) = statement {
                written.extend(call.buffers.last());
            } else if let Statement::Transpose(rows) = statement {
                written.extend(rows.written.then_some(rows.buffer));
            }
        });
        self.buffers().try_for_each(|(id, buffer)| match written.contains(&id) {
            true => require(buffer.written, || format!("{id} is written, and is an input")),
            // In the place of an input, every element may be there already.
            false => {
                require(!buffer.written || buffer.aliased, || format!("{id} is never written"))
            }
        })
    }

    fn verify_block(
        &self,
        statements: &[Statement],
        mut scope: Scope,
        declared: &mut FxHashSet<Variable>,
    ) -> Verdict {
        let mut own = Vec::new();
        for statement in statements {
            let mut verdict = self.verify_statement(statement, scope);
            statement.visit(&mut |part| {
                verdict = std::mem::replace(&mut verdict, Ok(()))
                    .and_then(|()| self.verify_use(part, scope, declared))
            });
            verdict?;
            let with = |var: Var| {
                require(!scope.vars.contains(var), || format!("{var} is defined twice"))?;
                Ok::<_, String>(Scope { vars: scope.vars | var, ..scope })
            };
            use Statement::*;
            match statement {
                Begin(variable)
                    if matches!(self.variables[*variable], Declaration::Accumulators { .. }) =>
                {
                    self.verify_use(Use::Variable(*variable), scope, declared)?
                }
                Let(variable, _)
                | Mutable(variable, _)
                | Array { array: variable, .. }
                | Accumulators(variable)
                | Writer(variable)
                | Begin(variable) => {
                    require(declared.insert(*variable), || {
                        format!("{variable} is declared twice")
                    })?;
                    own.push(*variable);
                }
                Define(var, _) | Check { var, .. } => scope = with(*var)?,
                Loop { var, body, .. } => self.verify_block(body, with(*var)?, declared)?,
                Vectors(vectors) => {
                    let mut inside = with(vectors.var)?;
                    if let Some(overlap) = &vectors.overlap {
                        inside.vars = inside.vars | overlap.counter;
                    }
                    self.verify_block(&vectors.whole, inside, declared)?;
                    self.verify_block(&vectors.tail, Scope { partial: true, ..inside }, declared)?;
                }
                When(conditions, body) => {
                    let divergent = scope.divergent || !conditions.is_empty();
                    self.verify_block(body, Scope { divergent, ..scope }, declared)?;
                }
                IfAny(_, body) => {
                    self.verify_block(body, Scope { divergent: true, ..scope }, declared)?
                }
                Repeat(repeat) => {
                    self.verify_block(&repeat.body, Scope { divergent: true, ..scope }, declared)?
                }
                Partial(_, body) => {
                    self.verify_block(body, Scope { partial: true, ..scope }, declared)?
                }
                Assign(..)
                | Feed { .. }
                | FeedFactors { .. }
                | EndRound(_)
                | Store { .. }
                | Scatter { .. }
                | Call(_)
                | Prefetch { .. }
                | Flush { .. }
                | Transpose(_)
                | Multiply(_)
                | GroupMultiply(_)
                | FoldChains(_)
                | Barrier => {}
            }
        }
        own.iter().for_each(|variable| _ = declared.remove(variable));
        Ok(())
    }

    fn verify_statement(&self, statement: &Statement, scope: Scope) -> Verdict {
        use Statement::*;
        let takes = |into: Variable, element: &Expr| {
            let wanted =
                self.variables[into].as_accumulator().map(|(accumulator, _)| accumulator.of);
            require(wanted == Some(element.of()), || format!("{into} is fed another type"))
        };
        match statement {
            Let(variable, expr) | Mutable(variable, expr) | Assign(variable, expr) => {
                require(self.variables[*variable] == Declaration::Value(expr.of()), || {
                    format!("{variable} is given another type")
                })
            }
            Feed { into, element, count, .. } => {
                require(*count != Count::Partial || scope.partial, || {
                    format!("{into} is fed no count of lanes")
                })?;
                takes(*into, element)
            }
            FeedFactors { into, factors, .. } => {
                factors.iter().try_for_each(|factor| takes(*into, factor))
            }
            // A store rounds a 16-bit float itself.
            Store { to, element } => {
                let (from, into) = (element.of(), to.of);
                require(
                    from.lanes == into.lanes && held_type(from.dtype) == held_type(into.dtype),
                    || format!("{} is stored from another type", to.array),
                )
            }
            Scatter { buffer, offsets, element, .. } => {
                let (of, dtype) = (element.of(), self.variables[*buffer].storage().0);
                require(
                    dtype.promote(of.dtype) == Some(of.dtype) && of.lanes == offsets.lanes,
                    || format!("{buffer} is scattered another type"),
                )
            }
            Call(call) if matches!(call.method, Method::GroupSort { members: 2.., .. }) => {
                all_arrive(scope)
            }
            Check { .. } => require(self.checks, || "a check has no fault buffer".to_owned()),
            Barrier | EndRound(_) | GroupMultiply(_) => all_arrive(scope),
            Define(..)
            | Call(_)
            | Array { .. }
            | Accumulators(_)
            | Begin(_)
            | Prefetch { .. }
            | Writer(_)
            | Flush { .. }
            | Transpose(_)
            | Multiply(_)
            | FoldChains(_)
            | Loop { .. }
            | Vectors(_)
            | Repeat(_)
            | When(..)
            | IfAny(..)
            | Partial(..) => Ok(()),
        }
    }

    fn verify_use(&self, part: Use, scope: Scope, declared: &FxHashSet<Variable>) -> Verdict {
        match part {
            Use::Variable(variable) => {
                require(declared.contains(&variable), || format!("{variable} is out of scope"))
            }
            Use::Index(index) => {
                require(scope.vars.covers(index.vars()), || format!("{index} is out of scope"))
            }
            Use::Access(Access { array, of, pattern }) => {
                let lanes_suit = matches!(pattern, Pattern::Element(_)) == (of.lanes == 1)
                    || matches!(pattern, Pattern::Buffered { .. });
                let typed = self.variables[*array].storage().0 == of.dtype;
                require(typed && lanes_suit && (scope.partial || !pattern.is_partial()), || {
                    format!("an access does not suit {array}")
                })
            }
            Use::Expr(Expr::Value(variable, of)) => {
                require(self.variables[*variable] == Declaration::Value(*of), || {
                    format!("{variable} is taken for another type")
                })
            }
            Use::Expr(Expr::Map(op, of, args)) => {
                require(args.iter().all(|arg| arg.of().lanes == of.lanes), || {
                    format!("the operands of `{}` differ in lanes", op.name())
                })
            }
            Use::Expr(Expr::Splat(x, _)) => {
                require(x.of().lanes == 1, || "a vector is spread over lanes".to_owned())
            }
            Use::Expr(Expr::Finish(variable, _) | Expr::Scan(variable, ..)) => {
                match self.variables[*variable].as_accumulator() {
                    None => Err(format!("{variable} is no accumulator")),
                    Some((_, [])) => Ok(()),
                    Some(_) => all_arrive(scope),
                }
            }
            Use::Expr(
                Expr::Constant(_)
                | Expr::Bounded { .. }
                | Expr::Index(_)
                | Expr::Negative(_)
                | Expr::Search { .. }
                | Expr::Load(_),
            ) => Ok(()),
        }
    }
}

fn all_arrive(scope: Scope) -> Verdict {
    require(!scope.divergent, || "some work-items may miss a barrier".to_owned())
}

#[cfg(test)]
mod tests;
