//! Opening and recovering. Everything is checked before anything is written.

use std::path::Path;

use pvmem_media::{Access, Config, Dirty, Medium};

use super::header::check_length;
use super::{Copies, Engine, Header, Pins, Space, Template, create, sparse};
use crate::bits::SharedBits;
use crate::error::size;
use crate::format::geometry::SUPERBLOCKS;
use crate::format::superblock::Superblock;
use crate::format::{Offset, PAGE, SLAB, Span};
use crate::home::Home;
use crate::keeper::Keeper;
use crate::lock::Locks;
use crate::log::replay::Plan;
use crate::log::scan::{Scan, scan};
use crate::log::{LANES, Log};
use crate::sync::Mutex;
use crate::{Error, ErrorKind, Options, Result, memory, sites};

const LEAST_MAX_SIZE: u64 = 1 << 20;

/// A store's superblock and the records that follow it, as found.
struct Recovered {
    pub home: Home,
    pub copies: Copies,
    pub superblock: Superblock,
    pub scan: Scan,
}

impl Recovered {
    fn read(medium: Medium, writing: bool) -> Result<Self> {
        let (mut earlier_gap, had_writer) = (None, medium.has_writer());
        // A writer in another process may be appending, and replacing the superblock as it grows
        // the file or the log. Then what looks wrong looks different the next time.
        loop {
            let copies = Copies::read(&medium);
            medium.refresh_size()?;
            let outcome = copies.best(&medium).and_then(|superblock| {
                let geometry = superblock.validate(writing)?;
                check_length(&medium, &superblock)?;
                if superblock.closed != 0 {
                    return Ok((superblock, geometry, Scan::default()));
                }
                for segment in superblock.segments() {
                    // SAFETY: no other thread has the view, and nothing is replayed into it yet.
                    unsafe { medium.prepare_to_read(segment.range())? };
                }
                Ok((superblock, geometry, scan(&medium, &superblock)?))
            });
            if Copies::read(&medium) != copies {
                continue;
            }
            let (superblock, geometry, mut scan) = outcome?;
            // A live writer's record is partial only for now.
            if had_writer || medium.has_writer() {
                scan.dropped = 0;
            }
            match (scan.gap, earlier_gap) {
                (Some(gap), None) => earlier_gap = Some(gap),
                (Some(gap), Some(earlier)) if gap == earlier => return Err(gap.into()),
                _ => {
                    let home = Home::new(medium, geometry, superblock.length)?;
                    return Ok(Self { home, copies, superblock, scan });
                }
            }
        }
    }

    /// After `kill -9` or a failed sync, bytes can be readable and yet never become durable. So
    /// those that recovery relies on are written again, unchanged.
    fn make_durable(&self) -> Result<()> {
        let Self { home, copies, superblock, scan } = self;
        let current = SUPERBLOCKS.iter().zip(&copies.0).filter(|(_, copy)| *copy == superblock);
        let mut spans: Vec<Span> =
            current.map(|(at, _)| at.span(size_of::<Superblock>() as u64)).collect();
        let mut records = memory::collect(scan.records.iter().map(|record| Ok(record.span())))?;
        records.sort_unstable_by_key(|record| record.at);
        for record in records {
            match spans.last_mut() {
                Some(last) if record.at - last.end() < 64 && last.len < 1 << 20 => {
                    *last = last.at.to(record.end());
                }
                _ => memory::push(&mut spans, record)?,
            }
        }
        for span in spans {
            for at in span.range().step_by(memory::SMALL).map(Offset) {
                let part = at.to(span.end().min(at + memory::SMALL as u64));
                // SAFETY: the span was read from inside the store, and no other thread has that.
                unsafe {
                    let bytes = home.bytes(part).to_vec();
                    home.medium.write(sites::RECOVERY_WRITE, at.0, &bytes)?;
                }
            }
        }
        Ok(home.medium.barrier(sites::RECOVERY_BARRIER)?)
    }

    /// Replays `plan` into a view that writes nothing.
    fn replay_privately(&self, plan: &Plan<'_>) -> Result<()> {
        let medium = &self.home.medium;
        // SAFETY: no other thread has the store yet, and the replay comes last.
        unsafe {
            if sparse::is_sparse(&self.home, &self.superblock, plan)? {
                medium.prepare_to_read(0..self.home.length().0)?;
            }
            plan.run(|span| Ok(medium.unshare(span.range())?))
        }
    }

    /// Replays `plan` for a writer, and lists in `dirty` what its first checkpoint must write back.
    fn replay(&self, plan: &Plan<'_>, is_sparse: bool, dirty: &mut Dirty) -> Result<()> {
        let (home, medium) = (&self.home, &self.home.medium);
        if is_sparse {
            sparse::fill_fixed_parts(home, &self.superblock)?;
        }
        self.make_durable()?;
        plan.prepare_marks(dirty)?;
        let announce = |span: Span| {
            if is_sparse {
                medium.fill_holes(span.range())?;
            }
            medium.mark(dirty, span.range());
            Ok(())
        };
        // SAFETY: no other thread has the store yet, and nothing uses the file beyond its length.
        unsafe {
            plan.run(announce)?;
            // Growth that a crash cut short has left blocks there.
            if medium.size() > home.length().0 {
                medium.punch(home.length().0..medium.size())?;
            }
        }
        if is_sparse { sparse::fill_heap(home) } else { Ok(()) }
    }
}

impl Engine {
    /// Also returns how many partial records it dropped. `screen` sees the medium before it is read.
    pub(crate) fn open(
        path: &Path,
        options: &Options,
        screen: impl FnOnce(Medium) -> Result<Medium>,
    ) -> Result<(Self, u32)> {
        if let Some(mode @ 0o1000..) = options.mode {
            let message = format!("the mode {mode:#o} has more than a file's permissions");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        if let Some(Some(max_size @ ..LEAST_MAX_SIZE)) = options.max_size {
            let (asked, least) = (size(max_size), size(LEAST_MAX_SIZE));
            let message = format!("a maximum size of {asked} is too small: the least is {least}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let seed = options.tuning.random_seed();
        let medium = screen(open_medium(path, options)?)?;
        if create::is_blank(&medium) {
            if options.read_only || !(options.create || options.create_new) {
                let predicate = "is not a pVM store: it is empty, or its creation was interrupted";
                return Err(Error::of_store(ErrorKind::NotAStore, predicate));
            }
            if let Some(mode) = options.mode {
                medium.set_mode(mode).inspect_err(|_| medium.remove_if_new())?;
            }
            let max_size = options.max_size.flatten().unwrap_or(0);
            Template { max_size, ..Template::new(&options.tuning, seed) }
                .create(&medium, &|_| Ok(()))?;
        } else if options.create_new {
            return Err(Error::of_store(ErrorKind::Exists, "already exists"));
        }
        let found = Recovered::read(medium, !options.read_only)?;
        if found.superblock.unfinished != 0 {
            let predicate =
                "is not a whole store: the backup or salvage that wrote it did not finish";
            return Err(
                Error::of_store(ErrorKind::NotAStore, predicate).with_help("run that again")
            );
        }
        let dropped = found.scan.dropped;
        Ok((Self::start(found, options, seed)?, dropped))
    }

    /// Creates a store for a backup or a salvage, where there is nothing or an unfinished one.
    pub(crate) fn create_copy(
        path: &Path,
        options: &Options,
        template: &Template<'_>,
        fill: create::Fill<'_>,
    ) -> Result<Self> {
        let exists = || Error::of_store(ErrorKind::Exists, "already exists");
        let medium = open_medium(path, options)
            .map_err(|error| if error.kind() == ErrorKind::InUse { exists() } else { error })?;
        let is_unfinished =
            || Copies::read(&medium).best(&medium).is_ok_and(|old| old.unfinished != 0);
        let excluded = match create::is_blank(&medium) {
            true => None,
            // The reader may be this very salvage.
            false if is_unfinished() => Some(medium.exclude_readers().map_err(|_| exists())?),
            false => return Err(exists()),
        };
        // A file that was there already may be open to others. Not every file system has modes.
        let _ = medium.set_mode(0o600);
        template.create(&medium, fill)?;
        drop(excluded);
        Self::start(Recovered::read(medium, true)?, options, options.tuning.random_seed())
    }

    /// Records that recovery has dropped `count` partial records.
    pub(crate) fn note_dropped(&self, count: u32) -> Result<()> {
        let mut header = self.header.lock();
        header.current.dropped = count;
        if self.read_only { Ok(()) } else { header.publish(&self.home.medium, |_| {}) }
    }

    /// Lets others open a copy, whose commits are all durable.
    pub(crate) fn finish_copy(&self, max_size: u64) -> Result<()> {
        self.set_max_size(max_size)?;
        self.header.lock().publish(&self.home.medium, |superblock| superblock.unfinished = 0)
    }

    /// Replays the log into the view. A writer then starts a new lap, or goes on with this one if
    /// a reader holds the checkpoint off.
    fn start(found: Recovered, options: &Options, seed: u64) -> Result<Self> {
        let (home, superblock) = (&found.home, found.superblock);
        let tuning = options.tuning;
        let log = Log::new(if home.is_direct() { LANES } else { 1 }, tuning.log_block);
        let plan = Plan::new(home, &superblock, &found.scan.records)?;
        let mut frozen = log.freeze();
        frozen.resume(superblock.lap, &found.scan.end);
        frozen.lanes[0].tally = plan.tally;
        if options.read_only {
            found.replay_privately(&plan)?;
        } else {
            let replay = |is_sparse| found.replay(&plan, is_sparse, &mut frozen.lanes[0].dirty);
            sparse::detect(home, &superblock, &plan, replay)?;
        }
        drop(frozen);

        let mut rng = fastrand::Rng::with_seed(seed ^ superblock.lap ^ superblock.sequence);
        let crashed = superblock.closed == 0 || found.copies.0[0] != found.copies.0[1];
        let space = match options.read_only {
            true => Space::none(),
            false => {
                Space::new(home, &superblock, plan.tally, &plan.retired, crashed, rng.u64(..))?
            }
        };
        let limit = if options.read_only { home.length() } else { home.limit() };
        let mut header = Header::new(superblock, &found.copies, rng);
        if found.scan.dropped > 0 {
            header.current.dropped = found.scan.dropped;
        }
        let engine = Self {
            tuning,
            seed: superblock.seed,
            read_only: options.read_only,
            locks: Locks::new(tuning.lock_bits)?,
            versions: Default::default(),
            pins: Pins::default(),
            unlogged: Default::default(),
            sound_nodes: SharedBits::new(limit.0 / PAGE)?,
            log,
            layout: Mutex::default(),
            layout_clock: 0.into(),
            caches: (0..LANES).map(|_| Default::default()).collect(),
            read_slabs: SharedBits::new(limit.0.div_ceil(SLAB))?,
            read_chunks: SharedBits::new(home.geometry.max_chunks.into())?,
            space: Mutex::new(space),
            header: Mutex::new(header),
            promised: Default::default(),
            is_lenient: false.into(),
            unrelaxed: Default::default(),
            thrift: Default::default(),
            keeper: Keeper::new(options.epoch),
            energy: Default::default(),
            chores: false.into(),
            erasers: 0.into(),
            home: found.home,
        };
        if !engine.read_only {
            engine.first_lap()?;
            let max_size = options.max_size.map(|limit| limit.unwrap_or(0));
            if let Some(max_size) = max_size.filter(|&max| max != superblock.max_size) {
                engine.set_max_size(max_size)?;
            }
        }
        Ok(engine)
    }
}

pub(crate) fn open_medium(path: &Path, options: &Options) -> Result<Medium> {
    let access = match (options.read_only, options.create || options.create_new) {
        (true, _) => Access::ReadOnly,
        (false, true) => Access::Create,
        (false, false) => Access::ReadWrite,
    };
    let config = Config {
        access,
        force_direct: options.force_pmem,
        force_device: options.force_device,
        address_space: options.address_space,
        expected_len: options.expected_len,
        wait: options.wait,
        probe: options.probe.clone(),
    };
    Ok(Medium::open(path, &config)?)
}
