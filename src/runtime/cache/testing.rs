//! Entries under plain keys, for the fuzzer.

use std::io;
use std::path::PathBuf;

use super::{Cache, Key};

#[doc(hidden)]
impl Cache {
    /// Stores an entry, and gives its file.
    pub fn store_for_test(&self, key: &str, payload: &[u8]) -> io::Result<PathBuf> {
        let key = Key::new(&[key]);
        self.store(&key, payload).map(|()| self.path(&key))
    }

    pub fn load_for_test(&self, key: &str) -> Option<Vec<u8>> {
        self.load(&Key::new(&[key]))
    }
}
