//! Lowers a strip: its loops down the rows go outside, and each segment between them gets a vector
//! loop. What one segment leaves for another waits in arrays, with a place for each vector.

use std::ops::Range;

use super::access::Room;
use super::{Lowering, Vector};
use crate::index::Index;
use crate::kernel::{Access, Declaration, Expr, Memory, Statement};
use crate::region::Inst;
use crate::schedule::{Item, Loop, Operation, segments};

#[derive(Clone)]
pub(super) struct Strip<'a> {
    columns: &'a Loop,
    start: Index,
    end: Index,
    pub vectors: usize,
    /// Where the present vector is within it, in elements.
    pub column: Index,
}

impl<'a> Lowering<'a> {
    pub(super) fn strips(&mut self, columns: &'a Loop, first: Index, last: Index) -> Statement {
        let (var, width) = (self.strip_number, columns.strip * columns.lanes);
        let start = Index::from(var) * width + &first;
        let end = self.space.min(start.clone() + width as i64, &last);
        let column = Index::from(self.counter) - &start;
        self.scope.strip = Some(Strip { columns, start, end, vectors: columns.strip, column });
        let body = self.strip_block(&columns.body);
        self.scope.strip = None;
        let length = last - first;
        let end = self.space.div(&(length + (width as i64 - 1)), &width.into());
        Statement::Loop { var, start: Index::default(), end, unrolled: false, body }
    }

    fn strip(&self) -> &Strip<'a> {
        self.scope.strip.as_ref().expect("a strip is being lowered")
    }

    /// Does something outside the segments as if for a whole vector.
    fn for_any_vector<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let Loop { var, lanes, .. } = *self.strip().columns;
        self.scope.vector = Some(Vector { var, lanes, partial: false });
        let result = work(self);
        self.scope.vector = None;
        result
    }

    fn strip_block(&mut self, items: &'a [Item]) -> Vec<Statement> {
        let mut out = Vec::new();
        let spans = self.for_any_vector(|this| this.open_spans(items, &mut out));
        for (place, segment) in segments(items) {
            let end = place + segment.len();
            self.segment(items, place..end, &spans, &mut out);
            if let Some(rows) = items.get(end).and_then(Item::as_loop) {
                let (start, end, body) =
                    (rows.start.clone(), rows.end.clone(), self.strip_block(&rows.body));
                out.push(Statement::Loop { var: rows.var, start, end, unrolled: false, body });
            }
        }
        self.scope.transposed.open.truncate(spans.start);
        out
    }

    fn segment(
        &mut self,
        items: &'a [Item],
        places: Range<usize>,
        spans: &Range<usize>,
        out: &mut Vec<Statement>,
    ) {
        let (tree, uses, Strip { columns, start, end, .. }) =
            (self.tree, self.uses(items), self.strip().clone());
        let carried = tree.carried(columns.var, &items[places.clone()], &items[places.end..]);
        let is_uniform = |place: &usize| matches!(items[*place], Item::Compute(id) if !tree.free[id].contains(columns.var));
        let (uniform, varying): (Vec<usize>, Vec<usize>) = places.clone().partition(is_uniform);
        uniform.into_iter().for_each(|place| self.item(&items[place..], &uses, out));
        let carries = |item: &Item| matches!(item, Item::Begin(id) if carried.states.contains(id));
        for &place in varying.iter().filter(|&&place| carries(&items[place])) {
            self.for_any_vector(|this| this.declare_carried(&items[place..], out));
        }
        let kept: Vec<_> = carried.values.iter().map(|&id| (id, self.room_for(id, out))).collect();

        let vectors = self.vector_loop(columns, start, end, |this| {
            let before = places.start.checked_sub(1);
            let mut body =
                before.map_or(Vec::new(), |place| this.transpositions(spans, place, true));
            for &place in &varying {
                body.extend(this.transpositions(spans, place, false));
                if let Item::Begin(id) = items[place]
                    && carries(&items[place])
                {
                    body.extend(this.empty_carried(id));
                } else {
                    this.item(&items[place..], &uses, &mut body);
                }
                body.extend(this.transpositions(spans, place, true));
            }
            body.extend(this.transpositions(spans, places.end, false));
            body.extend(kept.iter().map(|(id, to)| Statement::Store {
                element: this.value(*id).spread(columns.lanes),
                to: to.clone(),
            }));
            if !columns.overlaps && !body.is_empty() {
                body.insert(0, Statement::Define(this.counter, columns.var.into()));
            }
            body
        });
        out.extend((!vectors.whole.is_empty()).then_some(Statement::Vectors(vectors)));
        kept.into_iter().for_each(|(id, place)| self.inline(id, Expr::Load(place), 0));
    }

    /// Declares the array that carries a value, and returns the present vector's place in it.
    fn room_for(&mut self, id: Inst, out: &mut Vec<Statement>) -> Access {
        let (inst, Strip { columns, vectors, column, .. }) =
            (&self.tree.schedule.insts[id], self.strip().clone());
        let (dtype, length, memory) = (inst.dtype, vectors * columns.lanes, Memory::Private);
        let array = self.variables.declare(
            inst.value,
            "strip",
            Declaration::Array { dtype, length, memory, form: None },
        );
        out.push(self.declare_array(array, length, None));
        self.for_any_vector(|this| this.access(array, &(column + this.lane), Room::Padded))
    }

    /// Declares what the first of the items begins, once for each vector.
    fn declare_carried(&mut self, items: &[Item], out: &mut Vec<Statement>) {
        let (Item::Begin(id), Strip { columns, vectors, column, .. }) =
            (&items[0], self.strip().clone())
        else {
            unreachable!("only what is begun has a state")
        };
        if let Operation::Fill { length, combine, .. } = &self.tree.schedule.insts[*id].op {
            return out.extend(self.begin_array(*id, length, *combine, vectors));
        }
        self.begin_accumulator(*id, items);
        let (variable, accumulator) = (self.accumulators[id], self.accumulator(*id));
        let present = self.space.div(&column, &columns.lanes.into());
        let padded = accumulator.bytes() >= 1024;
        self.variables.declarations[variable] =
            Declaration::Accumulators { accumulator, count: vectors, present, padded };
        out.push(Statement::Accumulators(variable));
    }

    /// Empties the present vector's accumulator. An array needs nothing.
    fn empty_carried(&self, id: Inst) -> Option<Statement> {
        self.accumulators.get(&id).map(|&variable| Statement::Begin(variable))
    }
}
