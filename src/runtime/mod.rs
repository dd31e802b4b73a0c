//! Devices, buffers, just-in-time builds, the binary cache and launches.
//!
//! Knows nothing about graphs. This is the only module with `ocl` or `unsafe` in it, and no `ocl`
//! type leaves it. It prints nothing, and a driver's failure comes back as an error.
//!
//! All work on a device goes through one in-order queue. That is what lets a buffer be reused, or
//! a module dropped, while launches that use it are still waiting to run.

mod cache;
mod device;
mod discover;
mod driver;
#[cfg(target_os = "linux")]
mod huge_pages;
mod info;
#[cfg(feature = "loader")]
mod loader;
mod module;
mod pool;
mod queue;
mod select;
mod tensor;
#[cfg(test)]
mod tests;

pub use cache::{Cache, CacheUsage};
pub(crate) use device::Buffer;
pub use device::Device;
pub use info::{DeviceInfo, DeviceKind};
pub(crate) use module::{Arg, Module};
pub use tensor::DeviceTensor;
