//! Which addresses are free: whole chunks, and runs of pages in the chunks that were read.

use super::blocks::{erase, punch};
use super::map::{Allocation, Map, overlap};
use super::runs::Runs;
use super::slabs::Slabs;
use crate::Result;
use crate::format::geometry::Chunk;
use crate::format::word::ChunkWord;
use crate::format::{Offset, PAGE, Span};
use crate::home::Home;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unused,
    /// Taken whole, by something that has no entry in this chunk's table.
    Covered,
    /// It has a table. Nothing in it changes until it is read.
    Unread,
    Read,
}

pub(crate) struct Heap {
    /// Chunks beyond the end are unused.
    chunks: Vec<State>,
    unread: Vec<Chunk>,
    runs: Runs,
    pub slabs: Slabs,
    /// Spans that the stored map calls free and that are not: the log, and retired pages.
    unlisted: Vec<Span>,
    /// Free space in the chunks below this may still have blocks, after a crash.
    unswept: usize,
    rng: fastrand::Rng,
    /// Pages come from the lowest place that fits, and not from the tightest.
    pub lowest_first: bool,
}

impl Heap {
    /// Reads the directory, and no table.
    pub(crate) fn new(
        map: Map<'_>,
        unlisted: Vec<Span>,
        unswept: usize,
        seed: u64,
    ) -> Result<Self> {
        let home = map.home;
        let count = home.geometry.chunks_before(home.length());
        let (mut chunks, mut unread) = (Vec::with_capacity(count), Vec::new());
        for chunk in (0..count).map(Chunk) {
            chunks.push(match map.chunk_state(chunk)? {
                ChunkWord::Unused => State::Unused,
                ChunkWord::Covered => State::Covered,
                ChunkWord::Tabled => State::Unread,
            });
            unread.extend((chunks[chunk.0] == State::Unread).then_some(chunk));
        }
        for at in unlisted.iter().map(|span| span.at) {
            let chunk = home.geometry.chunk_of(at);
            if at != home.geometry.chunk(chunk).at && chunks[chunk.0] != State::Unread {
                return Err(crate::Error::damaged(format_args!(
                    "its log uses {at}, in a chunk that has no table"
                )));
            }
        }
        for chunk in unlisted.iter().flat_map(|&span| home.geometry.chunks_starting_in(span)) {
            if chunks[chunk.0] != State::Unused {
                return Err(overlap(home.geometry.chunk(chunk).at));
            }
            chunks[chunk.0] = State::Covered;
        }
        // The last chunk is read first, as it has the most room. Short-lived programs would never
        // reach the space freed in most of the others, if all tried them in the same order.
        let mut rng = fastrand::Rng::with_seed(seed);
        if let Some((_last, others)) = unread.split_last_mut() {
            rng.shuffle(others);
        }
        let (runs, slabs) = (Runs::default(), Slabs::new(map.overlay.clone()));
        Ok(Self {
            chunks,
            unread,
            runs,
            slabs,
            unlisted,
            unswept: unswept.min(count),
            rng,
            lowest_first: false,
        })
    }

    fn state(&self, chunk: Chunk) -> State {
        self.chunks.get(chunk.0).copied().unwrap_or(State::Unused)
    }

    fn set_state(&mut self, chunk: Chunk, state: State) {
        if chunk.0 >= self.chunks.len() {
            self.chunks.resize(chunk.0 + 1, State::Unused);
        }
        self.chunks[chunk.0] = state;
    }

    /// Reads the table of the chunk that holds `inside`, unless that is done.
    pub(crate) fn read_around(&mut self, home: &Home, inside: Offset) -> Result<()> {
        let chunk = home.geometry.chunk_of(inside);
        if self.state(chunk) != State::Unread {
            return Ok(());
        }
        let allocations: Vec<_> = self.slabs.map(home).allocations(chunk).collect::<Result<_>>()?;
        self.check_apart(home, chunk, &allocations)?;
        let usable = usable(home, chunk);
        let end = allocations.last().map_or(usable.at, |last| last.pages().end());
        self.runs.insert(usable);
        for allocation in allocations {
            self.runs.remove(allocation.pages());
            if let Allocation::Slab(at, kind, class) = allocation {
                self.slabs.note_unread(at, kind, class);
            }
        }
        for span in self.unlisted.extract_if(.., |span| span.overlaps(usable)) {
            self.runs.remove(span);
        }
        self.set_state(chunk, State::Read);
        if chunk.0 < self.unswept {
            self.runs.starting_in(usable).try_for_each(|run| punch(home, run))?;
            if end > usable.end() {
                // The extent may have been growing into the rest of its last chunk.
                punch(home, rest_of_chunk(home, end))?;
            }
        }
        Ok(())
    }

    /// Checks that what the table of `chunk` lists belongs to nothing else: not to a later chunk,
    /// the log or retired pages. Freeing it would hand out pages that are in use.
    fn check_apart(&self, home: &Home, chunk: Chunk, allocations: &[Allocation]) -> Result<()> {
        let (whole, table) = (home.geometry.chunk(chunk), home.geometry.table(chunk));
        let last = allocations.last().map_or(table, Allocation::pages);
        let is_shared = |&later: &Chunk| later != chunk && self.state(later) != State::Covered;
        if let Some(later) = home.geometry.chunks_starting_in(last).find(is_shared) {
            return Err(overlap(home.geometry.chunk(later).at));
        }
        let reach = whole.at.to(whole.end().max(last.end()));
        let is_listed = |span: &Span| {
            let next = allocations.partition_point(|listed| listed.pages().end() <= span.at);
            span.overlaps(table)
                || allocations.get(next).is_some_and(|it| it.pages().overlaps(*span))
        };
        let clash = self.unlisted.iter().find(|span| span.overlaps(reach) && is_listed(span));
        clash.map_or(Ok(()), |span| Err(overlap(span.at)))
    }

    /// Reads up to `count` more tables, and says whether there were any.
    pub(crate) fn read_more(&mut self, home: &Home, count: usize) -> Result<bool> {
        let mut read = 0;
        while let Some(chunk) = self.unread.last().copied().filter(|_| read < count) {
            read += usize::from(self.state(chunk) == State::Unread);
            self.read_around(home, home.geometry.chunk(chunk).at)?;
            self.unread.pop();
        }
        Ok(read > 0)
    }

    pub(crate) fn random(&mut self) -> u64 {
        self.rng.u64(..)
    }

    /// Takes `len` bytes that lie in one chunk with a table.
    pub(crate) fn take_inside_a_chunk(
        &mut self,
        home: &Home,
        len: u64,
        align: u64,
    ) -> Result<Option<Span>> {
        if self.lowest_first {
            let span = self.lowest_fit(home, len, align).map(|at| at.span(len));
            let span = span.filter(|&span| self.runs.contains(span));
            return Ok(span.inspect(|&span| self.runs.remove(span)));
        }
        match self.runs.take(len, align) {
            None if self.read_more(home, 4)? => Ok(self.runs.take(len, align)),
            taken => Ok(taken),
        }
    }

    /// Takes `len` bytes that start in a chunk with a table, without making a new one.
    pub(crate) fn take(&mut self, home: &Home, len: u64, align: u64) -> Result<Option<Span>> {
        if let Some(span) = self.take_inside_a_chunk(home, len, align)? {
            return Ok(Some(span));
        }
        // What is left of its last chunk is lost to an extent that leaves its first, so only one
        // that fills no less than half a chunk may do so.
        if len >= home.geometry.chunk_len() / 2 && !self.lowest_first {
            for chunk in (0..self.chunks.len()).map(Chunk) {
                let usable = usable(home, chunk);
                let tail = self.runs.last_in(usable).filter(|run| run.end() == usable.end());
                if let Some(tail) = tail.filter(|tail| tail.len >= 2 * PAGE && align == PAGE)
                    && self.extend(home, tail.at, tail.at + len)?
                {
                    return Ok(Some(tail.at.span(len)));
                }
            }
        }
        Ok(None)
    }

    /// Takes unused chunks that hold `len` bytes, `skip` bytes into the first.
    pub(crate) fn take_chunks(&mut self, home: &Home, skip: u64, len: u64) -> Result<Option<Span>> {
        let Some(span) = self.find_chunks(home, skip, len) else { return Ok(None) };
        let chunks = home.geometry.chunks_starting_in(Offset(span.at.0 - skip).to(span.end()));
        chunks.into_iter().try_for_each(|chunk| self.cover(home, chunk))?;
        Ok(Some(span))
    }

    fn find_chunks(&self, home: &Home, skip: u64, len: u64) -> Option<Span> {
        let wanted = (skip + len).div_ceil(home.geometry.chunk_len()) as usize;
        let is_taken = |&chunk: &usize| self.state(Chunk(chunk)) != State::Unused;
        let mut first = 0;
        while let Some(taken) = (first..self.chunks.len().min(first + wanted)).rfind(is_taken) {
            first = taken + 1;
        }
        let span = (home.geometry.chunk(Chunk(first)).at + skip).span(len);
        (span.end() <= home.limit()).then_some(span)
    }

    /// The lowest place for `len` bytes, in a chunk that was read or in unused ones.
    pub(crate) fn lowest_fit(&self, home: &Home, len: u64, align: u64) -> Option<Offset> {
        let skip = home.geometry.table(Chunk(0)).len.next_multiple_of(align);
        let unused = self.find_chunks(home, skip, len).map(|span| span.at);
        self.runs.lowest_fit(len, align).into_iter().chain(unused).min()
    }

    fn cover(&mut self, home: &Home, chunk: Chunk) -> Result<()> {
        if chunk.0 < self.unswept {
            punch(home, home.geometry.chunk(chunk))?;
        }
        self.set_state(chunk, State::Covered);
        Ok(())
    }

    /// The chunk in which `taken` starts now has an empty table, and the rest of it is free.
    pub(crate) fn tabled(&mut self, home: &Home, taken: Span) {
        let chunk = home.geometry.chunk_of(taken.at);
        self.set_state(chunk, State::Read);
        self.runs.insert(usable(home, chunk));
        self.runs.remove(taken);
    }

    /// Takes `from..to`, if it is free, for something that ends at `from`.
    pub(crate) fn extend(&mut self, home: &Home, from: Offset, to: Offset) -> Result<bool> {
        let chunk = home.geometry.chunk_of(Offset(from.0 - 1));
        let inside = from.to(to.min(home.geometry.chunk(chunk).end()));
        let beyond = || home.geometry.chunks_starting_in(from.to(to));
        let is_free = to <= home.limit()
            && (inside.len == 0
                || self.state(chunk) == State::Covered
                || self.runs.contains(inside))
            && beyond().all(|chunk| self.state(chunk) == State::Unused);
        if is_free {
            self.runs.remove(inside);
            beyond().try_for_each(|chunk| self.cover(home, chunk))?;
        }
        Ok(is_free)
    }

    /// Frees `span`, which is all of something that was taken, or its tail.
    pub(crate) fn give(&mut self, home: &Home, span: Span) -> Result<()> {
        self.read_around(home, span.at)?;
        let chunk = home.geometry.chunk_of(span.at);
        if self.state(chunk) == State::Read {
            self.runs.insert(span.at.to(span.end().min(usable(home, chunk).end())));
        }
        self.unlisted.retain(|unlisted| !unlisted.overlaps(span) || unlisted.at < span.at);
        let mut emptied = home.geometry.chunks_starting_in(span).peekable();
        if emptied.peek().is_none() {
            return Ok(());
        }
        emptied.for_each(|chunk| self.set_state(chunk, State::Unused));
        // A crash may have left blocks there, and no table leads a sweep to them.
        punch(home, rest_of_chunk(home, span.end()))
    }

    /// Takes every chunk but the first whose table lists nothing.
    pub(crate) fn take_empty_chunks(&mut self, home: &Home) -> Vec<Chunk> {
        let is_empty = |&chunk: &Chunk| self.runs.contains(usable(home, chunk));
        let read = (1..self.chunks.len()).map(Chunk).filter(|&c| self.state(c) == State::Read);
        let empty: Vec<Chunk> = read.filter(is_empty).collect();
        for &chunk in &empty {
            self.runs.remove(usable(home, chunk));
            self.set_state(chunk, State::Covered);
        }
        empty
    }

    /// Undoes [`Heap::take_empty_chunks`] for one of them.
    pub(crate) fn keep_empty_chunk(&mut self, home: &Home, chunk: Chunk) {
        self.runs.insert(usable(home, chunk));
        self.set_state(chunk, State::Read);
    }

    /// Returns the stray blocks of up to `count` chunks, and says how many chunks remain.
    pub(crate) fn sweep(&mut self, home: &Home, count: usize) -> Result<usize> {
        for chunk in (0..self.unswept).rev().take(count).map(Chunk) {
            let span = home.geometry.chunk(chunk);
            match self.state(chunk) {
                State::Unused => punch(home, span)?,
                _ => self.read_around(home, span.at)?,
            }
            self.unswept = chunk.0;
        }
        Ok(self.unswept)
    }

    /// Makes zeros of the free pages in `chunk`, whose last slab or extent stops at `end`. That
    /// extent is not growing.
    pub(crate) fn erase_free_pages(
        &mut self,
        home: &Home,
        chunk: Chunk,
        end: Option<Offset>,
    ) -> Result<()> {
        let whole = home.geometry.chunk(chunk);
        self.read_around(home, whole.at)?;
        let unused = (self.state(chunk) == State::Unused).then_some(whole);
        let beyond = end.filter(|&end| end > whole.end()).map(|end| rest_of_chunk(home, end));
        self.runs
            .starting_in(whole)
            .chain(unused)
            .chain(beyond)
            .try_for_each(|span| erase(home, span))
    }

    /// An offset above everything that is taken.
    pub(crate) fn high_water(&self, home: &Home) -> Offset {
        let last = self.chunks.iter().rposition(|&state| state != State::Unused).unwrap_or(0);
        let usable = usable(home, Chunk(last));
        let tail = self.runs.last_in(usable).filter(|run| run.end() == usable.end());
        tail.map_or(usable.end(), |tail| tail.at).min(home.length())
    }
}

/// A device, or the reserved address space, may end inside a chunk.
fn usable(home: &Home, chunk: Chunk) -> Span {
    let usable = home.geometry.usable(chunk);
    usable.at.to(usable.end().min(home.limit()).max(usable.at))
}

/// From `end` to the end of the chunk in which something ends there.
fn rest_of_chunk(home: &Home, end: Offset) -> Span {
    end.to(home.geometry.chunk(home.geometry.chunk_of(Offset(end.0 - 1))).end())
}
