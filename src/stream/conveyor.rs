//! Moves batches through a device with memory of its own. While one is computed, the next is
//! copied there and the last is copied back.

use std::ops::Range;

use kfuse_ir::{Result, Tensor, TensorView};

use crate::DeviceTensor;
use crate::runtime::Copier;

/// Some rows, and their inputs or their outputs.
pub type Load<T> = (Range<usize>, Vec<T>);

pub struct Conveyor {
    copier: Copier,
    /// The device holds two batches at a time, so one with more bytes should go alone.
    pub most_bytes: usize,
    uploaded: Option<Load<DeviceTensor>>,
    computed: Option<Load<DeviceTensor>>,
}

impl Conveyor {
    pub fn new(copier: Copier, most_bytes: usize) -> Conveyor {
        Conveyor { copier, most_bytes, uploaded: None, computed: None }
    }

    pub fn is_empty(&self) -> bool {
        self.uploaded.is_none() && self.computed.is_none()
    }

    /// Takes on the `next` batch, has `compute` make the outputs of the one before, and gives those
    /// of the one before that.
    pub fn advance(
        &mut self,
        next: Option<Load<TensorView>>,
        compute: impl FnOnce(&Range<usize>, &[DeviceTensor]) -> Result<Vec<DeviceTensor>>,
    ) -> Result<Option<Load<Tensor>>> {
        let (coming, inputs) = next.unzip();
        let (leaving, outputs) = self.computed.take().unzip();
        let present = self.uploaded.take();
        let work =
            || present.map(|(rows, all)| compute(&rows, &all).map(|x| (rows, x))).transpose();
        let (inputs, outputs, computed) =
            self.copier.beside(&inputs.unwrap_or_default(), outputs.unwrap_or_default(), work)?;
        (self.uploaded, self.computed) = (coming.map(|rows| (rows, inputs)), computed);
        Ok(leaving.map(|rows| (rows, outputs)))
    }
}
