//! Turns a position in a view into one in its operand.

use kfuse_ir::Dim;
use kfuse_ir::op::{Fill, View};

use super::{Index, Space, reshaped_groups};

impl Space {
    /// The position in the operand, of shape `from`, that a view of shape `to` reads. That of a
    /// broadcast still has the view's axes.
    pub fn viewed(&self, view: &View, position: &[Index], to: &[Dim], from: &[Dim]) -> Vec<Index> {
        let mut at = position.to_vec();
        match view {
            View::Reshape => {
                let each = reshaped_groups(to, from).into_iter().flat_map(|(axes, source)| {
                    let offset = self.rejoin(Index::offset(&position[axes.clone()], &to[axes]));
                    self.unravel(offset, &from[source])
                });
                return each.collect();
            }
            View::Broadcast => {}
            View::Strided { start, strides } => {
                let steps = at.into_iter().zip(strides).map(|(i, stride)| i * stride);
                return vec![steps.fold(start.into(), |offset: Index, step| offset + step)];
            }
            View::Transpose(axes) => {
                axes.iter().zip(position).for_each(|(&axis, i)| at[axis] = i.clone())
            }
            View::Slice { axis, start, step, .. } => at[*axis] = at[*axis].clone() * *step + start,
            View::Window { axis, step, dilation } => {
                let within = at.pop().expect("a window has an axis of its own");
                at[*axis] = at[*axis].clone() * *step + within * *dilation;
            }
            View::Roll { axis, shift } => {
                at[*axis] = self.rem(&(at[*axis].clone() - shift), &from[*axis])
            }
            View::Pad { axis, before, fill, .. } => {
                let (i, length) = (at[*axis].clone() - before, &from[*axis]);
                let period = length * 2 - 2;
                at[*axis] = match fill {
                    Fill::Edge => self.clamp(i, length),
                    Fill::Wrap => self.rem(&i, length),
                    Fill::Reflect => {
                        let once = self.is_natural(&(i.clone() + (length - 1)))
                            && self.is_natural(&(Index::from(&period) - &i));
                        let phase =
                            if once { self.max(i.clone(), i * -1) } else { self.rem(&i, &period) };
                        self.min(phase.clone(), Index::from(period) - phase)
                    }
                };
            }
        }
        at
    }
}
