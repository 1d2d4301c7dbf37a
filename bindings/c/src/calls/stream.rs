//! Putting an object from a callback.

use std::ffi::{c_int, c_void};
use std::io::{self, Read};

use pvmem::__shared::Uncancellable;
use pvmem::{Error, ErrorKind};

use crate::args::{Text, null};
use crate::handle::TxHandle;
use crate::lookup::with_tx;

type ReadFn = unsafe extern "C" fn(*mut c_void, *mut u8, usize) -> isize;

struct Reader(ReadFn, *mut c_void);

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // The callback is likely to read, and cancelling it would unwind through the engine.
        let (len, _uncancellable) = (buffer.len(), Uncancellable::begin());
        // SAFETY: the context is the callback's own, and the buffer is as long as it is told.
        let got = unsafe { self.0(self.1, buffer.as_mut_ptr(), len) };
        usize::try_from(got).ok().filter(|&got| got <= len).ok_or_else(|| {
            io::Error::other(format!("the callback returned {got} when asked for {len} bytes"))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_put_stream(
    tx: TxHandle,
    name: Text,
    reader: Option<ReadFn>,
    context: *mut c_void,
    size_hint: u64,
) -> c_int {
    with_tx(tx, |tx| {
        let reader = Reader(reader.ok_or_else(|| null("reader"))?, context);
        tx.engine.put_stream(name.get("name")?, reader, (size_hint != 0).then_some(size_hint))?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_put_with(
    tx: TxHandle,
    name: Text,
    fill: Option<ReadFn>,
    context: *mut c_void,
    capacity: usize,
) -> c_int {
    with_tx(tx, |tx| {
        let mut fill = Reader(fill.ok_or_else(|| null("fill"))?, context);
        let failed = |error: io::Error| Error::new(ErrorKind::Io, error.to_string());
        tx.engine.put_with(name.get("name")?, capacity, |room| fill.read(room).map_err(failed))?;
        Ok(())
    })
}
