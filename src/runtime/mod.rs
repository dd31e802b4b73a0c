//! Devices, buffers, just-in-time builds, the binary cache and launches.
//!
//! Knows nothing about graphs. This is the only module with `ocl` or `unsafe` in it, and no `ocl`
//! type leaves it. It prints nothing, and a driver's failure comes back as an error.
//!
//! All work on a device goes through one in-order queue. That is what lets a buffer be reused, or
//! a module dropped, while launches that use it are still waiting to run. Borrowed host memory is
//! another matter: it reaches the driver only through a `Staging`, which waits before it ends.
//! Only a `Copier` has other queues, for buffers that are at rest, and it waits too.

#[cfg(target_os = "linux")]
mod affinity;
mod background;
mod buffer;
mod byte_range;
mod cache;
mod claims;
mod compile;
mod constants;
mod copier;
mod destination;
mod device;
mod dialect;
mod discover;
mod disk;
mod driver;
mod environment;
mod event;
#[cfg(feature = "loader")]
mod fallback;
mod fault_buffer;
mod flaw;
mod host_memory;
#[cfg(target_os = "linux")]
mod huge_pages;
mod info;
mod interrupt;
mod isolate;
mod lent;
#[cfg(feature = "loader")]
mod loader;
mod loan;
mod module;
mod pocl_binary;
mod pool;
mod probe;
mod queue;
mod select;
#[cfg(unix)]
mod signals;
mod source;
mod staging;
mod tensor;
#[cfg(test)]
mod tests;

pub(crate) use background::Background;
pub(crate) use buffer::{ALIGNMENT, Buffer};
pub(crate) use byte_range::ByteRange;
pub(crate) use cache::Key;
pub use cache::{Cache, CacheUsage};
pub(crate) use copier::Copier;
pub use destination::Destination;
pub use device::Device;
pub(crate) use dialect::BUILD_OPTIONS;
pub(crate) use driver::lock;
pub use event::Event;
#[cfg(feature = "loader")]
pub use fallback::set_fallback_driver;
pub(crate) use fault_buffer::{FaultBuffer, FaultDecoder, Report};
pub(crate) use flaw::Flaw;
pub use info::{DeviceInfo, DeviceKind};
pub use interrupt::Interrupt;
pub(crate) use interrupt::{STOP, interrupted};
pub(crate) use loan::{Span, Term};
pub(crate) use module::{Arg, Compiler, Module};
pub(crate) use select::Needs;
pub use source::Source;
pub(crate) use staging::{Binding, Route, Staging};
pub use tensor::DeviceTensor;
