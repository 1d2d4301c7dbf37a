//! Writes a pool's records from `docs/change/module-format.md`, with none of the module's code.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use pvmem_media::pool::Guid;
use pvmem_media::pool::uapi::POOL_MAGIC;

pub const PAGE: u64 = 4096;
pub const MASTER: u64 = 8192;
pub const RETIRED: u64 = 8704;
pub const LIVE: u16 = 1;
pub const DELETED: u16 = 2;
pub const SUSPECT: u16 = 0x100;

/// The little-endian bytes of some numbers.
#[macro_export]
macro_rules! le {
    ($($number:expr),*) => { [$(&$number.to_le_bytes()[..]),*].concat() };
}

fn checksum(at: u64, bytes: &[u8]) -> u32 {
    let bit = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78);
    let byte = |crc: u32, &byte: &u8| (0..8).fold(crc ^ u32::from(byte), bit);
    bytes.iter().fold(!((at / 8) as u32), byte).wrapping_mul(0x9e37_79b1)
}

/// A pool in a sparse file.
pub struct Image {
    pub path: PathBuf,
    pub file: File,
    /// Where the journals, nvprocs, nvmas, nvpages, owners and regions' pages start.
    starts: [u64; 6],
}

impl Image {
    /// An empty pool that was stopped cleanly.
    pub fn format(path: PathBuf, pages: u64) -> Self {
        let guids = (pages / 256).clamp(16, 16384);
        let mut starts = [3 * PAGE; 6];
        for (n, size) in
            [guids * 512, guids * 64, guids * 128, pages * 16, pages * 8].iter().enumerate()
        {
            starts[n + 1] = starts[n] + size.next_multiple_of(PAGE);
        }
        let image = Self { file: File::create_new(&path).unwrap(), path, starts };
        image.file.set_len(pages * PAGE).unwrap();
        image.superblock(2, pages);
        image.record(2048, 64, &[POOL_MAGIC, &le!(u64::MAX, u64::MAX)].concat());
        image.record(2112, 32, &le!(0u64, 0u32, 1u32));
        for journal in (0..guids).map(|slot| image.journal(slot as u16)).chain([MASTER]) {
            image.write(journal, &le!(1 << 16 | u64::from(checksum(journal, &le!(1u64)) >> 16)));
        }
        image
    }

    pub fn journal(&self, app: u16) -> u64 {
        self.starts[0] + u64::from(app) * 512
    }

    pub fn nvproc(&self, app: u16) -> u64 {
        self.starts[1] + u64::from(app) * 64
    }

    pub fn nvma(&self, region: u16) -> u64 {
        self.starts[2] + u64::from(region) * 32
    }

    pub fn nvpage(&self, page: u64) -> u64 {
        self.starts[3] + page * 16
    }

    pub fn owner(&self, page: u64) -> u64 {
        self.starts[4] + page * 8
    }

    pub fn first_data_page(&self) -> u64 {
        self.starts[5] / PAGE
    }

    pub fn read(&self, at: u64, length: u64) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, at).unwrap();
        bytes
    }

    pub fn write(&self, at: u64, bytes: &[u8]) {
        self.file.write_all_at(bytes, at).unwrap();
    }

    /// Writes a record of `size` bytes that starts with `fields`, and ends with its checksum.
    pub fn record(&self, at: u64, size: u64, fields: &[u8]) {
        let mut bytes = fields.to_vec();
        bytes.resize(size as usize - 4, 0);
        bytes.extend(checksum(at, &bytes).to_le_bytes());
        self.write(at, &bytes);
    }

    pub fn superblock(&self, version: u32, pages: u64) {
        self.record(0, 64, &[POOL_MAGIC, &le!(version, 0u32, pages)].concat());
    }

    pub fn app(&self, slot: u16, name: &str, regions: u32, state: u16) {
        let guid = &Guid::of(name.as_bytes()).0[..];
        let fields = le!(0u64, 0u32, 0u32, regions, 0o600u16, state);
        self.record(self.nvproc(slot), 64, &[guid, &fields].concat());
        self.record(self.journal(slot) + 32, 96, &[guid, name.as_bytes()].concat());
    }

    pub fn region(&self, slot: u16, app: u16, vmaid: u64, length: u64, pages: u64, state: u16) {
        self.record(self.nvma(slot), 32, &le!(vmaid, length, pages, app, state));
    }

    pub fn extent(&self, page: u64, count: u16, app: u16, region: u16, index: u64) {
        self.record(self.nvpage(page), 16, &le!(index, count, region));
        self.record(self.owner(page), 8, &le!(app, count));
    }

    /// Has the open transaction of `journal` log the present bytes of each record.
    pub fn log(&self, journal: u64, records: &[(u64, u64)]) {
        for (&(at, length), entry) in records.iter().zip((journal + 128..).step_by(64)) {
            let mut old = self.read(at, length);
            old.resize(40, 0);
            self.record(entry, 64, &[le!(1u64, at), old, le!(length as u32)].concat());
        }
    }
}
