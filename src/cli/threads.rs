//! Asks PoCL to keep each of its threads on a core of its own. Left free, two often wake on one
//! core, and a call of under a millisecond then takes up to twice as long.

/// # Safety
/// The process must have only one thread.
#[allow(unsafe_code)]
pub unsafe fn pin_the_drivers() {
    // SAFETY: `sysconf` only reads.
    let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    // PoCL pins thread i to core i, which is right only for a process that may use every core.
    let has_all =
        std::thread::available_parallelism().is_ok_and(|own| online.try_into() == Ok(own.get()));
    if has_all && std::env::var_os("POCL_AFFINITY").is_none() {
        // SAFETY: no other thread can be reading the environment.
        unsafe { std::env::set_var("POCL_AFFINITY", "1") };
    }
}
