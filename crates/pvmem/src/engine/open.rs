//! Opening a store, and assembling its parts.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use pvmem_media::{Access, Medium, Probe};

use super::checkpoint::{self, Holder};
use super::create::{Fill, Template, is_blank};
use super::recovery::Found;
use super::{Engine, commit};
use crate::error::size;
use crate::header::{Copies, Header};
use crate::home::Home;
use crate::lock::Locks;
use crate::log::Log;
use crate::savings::Knobs;
use crate::snapshot::Versions;
use crate::space::{Ledger, Pages, Space};
use crate::timer::Timer;
use crate::tuning::Tuning;
use crate::{Error, ErrorKind, Result};

const LEAST_MAX_SIZE: u64 = 1 << 20;

/// What [`Options`](crate::Options) says of the medium and the engine.
#[derive(Clone)]
pub(crate) struct Config {
    pub create: bool,
    pub create_new: bool,
    pub read_only: bool,
    pub in_memory: bool,
    /// The new limit, unless the stored one stays.
    pub max_size: Option<Option<u64>>,
    pub epoch: Duration,
    pub wait: Duration,
    pub force_pmem: bool,
    pub force_device: bool,
    pub address_space: Option<u64>,
    /// A length that the store is about to have.
    pub expected_len: u64,
    /// The permissions of a file that the open creates.
    pub mode: Option<u32>,
    pub probe: Option<Arc<dyn Probe>>,
    pub tuning: Tuning,
}

impl Config {
    pub(crate) fn new() -> Self {
        let is_forced = std::env::var_os("PVMEM_FORCE_PMEM").is_some_and(|value| value == "1");
        Self {
            create: true,
            create_new: false,
            read_only: false,
            in_memory: false,
            max_size: None,
            epoch: Duration::from_millis(450),
            wait: Duration::ZERO,
            force_pmem: is_forced,
            force_device: is_forced,
            address_space: None,
            expected_len: 0,
            mode: None,
            probe: None,
            tuning: Tuning::STANDARD,
        }
    }

    pub(crate) fn open_medium(&self, path: &Path) -> Result<Medium> {
        if let Some(mode @ 0o1000..) = self.mode {
            let message = format!("the mode {mode:#o} has more than a file's permissions");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        if let Some(Some(max_size @ ..LEAST_MAX_SIZE)) = self.max_size {
            let (asked, least) = (size(max_size), size(LEAST_MAX_SIZE));
            let message = format!("a maximum size of {asked} is too small: the least is {least}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let access = match (self.read_only, self.create || self.create_new) {
            _ if self.in_memory => Access::Memory,
            (true, _) => Access::ReadOnly,
            (false, true) => Access::Create,
            (false, false) => Access::ReadWrite,
        };
        let config = pvmem_media::Config {
            access,
            force_direct: self.force_pmem,
            force_device: self.force_device,
            address_space: self.address_space,
            expected_len: self.expected_len,
            wait: self.wait,
            probe: self.probe.clone(),
        };
        Ok(Medium::open(path, &config)?)
    }
}

/// Opens the store on `medium`, and also returns how many partial records it dropped.
pub(crate) fn open(mut medium: Medium, config: &Config) -> Result<(Arc<Engine>, u32)> {
    let seed = config.tuning.random_seed();
    if is_blank(&mut medium) {
        if config.read_only || !(config.create || config.create_new) {
            let predicate = "is not a pVM store: it is empty, or its creation was interrupted";
            return Err(Error::of_store(ErrorKind::NotAStore, predicate));
        }
        if let Some(mode) = config.mode {
            medium.set_mode(mode).inspect_err(|_| medium.remove_if_new())?;
        }
        let max_size = config.max_size.flatten().unwrap_or(0);
        let template = Template { max_size, ..Template::new(&config.tuning, seed) };
        template.create(&mut medium.exclusive(), &|_| Ok(()))?;
    } else if config.create_new {
        return Err(Error::of_store(ErrorKind::Exists, "already exists"));
    }
    let (home, found) = Found::read(medium)?;
    if found.superblock.unfinished != 0 {
        let predicate = "is not a whole store: the backup or salvage that wrote it did not finish";
        return Err(Error::of_store(ErrorKind::NotAStore, predicate).with_help("run that again"));
    }
    Ok((start(home, &found, config, seed)?, found.scan.dropped))
}

/// Creates a store for a backup or a salvage, where there is nothing or an unfinished one.
pub(crate) fn create_copy(
    path: &Path,
    config: &Config,
    template: &Template<'_>,
    fill: Fill<'_>,
) -> Result<Arc<Engine>> {
    let exists = || Error::of_store(ErrorKind::Exists, "already exists");
    let mut medium = (config.open_medium(path))
        .map_err(|error| if error.kind() == ErrorKind::InUse { exists() } else { error })?;
    let is_blank = is_blank(&mut medium);
    if !is_blank && !Copies::read(&medium).best(&medium).is_ok_and(|old| old.unfinished != 0) {
        return Err(exists());
    }
    let mut medium_alone = medium.exclusive();
    // The reader of an unfinished copy may be this very salvage.
    let excluded =
        (!is_blank).then(|| medium_alone.exclude_readers()).transpose().map_err(|_| exists())?;
    // A file that was there already may be open to others. Not every file system has modes.
    let _ = medium_alone.set_mode(0o600);
    template.create(&mut medium_alone, fill)?;
    drop(excluded);
    let (home, found) = Found::read(medium)?;
    start(home, &found, config, config.tuning.random_seed())
}

/// Replays the log into the view, and builds the parts.
fn start(mut home: Home, found: &Found, config: &Config, seed: u64) -> Result<Arc<Engine>> {
    let (replayed, superblock, tuning) =
        (found.replay(&mut home)?, &found.superblock, config.tuning.on(home.medium.kind()));
    let home = Arc::new(home);
    let mut rng = fastrand::Rng::with_seed(seed ^ superblock.generation ^ superblock.sequence);
    let crashed = superblock.closed == 0 || found.copies.0[0] != found.copies.0[1];
    let ledger = match config.read_only {
        true => Ledger::default(),
        false => Ledger::new(
            &home,
            superblock,
            (replayed.tally, &replayed.retired),
            crashed,
            rng.u64(..),
        )?,
    };
    let current = (*superblock, replayed.tally);
    let header = Arc::new(Header::new(home.clone(), current, &found.copies, rng.u64(..)));
    if found.scan.dropped > 0 {
        header.set_dropped(found.scan.dropped);
    }
    let log = Log::new(home.clone(), tuning.log_block);
    let mut frozen = log.freeze();
    frozen.resume(superblock.generation, &found.scan.end);
    (frozen.first().tally, frozen.first().dirty) = (replayed.tally, replayed.dirty);
    drop(frozen);

    let knobs = Arc::<Knobs>::default();
    let space =
        Space::new(Pages::new((home.clone(), header.clone()), (knobs.clone(), tuning), ledger)?)?;
    let locks = Locks::new(tuning.lock_bits, tuning.alone_after)?;
    let versions = Versions::new(home.clone());
    let engine = Arc::new_cyclic(|engine: &Weak<Engine>| {
        let engine = engine.clone();
        // The medium keeps a failure, for the next commit to report.
        let close_epoch = move || drop(engine.upgrade().map(|engine| commit::sync(&engine)));
        let (timer, layout) = (Timer::new(config.epoch, Arc::new(close_epoch)), Default::default());
        Engine { home, header, log, space, locks, versions, timer, knobs, tuning, layout }
    });
    if !config.read_only {
        first_generation(&engine)?;
        let max_size = config.max_size.map(|limit| limit.unwrap_or(0));
        if let Some(max_size) = max_size.filter(|&max| max != superblock.max_size) {
            engine.space.pages.set_max_size(max_size)?;
        }
    }
    Ok(engine)
}

/// Makes a store that was just opened ready for commits. It starts a new generation of the log, or
/// goes on with this one if a reader holds the checkpoint off.
fn first_generation(engine: &Engine) -> Result<()> {
    let (header, mut frozen) = (&engine.header, engine.log.freeze());
    let (found, direct_log) = (header.current(), engine.log.has_epochs().into());
    if found.closed != 0 {
        let generation = header.random();
        header.publish(|next| {
            (next.generation, next.closed, next.direct_log) = (generation, 0, direct_log)
        })?;
        frozen.restart(generation, found.segments[0]);
        return Ok(());
    }
    match checkpoint::run(engine, &mut frozen, false)? {
        // Every replay would put the log's old bytes back, over what this handle commits.
        Some(Holder::Reader(in_use)) if found.direct_log != 0 && !frozen.is_empty() => {
            let help = "it crashed on a direct medium, so its first writer must have it alone";
            return Err(in_use.with_help(help));
        }
        _ => {}
    }
    // Where the generation goes on, one copy of the superblock may still hold the one before it.
    if header.current().sequence == found.sequence || found.direct_log != direct_log {
        header.publish(|next| next.direct_log = direct_log)?;
    }
    Ok(())
}
