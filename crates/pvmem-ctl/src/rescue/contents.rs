//! What `pvmem-read-pool` finds in a pool. `pvm-kernel/reader/reader.h` describes its output.

use std::io::{BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use bytemuck::{Pod, Zeroable};
use pvmem_media::pool::uapi::{self, GuidInfo, RegionInfo};

use super::Source;
use crate::device::{self, Listed};
use crate::installed;
use crate::text::size;

const READER: &str = "pvmem-read-pool";
const PROTOCOL: &str = "1";
const RUNNING: u32 = 1;
const REUSED: u32 = 2;
const LOST: u64 = u64::MAX;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Summary {
    state: u32,
    flags: u32,
    size: u64,
    present: u64,
    unreadable: u64,
    guids: u64,
}

/// Bytes of a region that are no hole: 2 MiB at most.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    region: u64,
    pub offset: u64,
    pub length: u64,
    place: u64,
}

impl Span {
    /// Where they lie in the source, unless that is bad media or beyond its end.
    pub fn place(&self) -> Option<u64> {
        (self.place != LOST).then_some(self.place)
    }
}

/// A pool as recovery would leave it.
pub struct Contents {
    /// By label. Damage can bring back a deleted gUID, which comes after its sound successor.
    pub apps: Vec<Listed>,
    reader: Reader,
}

impl Contents {
    /// Recovers the pool in memory, and warns of whatever is amiss with it as a whole.
    pub fn read(source: &Source) -> Result<Self> {
        let mut reader = Reader::start(source)?;
        let summary: Summary = reader.next()?;
        summary.judge(&source.path.display().to_string())?;
        let mut apps = Vec::new();
        for _ in 0..summary.guids {
            let app: GuidInfo = reader.next()?;
            let regions = (0..app.regions).map(|_| reader.next());
            let mut regions = regions.collect::<Result<Vec<RegionInfo>>>()?;
            regions.sort_by_key(|region| region.vmaid);
            apps.push((app, regions));
        }
        apps.sort_by_cached_key(|(app, _)| (device::label(app), device::is_quarantined(app)));
        Ok(Self { apps, reader })
    }

    /// Visits the spans of `region`, in order.
    pub fn spans(
        mut self,
        region: &RegionInfo,
        mut visit: impl FnMut(Span) -> Result<()>,
    ) -> Result<()> {
        loop {
            match self.reader.next()? {
                Span { length: 0, .. } => return Ok(()),
                span if span.region == region.cursor => visit(span)?,
                _ => {}
            }
        }
    }
}

impl Summary {
    fn judge(&self, name: &str) -> Result<()> {
        let warn = |text: &str| eprintln!("warning: {name} {text}");
        let cut = format!(
            "is truncated: it holds {} of a pool of {}",
            size(self.present),
            size(self.size)
        );
        if self.unreadable > 0 {
            let amount = size(self.unreadable);
            warn(&format!("has {amount} of records that cannot be read, and count as damaged"));
        }
        match self.state {
            uapi::STATE_READY => {}
            uapi::STATE_BLANK => bail!(
                "{name} holds no pool\nhelp: give a raw namespace, or an uncompressed image of all \
                 of one"
            ),
            uapi::STATE_DAMAGED => bail!(
                "{name} cannot be read: its superblock, settings or master journal is damaged"
            ),
            uapi::STATE_WRONG_SIZE => bail!("{name} {cut}, which ends before the first region"),
            _ => bail!("{name} has a newer format than this release reads\nhelp: upgrade pVM"),
        }
        if self.present < self.size {
            warn(&cut);
        }
        if self.flags & RUNNING != 0 {
            warn(
                "was not stopped cleanly. That is harmless after a crash, but if the module was \
                 still using it while these bytes were read, copies may be inconsistent",
            );
        }
        if self.flags & REUSED != 0 {
            warn("has been written over, as by RAID or LVM, so its regions may hold other data");
        }
        Ok(())
    }
}

/// The running program. Dropping it ends that.
struct Reader {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Reader {
    fn start(source: &Source) -> Result<Self> {
        let help = "`cargo xtask install` installs it; or run `make -C pvm-kernel/reader OUT=DIR`, \
                    where DIR is the absolute path of the directory that has pvmemctl";
        let program = installed::find(READER, "the program that reads pools", help)?;
        let mut command = Command::new(&program);
        command.arg(PROTOCOL).stdin(source.file.try_clone()?).stdout(Stdio::piped());
        let mut child =
            command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
        let output = BufReader::new(child.stdout.take().expect("it was piped"));
        Ok(Self { child, output })
    }

    fn next<T: Pod>(&mut self) -> Result<T> {
        let mut record = T::zeroed();
        if self.output.read_exact(bytemuck::bytes_of_mut(&mut record)).is_err() {
            bail!("{READER} ended early ({})", self.child.wait()?);
        }
        Ok(record)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
