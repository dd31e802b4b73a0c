//! Devices, buffers, just-in-time builds, the binary cache and launches.
//!
//! Knows nothing about graphs. This is the only module with `ocl` or `unsafe` in it, and no `ocl`
//! type leaves it. It prints nothing, and a driver's failure comes back as an error.
//!
//! All work on a device goes through one in-order queue. That is what lets a buffer be reused, or
//! a module dropped, while launches that use it are still waiting to run. Borrowed host memory is
//! another matter: it reaches the driver only through a `Stage`, which waits before it ends.

mod buffer;
mod cache;
mod destination;
mod device;
mod discover;
mod driver;
mod event;
mod host_memory;
#[cfg(target_os = "linux")]
mod huge_pages;
mod info;
mod lent;
#[cfg(feature = "loader")]
mod loader;
mod module;
mod pool;
mod queue;
mod region;
mod select;
mod source;
mod stage;
mod tensor;
#[cfg(test)]
mod tests;
mod watch;

pub(crate) use buffer::{ALIGNMENT, Buffer};
pub use cache::{Cache, CacheUsage};
pub use destination::Destination;
pub use device::Device;
pub(crate) use driver::lock;
pub use event::Event;
pub use info::{DeviceInfo, DeviceKind};
pub(crate) use module::{Arg, BUILD_OPTIONS, Module};
pub(crate) use region::Region;
pub use source::Source;
pub(crate) use stage::{Route, Seat, Stage};
pub use tensor::DeviceTensor;
pub(crate) use watch::{Alarm, Reader, Report};
