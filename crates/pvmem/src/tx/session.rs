//! The state of an open transaction, and how it finds objects.

use std::cell::{RefCell, RefMut};
use std::hash::{BuildHasher, RandomState};

use super::arena::Arena;
use super::committed::Latest;
use super::pieces::Pieces;
use super::reference::Target;
use crate::engine::{Engine, NewSlab};
use crate::format::record::{Boundary, Record};
use crate::format::word::Generation;
use crate::format::{Span, Stamp, Tally};
use crate::heap::Object;
use crate::heap::map::Guess;
use crate::lock::{Conflict, Held, NONE, WriteLock};
use crate::view::View;
use crate::{Durability, Error, ErrorKind, Logging, Result};

/// An object that the transaction has locked for writing.
#[derive(Clone, Copy)]
pub(super) struct Touched {
    pub object: Object,
    /// The next older object under the same lock.
    pub older: u32,
    pub birth: Birth,
    pub freed: bool,
    pub edits: Edits,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Birth {
    /// It was committed with this length, and may have grown since.
    Earlier {
        len: u64,
    },
    /// In a shared slab,
    Slot,
    /// or in one of [`Context::slabs`].
    OwnSlot,
    Extent,
    /// A new extent that was freed, and whose pages are given back.
    Undone,
}

/// Where an object's edited bytes are.
#[derive(Clone, Copy)]
pub(super) enum Edits {
    None,
    /// A small object's private copy, of which the `present` granules are filled in.
    Copy {
        data: *mut u8,
        present: u64,
        dirty: u64,
    },
    /// A small object's home, of which the old bytes of the `saved` granules are kept.
    InPlace {
        saved: u64,
    },
    /// A large object's pieces, by their index in [`Context::pieces`].
    Pieces {
        index: usize,
        place: Place,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Private,
    /// At home, with the old bytes kept.
    Undo,
    /// At the home of a new extent on a direct medium, which has no old bytes.
    Unlogged,
}

/// The old bytes of a span that is edited in place.
#[derive(Clone, Copy)]
pub(super) struct Saved {
    pub span: Span,
    pub data: *const u8,
}

/// Whether edits happen in place.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Undo {
    #[default]
    No,
    /// From the first edit on, if checkpoints can be held off then.
    Wanted,
    Holding,
}

/// One thread's transaction. It outlives the transaction, so that its buffers are reused.
#[derive(Default)]
pub(crate) struct Context {
    pub(super) open: bool,
    pub(super) thread: usize,
    pub(super) held: Held,
    pub(super) durability: Durability,
    /// The application left the durability to the store.
    pub(super) may_relax: bool,
    pub(super) undo: Undo,
    /// Shorter edits go to private copies, whatever `undo` says.
    pub(super) undo_from: usize,
    /// The transaction may act on what it reads before it ends.
    pub(super) settles_early: bool,
    /// Why the transaction can only abort.
    pub(super) doomed: Option<Error>,

    /// Present once it has met a waiting version.
    pub(super) latest: Option<Box<Latest>>,
    pub(super) objects: Vec<Touched>,
    pub(super) arena: Arena,
    /// The first `pieces_used` are in use.
    pub(super) pieces: Vec<Pieces>,
    pub(super) pieces_used: usize,
    pub(super) saved: Vec<Saved>,
    /// Slabs that this transaction made: those with room, and those without.
    pub(super) slabs: Vec<NewSlab>,
    pub(super) full_slabs: Vec<NewSlab>,
    /// Which of `objects` are new, and for the program to store to itself.
    pub(super) unlogged: Vec<usize>,
    pub(super) tally: Tally,
    pub(super) record: Record,
    /// The operations before this only fill new objects.
    pub(super) fills: Boundary,
    /// The stamp of the last old image logged.
    pub(super) undo_stamp: Option<Stamp>,

    /// An object was allocated, grown or freed.
    pub(super) uses_heap: bool,
    /// Pages were taken.
    pub(super) takes_pages: bool,
    /// Bytes were written to their home, and need a barrier before the record.
    pub(super) wrote_home: bool,
    /// Roughly the bytes that the record will hold, and how many of them are new extents.
    pub(super) logged: u64,
    pub(super) logged_extents: u64,
    /// The least [`Session::age`] of an object that was edited or freed.
    pub(super) oldest_changed: usize,
    pub(super) generation: Generation,
}

// SAFETY: the pointers lead into the context's own arena or into the store's view, and are used
// only while a transaction is open, which never leaves its thread.
unsafe impl Send for Context {}

impl Context {
    pub(crate) fn new(engine: &Engine, thread: usize) -> RefCell<Self> {
        let seed =
            engine.tuning.seed.map(|seed| seed ^ thread as u64 ^ engine.header.lock().current.lap);
        // `Rng::new` would allocate a thread handle, which Valgrind counts as a C program's leak.
        let seed = seed.unwrap_or_else(|| RandomState::new().hash_one(thread));
        let generation = fastrand::Rng::with_seed(seed).u16(..);
        RefCell::new(Self { thread, generation, held: engine.locks.new_held(), ..Self::default() })
    }
}

/// How a transaction runs.
pub(crate) struct Mode {
    pub durability: Durability,
    pub may_relax: bool,
    pub logging: Logging,
    pub exclusive: bool,
}

/// The open transaction of a thread, for the length of one call.
pub(crate) struct Session<'s> {
    pub(super) engine: &'s Engine,
    pub(super) cx: RefMut<'s, Context>,
}

/// Where a lookup found an object.
#[derive(Clone, Copy)]
pub(super) enum Found {
    Committed(Object),
    /// In [`Context::objects`].
    Touched(usize),
}

impl<'s> Session<'s> {
    #[inline]
    pub(crate) fn begin(&mut self, mode: Mode) -> Result<()> {
        let (engine, cx) = (self.engine, &mut *self.cx);
        if std::mem::replace(&mut cx.open, true) {
            return Err(nested());
        }
        (cx.durability, cx.may_relax, cx.undo) = (mode.durability, mode.may_relax, Undo::No);
        if mode.logging == Logging::Undo || engine.thrift.get().frugal {
            cx.plan_undo(engine, mode.logging);
        }
        cx.settles_early = mode.exclusive && !engine.home.is_direct();
        engine.locks.begin(&mut cx.held, mode.exclusive);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn check_usable(&self) -> Result<()> {
        let is_barred = self.cx.doomed.is_some() | self.engine.home.medium.is_inherited();
        if is_barred { Err(self.refusal()) } else { Ok(()) }
    }

    /// Fails unless one more object can be written, and listed in [`Context::objects`].
    #[inline(always)]
    pub(super) fn prepare_to_list(&mut self) -> Result<()> {
        self.check_usable()?;
        let cx = &mut *self.cx;
        cx.arena.make_room(&mut cx.objects)
    }

    #[cold]
    fn refusal(&self) -> Error {
        self.cx.doomed.clone().unwrap_or_else(forked)
    }

    #[cold]
    pub(super) fn doom(&mut self, error: Error) -> Error {
        self.cx.doomed.get_or_insert(error).clone()
    }

    #[cold]
    pub(super) fn conflict(&mut self, _: Conflict) -> Error {
        let conflict = Error::new(
            ErrorKind::Conflict,
            "another transaction holds an object that this one needs",
        );
        self.doom(conflict.with_help("abort this transaction and run it again"))
    }

    /// Locks everything for reading, which waits for every writer to end.
    pub(crate) fn lock_everything(&mut self) -> Result<()> {
        self.engine.locks.read_all(&mut self.cx.held).map_err(|lost| self.conflict(lost))?;
        self.engine.settle(self.cx.held.seen)
    }

    /// Roughly the bytes that the record will hold.
    pub(crate) fn logged(&self) -> u64 {
        self.cx.logged
    }

    /// The greatest stamp of the locks that the transaction holds.
    pub(crate) fn seen(&self) -> Stamp {
        self.cx.held.seen
    }

    /// Locks `target` for reading, and finds it.
    pub(super) fn find(&mut self, target: Target) -> Result<Found> {
        self.find_guessed(target, View::bare(&self.engine.home).guess_slot(target.at))
    }

    #[inline(always)]
    pub(super) fn find_guessed(&mut self, target: Target, guess: Option<Guess>) -> Result<Found> {
        self.check_usable()?;
        match self.engine.locks.read(&mut self.cx.held, target.at) {
            Ok(newest) => self.identify(target, guess, newest),
            Err(lost) => Err(self.conflict(lost)),
        }
    }

    /// Locks `target` for writing, and returns its index in [`Context::objects`].
    #[inline(always)]
    pub(super) fn touch(&mut self, target: Target) -> Result<usize> {
        let (found, lock) = self.find_to_write(target)?;
        Ok(match found {
            Found::Touched(index) => index,
            Found::Committed(object) => {
                self.list(lock, object, Birth::Earlier { len: object.len }, Edits::None)
            }
        })
    }

    #[inline(always)]
    pub(super) fn find_to_write(&mut self, target: Target) -> Result<(Found, WriteLock)> {
        let guess = View::bare(&self.engine.home).guess_slot(target.at);
        self.prepare_to_list()?;
        match self.engine.locks.write(&mut self.cx.held, target.at) {
            Ok(lock) => Ok((self.identify(target, guess, lock.newest)?, lock)),
            Err(lost) => Err(self.conflict(lost)),
        }
    }

    #[inline(always)]
    fn identify(&mut self, target: Target, guess: Option<Guess>, mut index: u32) -> Result<Found> {
        if self.cx.settles_early {
            self.engine.settle(self.cx.held.seen)?;
        }
        while index != NONE {
            let touched = &self.cx.objects[index as usize];
            if touched.object.at == target.at {
                let live = !touched.freed && target.matches(&touched.object);
                return if live {
                    Ok(Found::Touched(index as usize))
                } else {
                    Err(target.missing())
                };
            }
            index = touched.older;
        }
        let object = self.committed_object(target.at, guess)?;
        object.filter(|it| target.matches(it)).map(Found::Committed).ok_or_else(|| target.missing())
    }

    /// Adds `object`, whose lock is `lock`, to [`Context::objects`].
    #[inline(always)]
    pub(super) fn list(
        &mut self,
        lock: WriteLock,
        object: Object,
        birth: Birth,
        edits: Edits,
    ) -> usize {
        let cx = &mut *self.cx;
        let index = cx.objects.len();
        cx.held.set_newest(lock, index as u32);
        cx.objects.push(Touched { object, older: lock.newest, birth, freed: false, edits });
        index
    }

    /// Locks and lists a new `object`. An abort finds it even if locking it fails.
    #[inline(always)]
    pub(super) fn enlist(&mut self, object: Object, birth: Birth, edits: Edits) -> Result<usize> {
        match self.engine.locks.write(&mut self.cx.held, object.at) {
            Ok(lock) => Ok(self.list(lock, object, birth, edits)),
            Err(lost) => {
                self.cx.objects.push(Touched { object, older: NONE, birth, freed: false, edits });
                Err(self.conflict(lost))
            }
        }
    }

    /// The live object that `target` names.
    #[inline]
    pub(crate) fn object(&mut self, target: Target) -> Result<Object> {
        Ok(match self.find(target)? {
            Found::Committed(object) => object,
            Found::Touched(index) => self.cx.objects[index].object,
        })
    }

    /// As [`Session::object`], with the write lock.
    pub(crate) fn lock_for_writing(&mut self, target: Target) -> Result<Object> {
        self.touch(target).map(|index| self.cx.objects[index].object)
    }

    /// Whether the transaction has neither made `target` nor locked it for writing.
    pub(crate) fn is_untouched(&mut self, target: Target) -> Result<bool> {
        Ok(matches!(self.find(target)?, Found::Committed(_)))
    }

    /// Zero for an object that was committed, and one more than its index for a new one.
    #[inline]
    pub(super) fn age(&self, index: usize) -> usize {
        if matches!(self.cx.objects[index].birth, Birth::Earlier { .. }) { 0 } else { index + 1 }
    }

    /// The changes to the store's totals.
    #[inline]
    pub(crate) fn tally(&mut self) -> &mut Tally {
        &mut self.cx.tally
    }
}

#[cold]
fn nested() -> Error {
    Error::new(ErrorKind::Nested, "this thread already has a transaction that writes to the store")
        .with_help("use the open transaction, or end it first")
}

#[cold]
pub(crate) fn forked() -> Error {
    Error::of_store(ErrorKind::Forked, "was opened by the parent of this forked process")
        .with_help("open the store after the fork, once the parent has closed it")
}
