//! openraft takes every failure as an `io::Error`.

use std::io;

pub trait OrIo<T> {
    /// The store's error becomes the inner one.
    fn or_io(self) -> io::Result<T>;
}

impl<T> OrIo<T> for pvmem::Result<T> {
    fn or_io(self) -> io::Result<T> {
        self.map_err(io::Error::other)
    }
}
