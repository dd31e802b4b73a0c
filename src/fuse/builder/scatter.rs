//! Makes a region run through the contributions of a scatter.

use kfuse_ir::op::Combine;

use super::{At, Operation, RegionBuilder};
use crate::flow::{Flow, ValueId};
use crate::index::{Index, Var, VarSet};
use crate::region::{Instance, Scatter, Store};

impl RegionBuilder {
    /// The domain has these `loops` for the axes of the contributions.
    pub fn scatter(
        &mut self,
        flow: &Flow,
        id: ValueId,
        combine: Combine,
        axis: usize,
        loops: &[Vec<Var>],
    ) {
        let [start, indices, values] = flow[id].args[..] else {
            unreachable!("it has three operands")
        };
        let (at, shape) = (At::from(self.position(loops)), &flow[id].shape);
        let (copies, target) = shape.split_at(shape.len() - at.len());
        let parts = copies.first().and_then(|parts| parts.as_constant()).unwrap_or(1) as usize;
        self.order.follow(VarSet::default(), &loops.concat());
        self.await_stored(flow, start);
        let (index, value) =
            (self.broadcast(flow, indices, &at), self.request(flow, values, at.clone()));

        let var = self.region.space.var(&target[axis]);
        self.order.add_gather(var, self.needs(index));
        let mut add = |op, args| {
            self.positions.push(At::default());
            self.region.insts.push(Instance { op, args, dtype: flow.incoming_type(id), value: id })
        };
        let check = add(Operation::Check(var), vec![index]);
        let inst = add(Operation::Gathered, vec![value, check]);
        let offset = Index::offset(&[&at[..axis], &[var.into()], &at[axis + 1..]].concat(), target);
        self.region.stores.push(Store { value: id, vars: loops.concat(), offset, inst });
        self.region.scatter = Some(Scatter { combine, along: loops[axis].clone(), parts });
        self.region.members.push(id);
        self.shared = VarSet::from(&loops[..axis].concat());
        self.buffers += 1;
    }
}
