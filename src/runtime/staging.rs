//! The buffers that stand for a call's tensors while it runs.
//!
//! Only here is borrowed host memory given to the driver. A staging that has done so waits for the
//! device before it ends, however it ends, so no command outlives a borrow.

use std::cell::Cell;

use kfuse_ir::bind::Typed;
use kfuse_ir::{DType, Error, ErrorKind, Result, Tensor, byte_count};

use super::byte_range::{Base, ByteRange};
use super::driver::Fault;
use super::host_memory::Address;
use super::loan::{Loan, Span, SpanOffset, Term};
use super::{Buffer, Destination, Device, DeviceTensor, FaultBuffer, FaultDecoder, Source};

/// How host memory reaches the kernels.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Route {
    /// They work on it where it is, if the device can. It is then aligned only for its elements.
    Shared,
    Copied,
}

impl Route {
    /// Where a tensor starts in host memory, if the device can work on it there.
    fn shares(self, device: &Device, tensor: &Source) -> Option<Address> {
        let (byte_range, element) = (tensor.byte_range(), tensor.signature().0.bytes());
        let Base::Host(start) = byte_range.base else { return None };
        (self == Route::Shared && device.can_share(start, byte_range.bytes, element))
            .then_some(start)
    }
}

/// A call's bindings, and the copies that fill and empty them.
pub(crate) struct Staging<'a> {
    device: &'a Device,
    route: Route,
    bindings: Vec<Binding<'a>>,
    loan: Loan<'a>,
    /// Whether the driver has been given host memory.
    has_lent: Cell<bool>,
    /// Whether all work on the bindings has ended.
    at_rest: Cell<bool>,
}

/// The memory that one tensor of the call is bound to.
pub(crate) struct Binding<'a> {
    place: Place<'a>,
    /// Where its contents must end up.
    write_back: Option<ByteRange<'a>>,
    /// The earlier contents of a destination, and where they were.
    backup: Option<(Buffer, ByteRange<'a>)>,
}

enum Place<'a> {
    /// The caller's own bytes, and their place in the loan if they are in host memory.
    Given(ByteRange<'a>, Option<SpanOffset>),
    Own(Buffer),
    /// The place of an earlier binding.
    Same(usize),
    Taken,
}

impl<'a> Staging<'a> {
    /// A staging for these tensors. `bindings` and `spans` are empty, and only save allocating.
    pub fn new(
        device: &'a Device,
        route: Route,
        tensors: impl Iterator<Item = Source<'a>>,
        (bindings, spans): (Vec<Binding<'a>>, Vec<Span>),
    ) -> Staging<'a> {
        let shared =
            tensors.filter_map(|x| Some((route.shares(device, &x)?, x.byte_range().bytes)));
        let loan = Loan::new(device, shared, spans);
        Staging { device, route, bindings, loan, has_lent: false.into(), at_rest: true.into() }
    }

    /// Comes before the first binding. Fewer tensors may be [reached](Self::reaches) afterwards.
    pub fn begin(&mut self, term: Term) {
        self.loan.begin(term);
    }

    /// Ends it, and gives back the room for bindings and spans.
    pub fn into_lists(mut self) -> (Vec<Binding<'a>>, Vec<Span>) {
        self.settle();
        (std::mem::take(&mut self.bindings), self.loan.end())
    }

    fn position(&self, tensor: &Source) -> Option<SpanOffset> {
        let start = self.route.shares(self.device, tensor)?;
        self.loan.find(start, tensor.byte_range().bytes, tensor.signature().0.bytes())
    }

    /// Whether kernels can work on the tensor where it is.
    pub fn reaches(&self, tensor: &Source) -> bool {
        tensor.byte_range().device().is_some() || self.position(tensor).is_some()
    }

    /// Whether the tensor is in host memory, and starts inside a buffer that it shares with another.
    pub fn shifts(&self, tensor: &Source) -> bool {
        self.position(tensor).is_some_and(|position| position.offset > 0)
    }

    /// The strides that kernels see once the source has been [added](Self::add_source).
    pub fn strides<'s>(&self, source: &'s Source) -> Option<&'s [isize]> {
        let is_shared = || self.route.shares(self.device, source).is_some();
        source.strides().filter(|_| is_shared() || !source.is_sparse_on_host())
    }

    /// Adds a binding that kernels only read.
    pub fn add_source(&mut self, source: &Source<'a>) -> Result<()> {
        let (byte_range, (dtype, shape)) = (source.byte_range(), source.signature());
        if self.reaches(source) {
            self.add_given(source)
        } else if self.strides(source).is_some() {
            self.add_buffer(self.device.allocate(byte_range.bytes)?, None);
            self.copy_in(self.locate(self.bindings.len() - 1), byte_range)
        } else {
            self.add_buffer(self.device.allocate(byte_count(dtype, shape)?)?, None);
            self.load(self.bindings.len() - 1, source)
        }
    }

    /// Adds a binding in a destination that kernels [reach](Self::reaches). With `back_up`, it keeps
    /// the present contents for [`restore`](Self::restore).
    pub fn add_destination(&mut self, destination: &'a Destination, back_up: bool) -> Result<()> {
        self.add_given(&destination.source())?;
        if back_up {
            let (byte_range, last) = (destination.byte_range(), self.bindings.len() - 1);
            let backup = self.device.allocate(byte_range.bytes)?;
            self.copy_in((&backup, 0), byte_range)?;
            self.bindings[last].backup = Some((backup, byte_range));
        }
        Ok(())
    }

    /// Adds a binding in a buffer, whose contents [`deliver`](Self::deliver) copies to `write_back`.
    pub fn add_buffer(&mut self, buffer: Buffer, write_back: Option<&'a Destination>) {
        let write_back = write_back.map(Destination::byte_range);
        self.bindings.push(Binding { place: Place::Own(buffer), write_back, backup: None });
    }

    /// Adds a binding that is another name for an earlier one.
    pub fn add_same(&mut self, binding: usize) {
        self.bindings.push(Binding { place: Place::Same(binding), write_back: None, backup: None });
    }

    fn add_given(&mut self, tensor: &Source<'a>) -> Result<()> {
        let position = self.position(tensor);
        if let Some(position) = position {
            self.has_lent.set(true);
            // SAFETY: the loan has only tensors that are valid for `'a`, and ends with the staging,
            // which outlasts the commands.
            let opened = unsafe { self.loan.open(position) };
            opened.map_err(|fault| self.failed(fault, "share memory with"))?;
        }
        let place = Place::Given(tensor.byte_range(), position);
        self.bindings.push(Binding { place, write_back: None, backup: None });
        Ok(())
    }

    /// A binding's buffer and its offset in bytes, for a command.
    pub fn locate(&self, binding: usize) -> (&Buffer, usize) {
        self.at_rest.set(false);
        match &self.bindings[binding].place {
            Place::Own(buffer) => (buffer, 0),
            Place::Given(_, Some(position)) => (self.loan.buffer(*position), position.offset),
            Place::Given(ByteRange { base: Base::Device(buffer, offset), .. }, None) => {
                (buffer, *offset)
            }
            Place::Same(other) => self.locate(*other),
            Place::Given(..) | Place::Taken => unreachable!("the binding has no buffer"),
        }
    }

    /// Exchanges the places of two bindings. Their write-back ranges and backups stay.
    pub fn swap(&mut self, a: usize, b: usize) {
        let [a, b] = self.bindings.get_disjoint_mut([a, b]).expect("two bindings");
        std::mem::swap(&mut a.place, &mut b.place);
    }

    /// Puts a binding that is in a tensor on the device at another part of it.
    pub fn move_within(&mut self, binding: usize, tensor: &'a DeviceTensor, offset: usize) {
        if let Place::Given(byte_range, None) = &mut self.bindings[binding].place {
            *byte_range =
                tensor.byte_range().part(offset, byte_range.bytes).expect("a part of the tensor");
        }
    }

    fn is_at(&self, binding: usize, byte_range: ByteRange) -> bool {
        matches!(&self.bindings[binding].place, Place::Given(own, _) if own.extent() == byte_range.extent())
    }

    /// Enqueues filling a binding with the elements of `source`, densely, unless it is their place.
    /// Only a source in host memory may be strided.
    pub fn load(&mut self, binding: usize, source: &Source<'a>) -> Result<()> {
        match source.packed() {
            None if self.is_at(binding, source.byte_range()) => Ok(()),
            None => self.copy_in(self.locate(binding), source.byte_range()),
            Some(packed) => {
                let (packed, (buffer, offset)) = (packed?, self.locate(binding));
                (self.device)
                    .with_queue(|queue| queue.write(buffer.memory(), offset, packed.as_bytes()))
                    .map_err(|fault| self.failed(fault, "copy to"))
            }
        }
    }

    fn copy_in(&self, (to, offset): (&Buffer, usize), from: ByteRange<'a>) -> Result<()> {
        self.at_rest.set(false);
        let copied = self.device.with_queue(|queue| match from.base {
            Base::Host(start) => {
                self.has_lent.set(true);
                // SAFETY: the bytes are valid for `'a`, and the staging outlasts the command.
                unsafe { queue.write_from(to.memory(), offset, start.0, from.bytes, false) }
            }
            Base::Device(buffer, start) => {
                queue.copy((buffer.memory(), start), (to.memory(), offset), from.bytes)
            }
        });
        copied.map_err(|fault| self.failed(fault, "copy to"))
    }

    /// Enqueues copying a binding to the `index`th stretch of `bytes` bytes in `to`.
    pub fn save(
        &self,
        binding: usize,
        to: &'a Destination,
        index: usize,
        bytes: usize,
    ) -> Result<()> {
        let part = to.byte_range().part(index * bytes, bytes);
        let outside = || Error::new(ErrorKind::Internal, format!("{to:?} has no part {index}"));
        self.copy_out(self.locate(binding), part.ok_or_else(outside)?)
    }

    /// Whether there is anything to [deliver](Self::deliver).
    pub fn has_write_backs(&self) -> bool {
        self.bindings.iter().any(|binding| binding.write_back.is_some())
    }

    /// Enqueues copying each binding to its write-back range.
    pub fn deliver(&self) -> Result<()> {
        for (binding, Binding { write_back, .. }) in self.bindings.iter().enumerate() {
            if let Some(write_back) =
                write_back.filter(|&write_back| !self.is_at(binding, write_back))
            {
                self.copy_out(self.locate(binding), write_back)?;
            }
        }
        Ok(())
    }

    /// Puts back what the destinations with a backup held, and waits.
    pub fn restore(&self) -> Result<()> {
        let mut backups = self.bindings.iter().filter_map(|binding| binding.backup.as_ref());
        backups.try_for_each(|(backup, byte_range)| self.copy_out((backup, 0), *byte_range))?;
        self.wait()
    }

    /// `to` is of a destination.
    fn copy_out(&self, (from, offset): (&Buffer, usize), to: ByteRange<'a>) -> Result<()> {
        self.at_rest.set(false);
        let copied = self.device.with_queue(|queue| match to.base {
            Base::Host(start) => {
                self.has_lent.set(true);
                // SAFETY: the bytes are the call's alone for `'a`, and the staging outlasts the
                // command.
                unsafe { queue.read_into(from.memory(), offset, start.0, to.bytes, false) }
            }
            Base::Device(buffer, start) => {
                queue.copy((from.memory(), offset), (buffer.memory(), start), to.bytes)
            }
        });
        copied.map_err(|fault| self.failed(fault, "copy from"))
    }

    /// Waits for the device.
    pub fn wait(&self) -> Result<()> {
        self.device.finish().map(|()| self.at_rest.set(true))
    }

    /// Waits for the device by a check of a fault buffer, which does so.
    pub fn wait_for(&self, faults: &FaultBuffer, decoder: &FaultDecoder) -> Result<()> {
        faults.check(decoder).map(|()| self.at_rest.set(true))
    }

    /// Whether a binding's contents are in a buffer of the staging's, and are copied nowhere.
    pub fn keeps_contents(&self, binding: usize) -> bool {
        self.own_buffer(binding).is_some() && self.bindings[binding].write_back.is_none()
    }

    /// The buffer that a binding was added with, or has been given by a swap.
    pub fn own_buffer(&self, binding: usize) -> Option<&Buffer> {
        if let Place::Own(buffer) = &self.bindings[binding].place { Some(buffer) } else { None }
    }

    /// Takes that buffer away, as a tensor.
    pub fn take(&mut self, binding: usize, dtype: DType, shape: &[usize]) -> Result<DeviceTensor> {
        match std::mem::replace(&mut self.bindings[binding].place, Place::Taken) {
            Place::Own(buffer) => Ok(DeviceTensor::new(dtype, shape, buffer)),
            _ => Err(Error::new(ErrorKind::Internal, "a result has no buffer of its own")),
        }
    }

    /// The same, as a tensor of the host.
    pub fn take_to_host(
        &mut self,
        binding: usize,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Tensor> {
        if !self.at_rest.get() {
            self.wait()?;
        }
        // SAFETY: the work has ended, and the buffer was the staging's alone.
        unsafe { self.take(binding, dtype, shape)?.into_host_at_rest() }
    }

    fn settle(&self) {
        // A queue that cannot be waited for has failed, and runs nothing more.
        if self.has_lent.take() && !self.at_rest.get() {
            let _ = self.wait();
        }
    }

    fn failed(&self, fault: Fault, action: &str) -> Error {
        fault.during(format_args!("{action} {}", self.device.info().name))
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        self.settle();
    }
}
