//! Works on items in a second thread, while the calling thread makes the next and delivers the last.

use std::sync::mpsc::channel;
use std::thread;

use kfuse_ir::{Error, ErrorKind, Result};

/// Calls `work` and then `deliver` for each item in order, until the first failure. At most two
/// items exist at a time, and each is dropped by the calling thread.
pub fn overlap<T: Send, R: Send>(
    items: impl Iterator<Item = Result<T>>,
    mut work: impl FnMut(&T) -> Result<R> + Send,
    mut deliver: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let (finish, finished) = channel();
    thread::scope(|scope| {
        let (start, started) = channel();
        let worker = move || {
            let mut failed = false;
            for item in started {
                let result = (!failed).then(|| work(&item));
                failed = !matches!(result, Some(Ok(_)));
                _ = finish.send((item, result));
            }
        };
        thread::Builder::new().spawn_scoped(scope, worker).map_err(|cause| {
            Error::new(ErrorKind::Device, format!("cannot start a thread: {cause}"))
        })?;
        // A channel closes only if the worker panics, and the scope passes that on.
        let mut collect = || match finished.recv().map(|(_, result)| result) {
            Ok(Some(result)) => deliver(result?),
            _ => Err(Error::new(ErrorKind::Internal, "a stream's thread has stopped")),
        };
        let mut busy = false;
        for item in items {
            _ = start.send(item?);
            if busy {
                collect()?;
            }
            busy = true;
        }
        if busy { collect() } else { Ok(()) }
    })
}
