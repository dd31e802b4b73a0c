//! Works out how an index moves across the lanes of a vector.

use kfuse_ir::DType;

use super::lower::Lowering;
use super::state::Array;
use super::{Access, Lanes, Memory, Pattern, Type};
use crate::fuse::{Inst, ValueId};
use crate::index::{Index, VarSet};

impl Lowering<'_> {
    pub fn lanes(&self, index: &Index) -> Lanes {
        let Some(vector) = self.vector else {
            return Lanes { index: index.clone(), varying: VarSet::default(), lanes: 1 };
        };
        let index =
            self.space.substitute(index, vector.var, &(Index::from(vector.var) + self.lane));
        let varying = index.vars() & (self.varying | self.lane);
        Lanes { lanes: if varying.is_empty() { 1 } else { vector.lanes }, index, varying }
    }

    fn access(&self, array: &str, memory: Memory, dtype: DType, offset: &Index) -> Access {
        let spread = self.lanes(offset);
        let of = Type { dtype, lanes: spread.lanes };
        let pattern = match spread.index.stride(self.lane) {
            Some(stride) if VarSet::from(self.lane).covers(spread.varying) => {
                Pattern::Strided(spread.index - Index::from(self.lane) * &stride, stride)
            }
            _ => Pattern::Scattered(spread),
        };
        // In a work-group, each whole vector begins at a multiple of its lanes.
        let aligned = self.counters.is_some()
            && memory == Memory::Global
            && self.vector.is_some_and(|vector| {
                offset.stride(vector.var).is_some_and(|stride| stride.is(1))
                    && (offset.clone() - vector.var).is_multiple(vector.lanes)
            });
        Access {
            array: array.to_owned(),
            memory,
            aligned,
            of,
            pattern,
            partial: of.lanes > 1 && self.vector.is_some_and(|v| v.partial),
        }
    }

    pub fn in_memory(&self, value: ValueId, offset: &Index) -> Access {
        let buffer = self.buffer(value);
        match self.turned(value, offset).zip(self.vector) {
            Some(((array, position), vector)) => self.access(
                array,
                Memory::Private,
                buffer.dtype,
                &(position * vector.lanes + self.lane),
            ),
            None => self.access(&buffer.name, Memory::Global, buffer.dtype, offset),
        }
    }

    pub fn in_array(&self, array: Inst, position: &Index) -> Access {
        let Array { name, lanes, memory, by_step } = &self.arrays[&array];
        let step = self.counters.filter(|_| *by_step).map(|counters| Index::from(counters.step));
        let position = step.as_ref().unwrap_or(position);
        let dtype = self.schedule.nest.insts[array].dtype;
        if *lanes == 1 {
            return self.access(name, *memory, dtype, position);
        }
        // Each lane has a row of its own, and spare lanes have room too.
        let access = self.access(name, *memory, dtype, &(position.clone() * *lanes + self.lane));
        let own_lanes = matches!(&access.pattern, Pattern::Strided(_, stride) if stride.is(1));
        Access { partial: access.partial && !own_lanes, ..access }
    }
}
