//! A mapping of the recorded file. At each barrier on a direct medium every page is compared with the
//! model, and few have changed, so this spares reading the rest.

use std::fs::File;
use std::io;

use rustix::mm::{MapFlags, ProtFlags};

use super::page::PAGE;
use pvmem_media::View;

#[derive(Default)]
pub(super) struct Mirror {
    view: Option<View>,
    /// The length of the view.
    room: u64,
    /// The file is at least this long, also while another thread is truncating it.
    len: u64,
}

impl Mirror {
    /// The file has got this length, and keeps it until [`Mirror::shorten`].
    pub fn set_len(&mut self, file: &File, len: u64) -> io::Result<()> {
        if self.room < len {
            let room = len.max(4 << 20).next_power_of_two();
            self.view = Some(View::map(file, room, ProtFlags::READ, MapFlags::SHARED)?);
            self.room = room;
        }
        self.len = len;
        Ok(())
    }

    /// The file is about to get this length.
    pub fn shorten(&mut self, len: u64) {
        self.len = self.len.min(len);
    }

    /// Whether the page at `at`, which is no hole, is known to hold `bytes`.
    pub fn holds(&self, at: u64, bytes: &[u8; PAGE]) -> bool {
        let page = at..at + PAGE as u64;
        self.view.as_ref().filter(|_| page.end <= self.len).is_some_and(|view| {
            // SAFETY: the page is inside the file. No reference to it is made, as other threads
            // may be storing to it.
            unsafe { libc::memcmp(view.at(&page).cast(), bytes.as_ptr().cast(), PAGE) == 0 }
        })
    }
}
