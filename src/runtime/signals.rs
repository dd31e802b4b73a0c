//! Keeps a driver's compiler and the host's signals apart.
//!
//! LLVM and PoCL install handlers of their own for most signals, and PoCL aborts if its wait for
//! the linker is interrupted, or finds no child to wait for.

use std::ffi::{CStr, c_int};
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use libc::{SIG_DFL, SIG_IGN, SIGCHLD, sigaction, sigset_t, stack_t};

use super::driver::lock;

/// Parts of the file names of drivers and their compilers, in lower case.
const DRIVER_LIBRARIES: [&str; 8] =
    ["llvm", "clang", "pocl", "opencl", "intelocl", "oclgrind", "comgr", "libig"];

/// A thread raises these by its own fault, and blocking one would end the process unhandled.
const FAULTS: [c_int; 7] = {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP]
};

/// Sets a signal's action if one is given, and gives the one before.
fn exchange(signal: c_int, action: Option<&sigaction>) -> sigaction {
    // SAFETY: zeros are the default action. Each action that is set here has a handler that this
    // process had installed for the signal, or none.
    unsafe {
        let mut before = zeroed();
        sigaction(signal, action.map_or(null(), |action| action), &mut before);
        before
    }
}

fn is_a_drivers(action: &sigaction) -> bool {
    let path = library_at(action.sa_sigaction).unwrap_or_default().to_lowercase();
    let name = path.rsplit('/').next().unwrap_or_default();
    name.starts_with("lib") && DRIVER_LIBRARIES.iter().any(|part| name.contains(part))
}

/// The path of the library that holds an address. `dladdr` would search all of LLVM's symbols.
#[cfg(target_os = "linux")]
fn library_at(address: usize) -> Option<String> {
    type Search = (usize, Option<String>);
    extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut libc::c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object during this call, and passes on `search`.
        unsafe {
            let (info, (address, path)) = (&*info, &mut *search.cast::<Search>());
            let offset = address.wrapping_sub(info.dlpi_addr as usize);
            let mut segments = (0..info.dlpi_phnum.into()).map(|i| &*info.dlpi_phdr.add(i));
            if !info.dlpi_name.is_null()
                && segments.any(|s| offset.wrapping_sub(s.p_vaddr as usize) < s.p_memsz as usize)
            {
                *path = Some(CStr::from_ptr(info.dlpi_name).to_string_lossy().into_owned());
            }
            path.is_some().into()
        }
    }
    let mut search: Search = (address, None);
    // SAFETY: `visit` expects exactly this pointer, and is done with it on return.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

#[cfg(not(target_os = "linux"))]
fn library_at(address: usize) -> Option<String> {
    // SAFETY: `dladdr` takes any address. The name that it gives lives as long as its library.
    unsafe {
        let mut place: libc::Dl_info = zeroed();
        let is_found = libc::dladdr(address as _, &mut place) != 0 && !place.dli_fname.is_null();
        is_found.then(|| CStr::from_ptr(place.dli_fname).to_string_lossy().into_owned())
    }
}

/// The host's action for each standard signal. Dropping it restores them a last time.
pub struct Handlers([sigaction; 31]);

impl Handlers {
    pub fn save() -> Handlers {
        Handlers(std::array::from_fn(|i| exchange(i as c_int + 1, None)))
    }

    /// Undoes what a driver has changed, and takes note of what the host has.
    pub fn restore(&mut self) {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _guard = lock(&ONE_AT_A_TIME);
        for (signal, host) in (1..).zip(&mut self.0) {
            let mut found = exchange(signal, None);
            if found.sa_sigaction != host.sa_sigaction && is_a_drivers(&found) {
                found = exchange(signal, Some(host));
                if is_a_drivers(&found) {
                    continue;
                }
                // The host set this one between the two calls.
                exchange(signal, Some(&found));
            }
            *host = found;
        }
    }
}

impl Drop for Handlers {
    fn drop(&mut self) {
        self.restore();
    }
}

/// Blocks signals on this thread while it lives, and for good on the threads that it starts.
/// It also keeps the thread's alternate stack, which LLVM replaces.
pub struct Blocked(sigset_t, stack_t);

impl Blocked {
    pub fn new() -> Blocked {
        // SAFETY: the calls touch only these structures, and the thread's mask.
        unsafe {
            let (mut all, mut before, mut stack) = zeroed();
            libc::sigfillset(&mut all);
            FAULTS.iter().for_each(|&signal| _ = libc::sigdelset(&mut all, signal));
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
            libc::sigaltstack(null(), &mut stack);
            Blocked(before, stack)
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the thread had this stack and this mask, and its own code has not run since.
        unsafe {
            libc::sigaltstack(&self.1, null_mut());
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, null_mut());
        }
    }
}

/// While one lives, children can be waited for, although the host has the system reap them.
pub struct Waitable(());

/// How many there are, and the host's action for `SIGCHLD`.
static WAITABLE: Mutex<Option<(usize, sigaction)>> = Mutex::new(None);

impl Waitable {
    /// `None` where children can be waited for as it is.
    pub fn new() -> Option<Waitable> {
        let mut state = lock(&WAITABLE);
        if let Some((count, _)) = &mut *state {
            *count += 1;
            return Some(Waitable(()));
        }
        let host = exchange(SIGCHLD, None);
        if host.sa_sigaction != SIG_IGN && host.sa_flags & libc::SA_NOCLDWAIT == 0 {
            return None;
        }
        exchange(SIGCHLD, Some(&without_reaping(host)));
        *state = Some((1, host));
        Some(Waitable(()))
    }
}

impl Drop for Waitable {
    fn drop(&mut self) {
        let mut state = lock(&WAITABLE);
        let last = state.take_if(|(count, _)| {
            *count -= 1;
            *count == 0
        });
        if let Some((_, host)) = last
            && exchange(SIGCHLD, None).sa_sigaction == without_reaping(host).sa_sigaction
        {
            exchange(SIGCHLD, Some(&host));
            // The host's own children that ended meanwhile would stay as zombies.
            // SAFETY: no status is asked for.
            while unsafe { libc::waitpid(-1, null_mut(), libc::WNOHANG) } > 0 {}
        }
    }
}

fn without_reaping(mut action: sigaction) -> sigaction {
    action.sa_flags &= !libc::SA_NOCLDWAIT;
    if action.sa_sigaction == SIG_IGN {
        action.sa_sigaction = SIG_DFL;
    }
    action
}
