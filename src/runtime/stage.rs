//! The buffers that stand for a call's tensors while it runs.
//!
//! Only here is borrowed host memory given to the driver. A stage that has done so waits for the
//! device before it ends, however it ends, so no command outlives a borrow.

use std::cell::Cell;

use kfuse_ir::bind::Typed;
use kfuse_ir::{DType, Error, ErrorKind, Result, Tensor, byte_count};

use super::driver::Fault;
use super::host_memory::Address;
use super::loan::{Loan, Span, Spot, Term};
use super::region::{Base, Region};
use super::{Alarm, Buffer, Destination, Device, DeviceTensor, Reader, Source};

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
        let (region, element) = (tensor.region(), tensor.signature().0.bytes());
        let Base::Host(start) = region.base else { return None };
        (self == Route::Shared && device.can_share(start, region.bytes, element)).then_some(start)
    }
}

pub(crate) struct Stage<'a> {
    device: &'a Device,
    route: Route,
    seats: Vec<Seat<'a>>,
    loan: Loan<'a>,
    /// Whether the driver has been given host memory.
    has_lent: Cell<bool>,
    /// Whether all work on the seats has ended.
    at_rest: Cell<bool>,
}

/// The place of one tensor.
pub(crate) struct Seat<'a> {
    place: Place<'a>,
    /// Where its contents must end up.
    home: Option<Region<'a>>,
    /// The earlier contents of a destination, and where they were.
    backup: Option<(Buffer, Region<'a>)>,
}

enum Place<'a> {
    /// The caller's own bytes, and their place in the loan if they are in host memory.
    Given(Region<'a>, Option<Spot>),
    Own(Buffer),
    /// The place of an earlier seat.
    Same(usize),
    Taken,
}

impl<'a> Stage<'a> {
    /// A stage for these tensors. `seats` and `spans` are empty, and only save allocating.
    pub fn new(
        device: &'a Device,
        route: Route,
        tensors: impl Iterator<Item = Source<'a>>,
        (seats, spans): (Vec<Seat<'a>>, Vec<Span>),
    ) -> Stage<'a> {
        let shared = tensors.filter_map(|x| Some((route.shares(device, &x)?, x.region().bytes)));
        let loan = Loan::new(device, shared, spans);
        Stage { device, route, seats, loan, has_lent: false.into(), at_rest: true.into() }
    }

    /// Comes before the first seat. Fewer tensors may be [reached](Self::reaches) afterwards.
    pub fn begin(&mut self, term: Term) {
        self.loan.begin(term);
    }

    /// Ends it, and gives back the room for seats and spans.
    pub fn into_lists(mut self) -> (Vec<Seat<'a>>, Vec<Span>) {
        self.settle();
        (std::mem::take(&mut self.seats), self.loan.end())
    }

    fn spot(&self, tensor: &Source) -> Option<Spot> {
        let start = self.route.shares(self.device, tensor)?;
        self.loan.find(start, tensor.region().bytes, tensor.signature().0.bytes())
    }

    /// Whether kernels can work on the tensor where it is.
    pub fn reaches(&self, tensor: &Source) -> bool {
        tensor.region().device().is_some() || self.spot(tensor).is_some()
    }

    /// Whether the tensor is in host memory, and starts inside a buffer that it shares with another.
    pub fn shifts(&self, tensor: &Source) -> bool {
        self.spot(tensor).is_some_and(|spot| spot.offset > 0)
    }

    /// The strides that kernels see once the source has been [added](Self::add_source).
    pub fn strides<'s>(&self, source: &'s Source) -> Option<&'s [isize]> {
        let is_shared = || self.route.shares(self.device, source).is_some();
        source.strides().filter(|_| is_shared() || !source.is_sparse_on_host())
    }

    /// Adds a seat that kernels only read.
    pub fn add_source(&mut self, source: &Source<'a>) -> Result<()> {
        let (region, (dtype, shape)) = (source.region(), source.signature());
        if self.reaches(source) {
            self.add_given(source)
        } else if self.strides(source).is_some() {
            self.add_buffer(self.device.allocate(region.bytes)?, None);
            self.copy_in(self.seat(self.seats.len() - 1), region)
        } else {
            self.add_buffer(self.device.allocate(byte_count(dtype, shape)?)?, None);
            self.load(self.seats.len() - 1, source)
        }
    }

    /// Adds a seat in a destination that kernels [reach](Self::reaches). With `back_up`, it keeps
    /// the present contents for [`restore`](Self::restore).
    pub fn add_destination(&mut self, destination: &'a Destination, back_up: bool) -> Result<()> {
        self.add_given(&destination.source())?;
        if back_up {
            let (region, last) = (destination.region(), self.seats.len() - 1);
            let backup = self.device.allocate(region.bytes)?;
            self.copy_in((&backup, 0), region)?;
            self.seats[last].backup = Some((backup, region));
        }
        Ok(())
    }

    /// Adds a seat in a buffer, whose contents [`deliver`](Self::deliver) copies to `home`.
    pub fn add_buffer(&mut self, buffer: Buffer, home: Option<&'a Destination>) {
        let home = home.map(Destination::region);
        self.seats.push(Seat { place: Place::Own(buffer), home, backup: None });
    }

    /// Adds a seat that is another name for an earlier one.
    pub fn add_same(&mut self, seat: usize) {
        self.seats.push(Seat { place: Place::Same(seat), home: None, backup: None });
    }

    fn add_given(&mut self, tensor: &Source<'a>) -> Result<()> {
        let spot = self.spot(tensor);
        if let Some(spot) = spot {
            self.has_lent.set(true);
            // SAFETY: the loan has only tensors that are valid for `'a`, and ends with the stage,
            // which outlasts the commands.
            let opened = unsafe { self.loan.open(spot) };
            opened.map_err(|fault| self.failed(fault, "share memory with"))?;
        }
        let place = Place::Given(tensor.region(), spot);
        self.seats.push(Seat { place, home: None, backup: None });
        Ok(())
    }

    /// A seat's buffer and its offset in bytes, for a command.
    pub fn seat(&self, seat: usize) -> (&Buffer, usize) {
        self.at_rest.set(false);
        match &self.seats[seat].place {
            Place::Own(buffer) => (buffer, 0),
            Place::Given(_, Some(spot)) => (self.loan.buffer(*spot), spot.offset),
            Place::Given(Region { base: Base::Device(buffer, offset), .. }, None) => {
                (buffer, *offset)
            }
            Place::Same(other) => self.seat(*other),
            Place::Given(..) | Place::Taken => unreachable!("the seat has no buffer"),
        }
    }

    /// Exchanges the places of two seats. Their homes and backups stay.
    pub fn swap(&mut self, a: usize, b: usize) {
        let [a, b] = self.seats.get_disjoint_mut([a, b]).expect("two seats");
        std::mem::swap(&mut a.place, &mut b.place);
    }

    /// Puts a seat that is in a tensor on the device at another part of it.
    pub fn move_within(&mut self, seat: usize, tensor: &'a DeviceTensor, offset: usize) {
        if let Place::Given(region, None) = &mut self.seats[seat].place {
            *region = tensor.region().part(offset, region.bytes).expect("a part of the tensor");
        }
    }

    fn is_at(&self, seat: usize, region: Region) -> bool {
        matches!(&self.seats[seat].place, Place::Given(own, _) if own.extent() == region.extent())
    }

    /// Enqueues filling a seat with the elements of `source`, densely, unless it is their place.
    /// Only a source in host memory may be strided.
    pub fn load(&mut self, seat: usize, source: &Source<'a>) -> Result<()> {
        match source.packed() {
            None if self.is_at(seat, source.region()) => Ok(()),
            None => self.copy_in(self.seat(seat), source.region()),
            Some(packed) => {
                let (packed, (buffer, offset)) = (packed?, self.seat(seat));
                (self.device)
                    .with_queue(|queue| queue.write(buffer.memory(), offset, packed.as_bytes()))
                    .map_err(|fault| self.failed(fault, "copy to"))
            }
        }
    }

    fn copy_in(&self, (to, offset): (&Buffer, usize), from: Region<'a>) -> Result<()> {
        self.at_rest.set(false);
        let copied = self.device.with_queue(|queue| match from.base {
            Base::Host(start) => {
                self.has_lent.set(true);
                // SAFETY: the bytes are valid for `'a`, and the stage outlasts the command.
                unsafe { queue.write_from(to.memory(), offset, start.0, from.bytes, false) }
            }
            Base::Device(buffer, start) => {
                queue.copy((buffer.memory(), start), (to.memory(), offset), from.bytes)
            }
        });
        copied.map_err(|fault| self.failed(fault, "copy to"))
    }

    /// Enqueues copying a seat to the `index`th stretch of `bytes` bytes in `to`.
    pub fn save(&self, seat: usize, to: &'a Destination, index: usize, bytes: usize) -> Result<()> {
        let part = to.region().part(index * bytes, bytes);
        let outside = || Error::new(ErrorKind::Internal, format!("{to:?} has no part {index}"));
        self.copy_out(self.seat(seat), part.ok_or_else(outside)?)
    }

    /// Whether there is anything to [deliver](Self::deliver).
    pub fn has_homes(&self) -> bool {
        self.seats.iter().any(|seat| seat.home.is_some())
    }

    /// Enqueues copying each seat to its home.
    pub fn deliver(&self) -> Result<()> {
        for (seat, Seat { home, .. }) in self.seats.iter().enumerate() {
            if let Some(home) = home.filter(|&home| !self.is_at(seat, home)) {
                self.copy_out(self.seat(seat), home)?;
            }
        }
        Ok(())
    }

    /// Puts back what the destinations with a backup held, and waits.
    pub fn restore(&self) -> Result<()> {
        let mut backups = self.seats.iter().filter_map(|seat| seat.backup.as_ref());
        backups.try_for_each(|(backup, region)| self.copy_out((backup, 0), *region))?;
        self.wait()
    }

    /// `to` is of a destination.
    fn copy_out(&self, (from, offset): (&Buffer, usize), to: Region<'a>) -> Result<()> {
        self.at_rest.set(false);
        let copied = self.device.with_queue(|queue| match to.base {
            Base::Host(start) => {
                self.has_lent.set(true);
                // SAFETY: the bytes are the call's alone for `'a`, and the stage outlasts the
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

    /// Waits for the device by a check of an alarm, which does so.
    pub fn wait_for(&self, alarm: &Alarm, reader: &Reader) -> Result<()> {
        alarm.check(reader).map(|()| self.at_rest.set(true))
    }

    /// Whether a seat's contents are in a buffer of the stage's, and are copied nowhere.
    pub fn is_homeless(&self, seat: usize) -> bool {
        self.own_buffer(seat).is_some() && self.seats[seat].home.is_none()
    }

    /// The buffer that a seat was added with, or has been given by a swap.
    pub fn own_buffer(&self, seat: usize) -> Option<&Buffer> {
        if let Place::Own(buffer) = &self.seats[seat].place { Some(buffer) } else { None }
    }

    /// Takes that buffer away, as a tensor.
    pub fn take(&mut self, seat: usize, dtype: DType, shape: &[usize]) -> Result<DeviceTensor> {
        match std::mem::replace(&mut self.seats[seat].place, Place::Taken) {
            Place::Own(buffer) => Ok(DeviceTensor::new(dtype, shape, buffer)),
            _ => Err(Error::new(ErrorKind::Internal, "a result has no buffer of its own")),
        }
    }

    /// The same, as a tensor of the host.
    pub fn take_to_host(&mut self, seat: usize, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        if !self.at_rest.get() {
            self.wait()?;
        }
        // SAFETY: the work has ended, and the buffer was the stage's alone.
        unsafe { self.take(seat, dtype, shape)?.into_host_at_rest() }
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

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        self.settle();
    }
}
