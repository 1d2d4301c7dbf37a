//! What is durable in a file, and what else a power cut could leave there.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

use super::mirror::Mirror;
use super::page::{Cause, PAGE, Page, Stamp, ZEROS};
use pvmem_media::Kind;

#[derive(Clone)]
pub(super) struct Model {
    pub kind: Kind,
    /// By offset. A missing page has always been zero.
    pub pages: BTreeMap<u64, Arc<Page>>,
    /// The durable length, then each later one.
    pub lengths: Vec<(Stamp, u64)>,
    /// Whether the file's name is durable.
    pub named: bool,
    pub now: Stamp,
}

impl Model {
    /// Takes all that `file` holds as durable.
    pub fn of(file: &File, kind: Kind, named: bool) -> io::Result<Self> {
        let lengths = vec![(0, file.metadata()?.len())];
        let mut model = Self { kind, pages: BTreeMap::new(), lengths, named, now: 0 };
        each_run_of_data(file, |run| {
            read(file, run, |at, bytes| {
                let page = Page::settled(Arc::new(bytes.try_into().expect("a whole page")));
                model.pages.insert(at, Arc::new(page));
            })
        })?;
        Ok(model)
    }

    /// The length that a read sees.
    pub fn len(&self) -> u64 {
        self.lengths.last().expect("there is always a durable length").1
    }

    pub fn set_len(&mut self, len: u64) {
        self.now += 1;
        self.lengths.push((self.now, len));
    }

    fn unit(&self) -> u64 {
        match self.kind {
            Kind::Direct => 64,
            Kind::File => 512,
        }
    }

    /// Widens `range` to whole units.
    pub fn units(&self, range: &Range<u64>) -> Range<u64> {
        range.start / self.unit() * self.unit()..range.end.next_multiple_of(self.unit())
    }

    /// Notes what the units that `range` touches now hold.
    pub fn observe(&mut self, file: &File, range: &Range<u64>, cause: Cause) -> io::Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        read(file, self.units(range), |at, bytes| self.update(at, bytes, cause))
    }

    /// Finds the plain stores in the whole file.
    pub fn observe_stores(&mut self, file: &File, mirror: &Mirror) -> io::Result<()> {
        each_run_of_data(file, |run| {
            for at in run.step_by(PAGE) {
                if !mirror.holds(at, self.pages.get(&at).map_or(&*ZEROS, |page| &page.visible)) {
                    self.observe(file, &(at..at + PAGE as u64), Cause::Store)?;
                }
            }
            Ok(())
        })
    }

    fn update(&mut self, at: u64, bytes: &[u8], cause: Cause) {
        let start = (at - page_of(at)) as usize;
        let span = start..start + bytes.len();
        let known = self.pages.get(&page_of(at));
        let rewritten = cause == Cause::Write && known.is_some_and(|page| !page.pending.is_empty());
        if !rewritten && known.map_or(&*ZEROS, |page| &page.visible)[span.clone()] == *bytes {
            return;
        }
        self.now += 1;
        let unit = self.unit() as usize;
        let blank = || Arc::new(Page::settled(ZEROS.clone()));
        let page = self.pages.entry(page_of(at)).or_insert_with(blank);
        Arc::make_mut(page).update(span, bytes, unit, self.now, cause);
    }

    /// Completes a flush of `lines`, with the bytes that they held at `flushed`.
    pub fn fence(&mut self, lines: &Range<u64>, flushed: Stamp) {
        for (at, page) in self.pages.range_mut(page_of(lines.start)..lines.end) {
            page.settle(|v| v.stamp <= flushed && lines.contains(&(at + v.unit.start as u64)));
        }
    }

    /// Completes the system calls that returned by `began`.
    pub fn sync(&mut self, began: Stamp) {
        for page in self.pages.values_mut() {
            page.settle(|v| v.stamp <= began && matches!(v.cause, Cause::Write | Cause::Hole));
        }
        let covered = self.lengths.iter().rposition(|&(stamp, _)| stamp <= began);
        self.lengths.drain(..covered.unwrap_or(0));
    }

    /// Puts the pending writes beyond the reach of any later sync.
    pub fn forget_writes(&mut self) {
        for page in self.pages.values_mut().filter(|page| !page.pending.is_empty()) {
            for version in &mut Arc::make_mut(page).pending {
                if version.cause == Cause::Write {
                    version.cause = Cause::Forgotten;
                }
            }
        }
    }
}

fn page_of(at: u64) -> u64 {
    at & !(PAGE as u64 - 1)
}

/// Visits each run of whole pages that are not holes.
fn each_run_of_data(
    file: &File,
    mut visit: impl FnMut(Range<u64>) -> io::Result<()>,
) -> io::Result<()> {
    let mut end = 0;
    loop {
        let start = match seek(file, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return Ok(()),
            start => start?,
        };
        end = seek(file, SeekFrom::Hole(start))?.max(start + 1).next_multiple_of(PAGE as u64);
        visit(page_of(start)..end)?;
    }
}

/// Visits `range` in parts that cross no page. Past the end of the file it reads zeros.
fn read(file: &File, range: Range<u64>, mut visit: impl FnMut(u64, &[u8])) -> io::Result<()> {
    const BATCH: u64 = 16 * PAGE as u64;
    let mut buffer = vec![0; (range.end - range.start).min(BATCH) as usize];
    let mut at = range.start;
    while at < range.end {
        let batch = &mut buffer[..((page_of(at) + BATCH).min(range.end) - at) as usize];
        let found = file.read_at(batch, at)?;
        batch[found..].fill(0);
        let (head, rest) = batch.split_at(batch.len().min(PAGE - (at - page_of(at)) as usize));
        for part in [head].into_iter().chain(rest.chunks(PAGE)) {
            visit(at, part);
            at += part.len() as u64;
        }
    }
    Ok(())
}
