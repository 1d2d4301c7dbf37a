//! The locks under which writers change homes in place, and the old bytes that they leave there for a
//! snapshot that begins too early to see the change.

use crossbeam_utils::CachePadded;
use pvmem_media::Ticket;

use crate::format::Span;
use crate::format::record::{Op, Record};
use crate::home::{Changes, Home};
use crate::sync::atomic::Ordering::{Release, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sync::{SpinGuard, SpinLock};
use crate::view::{Moment, Piece};
use crate::{Result, memory};

const GATES: usize = 16;

pub(super) struct Gates {
    gates: Box<[CachePadded<Gate>]>,
    /// How many of them have ever been locked.
    used: AtomicUsize,
}

#[derive(Default)]
struct Gate {
    old: SpinLock<OldBytes>,
    has_old: AtomicBool,
}

#[derive(Default)]
struct OldBytes {
    uncommitted: Vec<Uncommitted>,
    unsynced: Vec<Unsynced>,
}

/// What an open transaction of the thread `editor` has edited in place.
struct Uncommitted {
    editor: usize,
    span: Span,
    bytes: *const u8,
}

// SAFETY: the bytes are only read, under the gate's lock, and their editor takes that to remove them.
unsafe impl Send for Uncommitted {}

/// What a commit to a file has overwritten, until the write `needs` is durable.
struct Unsynced {
    ticket: Ticket,
    needs: Ticket,
    /// Its writes hold old bytes, of which the first count. It also lists the pages that were freed.
    old: Record,
}

/// Copies of what the gates hold.
#[derive(Default)]
pub(super) struct Collected {
    /// In the order of the commits.
    pub unsynced: Vec<Overwritten>,
    pub uncommitted: Vec<(usize, Piece)>,
}

pub(super) struct Overwritten {
    ticket: Ticket,
    pub needs: Ticket,
    pub pieces: Vec<Piece>,
    pub freed: Vec<Span>,
}

/// A locked gate. One from [`Versions::try_in_place`](super::Versions::try_in_place) proves that no
/// snapshot is open, and that none begins before it is dropped.
pub(crate) struct InPlace<'a> {
    gate: &'a Gate,
    old: SpinGuard<'a, OldBytes>,
    editor: Option<usize>,
}

impl Default for Gates {
    fn default() -> Self {
        Self { gates: (0..GATES).map(|_| CachePadded::default()).collect(), used: 0.into() }
    }
}

impl Gates {
    #[inline(always)]
    pub(super) fn lock(&self, editor: Option<usize>) -> InPlace<'_> {
        let index = editor.unwrap_or(0) % GATES;
        if index >= self.used.load(SeqCst) {
            self.used.fetch_max(index + 1, SeqCst);
        }
        let gate = &*self.gates[index];
        InPlace { gate, old: gate.old.lock(), editor }
    }

    #[inline]
    fn used(&self) -> impl Iterator<Item = &Gate> {
        self.gates[..self.used.load(SeqCst)].iter().map(|gate| &**gate)
    }

    /// Whether no change in place is under way, and none has left old bytes.
    #[inline]
    pub(super) fn are_clear(&self) -> bool {
        self.used().all(|gate| !gate.old.is_locked() && !gate.has_old.load(SeqCst))
    }

    #[inline]
    pub(super) fn have_old_bytes(&self) -> bool {
        self.used().any(|gate| gate.has_old.load(SeqCst))
    }

    /// Waits for the changes in place that are under way.
    pub(super) fn wait(&self) {
        self.used().filter(|gate| gate.old.is_locked()).for_each(|gate| drop(gate.old.lock()));
    }

    /// Gives `take` the old bytes that still matter, if there are any, and then empties the gates.
    #[inline]
    pub(super) fn collect(&self, synced: Ticket, take: impl FnOnce(Collected)) -> Result<()> {
        let full = self.used().filter(|gate| gate.has_old.load(SeqCst));
        let mut full: Vec<_> =
            full.map(|gate| InPlace { gate, old: gate.old.lock(), editor: None }).collect();
        let (mut collected, mut meter) = (Collected::default(), memory::Meter::default());
        full.iter().try_for_each(|gate| gate.old.copy_to(&mut collected, synced, &mut meter))?;
        if !(collected.unsynced.is_empty() && collected.uncommitted.is_empty()) {
            collected.unsynced.sort_unstable_by_key(|commit| commit.ticket);
            take(collected);
        }
        for gate in &mut full {
            *gate.old = OldBytes::default();
            gate.show();
        }
        Ok(())
    }
}

impl OldBytes {
    fn copy_to(&self, to: &mut Collected, synced: Ticket, meter: &mut memory::Meter) -> Result<()> {
        let mut copy = |at, bytes: &[u8]| {
            meter.add(bytes.len() + Piece::OVERHEAD)?;
            Result::<_>::Ok(Piece::copy_of(at, Moment::default(), bytes))
        };
        for &Unsynced { ticket, needs, ref old } in
            self.unsynced.iter().filter(|it| it.needs > synced)
        {
            let mut commit = Overwritten { ticket, needs, pieces: Vec::new(), freed: Vec::new() };
            for op in old.ops() {
                match op {
                    Op::Write(at, bytes) => memory::push(&mut commit.pieces, copy(at, bytes)?)?,
                    Op::Retire(span) => memory::push(&mut commit.freed, span)?,
                    _ => {}
                }
            }
            to.unsynced.push(commit);
        }
        for edit in &self.uncommitted {
            for (at, part) in edit.parts() {
                memory::push(&mut to.uncommitted, (edit.editor, copy(at, part)?))?;
            }
        }
        Ok(())
    }
}

/// Stores a version that no snapshot is older than.
pub(super) fn send_home(home: &Home, piece: &Piece, mut mark: impl FnMut(Span)) {
    if home.medium.role() == pvmem_media::Role::SharedWriter {
        // Another handle may have stored it already, and not made it durable.
        mark(piece.span);
    }
    // SAFETY: whoever can see this version reads it from an overlay, and not at home.
    unsafe { home.store_differences(piece.span.at, piece.bytes(), mark) };
}

impl Uncommitted {
    /// Its bytes, in parts that are small enough to allocate without asking.
    fn parts(&self) -> impl Iterator<Item = (crate::format::Offset, &[u8])> {
        const PART: usize = 1 << 15;
        // SAFETY: the editor keeps the bytes until it has removed this from its gate.
        let bytes = unsafe { std::slice::from_raw_parts(self.bytes, self.span.len as usize) };
        self.span.range().step_by(PART).map(crate::format::Offset).zip(bytes.chunks(PART))
    }
}

impl InPlace<'_> {
    fn show(&self) {
        let has_old = !(self.old.uncommitted.is_empty() && self.old.unsynced.is_empty());
        self.gate.has_old.store(has_old, Release);
    }

    /// Leaves the old bytes of `span`, which the thread's transaction is about to edit in place.
    ///
    /// # Safety
    /// `bytes` is as long, and stays as it is until the transaction has committed, or has called
    /// [`Versions::abort_edits`](super::Versions::abort_edits).
    pub(crate) unsafe fn leave_edit(&mut self, span: Span, bytes: *const u8) -> Result<()> {
        let editor = self.editor.expect("only transactions edit in place");
        memory::push(&mut self.old.uncommitted, Uncommitted { editor, span, bytes })?;
        self.show();
        Ok(())
    }

    /// Removes what [`InPlace::leave_edit`] left, once the edits are committed or undone.
    #[inline(always)]
    pub(crate) fn end_edits(&mut self) {
        if !self.old.uncommitted.is_empty() {
            self.remove_edits();
        }
    }

    #[inline(never)]
    fn remove_edits(&mut self) {
        let (editor, edits) = (self.editor, &mut self.old.uncommitted);
        edits.retain(|edit| Some(edit.editor) != editor);
        edits.shrink_to(1024);
        self.show();
    }

    /// The bytes that `changes` replace, with those of the thread's edits in place.
    pub(crate) fn old_bytes(&self, home: &Home, changes: &Changes<'_>) -> Result<Record> {
        let mut old = Record::default();
        old.reserve(changes.record.len() as usize)?;
        let edits = self.old.uncommitted.iter().filter(|edit| Some(edit.editor) == self.editor);
        edits.flat_map(Uncommitted::parts).for_each(|(at, bytes)| old.push(Op::Write(at, bytes)));
        for op in changes.record.ops() {
            match op {
                Op::Retire(_) => old.push(op),
                op => home.targets(op, |span| {
                    if !changes.unversioned.contains(span) {
                        old.push_copy(span, |at, to| home.copy(at, to));
                    }
                }),
            }
        }
        old.finish().map(|()| old)
    }

    /// Leaves the [old bytes](InPlace::old_bytes) of the commit whose write is `ticket`, which
    /// snapshots must not see before the write `needs` is durable.
    pub(crate) fn leave_commit(
        &mut self,
        old: Record,
        (ticket, needs): (Ticket, Ticket),
        synced: Ticket,
    ) {
        self.old.unsynced.push(Unsynced { ticket, needs, old });
        self.forget_synced(synced);
    }

    /// Drops the old bytes of the commits that are durable.
    pub(super) fn forget_synced(&mut self, synced: Ticket) {
        self.old.unsynced.retain(|commit| commit.needs > synced);
        self.show();
    }
}
