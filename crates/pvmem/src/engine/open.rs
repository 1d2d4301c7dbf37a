//! Opening a store, and assembling its parts.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use pvmem_media::{Access, Medium, Probe, Role};

use super::create::{Fill, Template, is_blank};
use super::recovery::{Found, Replayed};
use super::{Engine, checkpoint, commit, follow, reclaim, serve, turn};
use crate::error::size;
use crate::header::{Copies, Header};
use crate::home::Home;
use crate::lock::Locks;
use crate::log::{Frozen, Log};
use crate::peers::{Follower, Following, Lease, Peers};
use crate::savings::Knobs;
use crate::snapshot::Versions;
use crate::space::{Pages, Space};
use crate::timer::Timer;
use crate::tuning::Tuning;
use crate::{Error, ErrorKind, Result};

const LEAST_MAX_SIZE: u64 = 1 << 20;

/// How long an announcement lingers.
const LINGER: Duration = Duration::from_millis(5);

/// What [`Options`](crate::Options) says of the medium and the engine.
#[derive(Clone)]
pub(crate) struct Config {
    pub create: bool,
    pub create_new: bool,
    pub read_only: bool,
    pub in_memory: bool,
    pub shared: bool,
    /// How long a shared handle waits for its turn.
    pub write_timeout: Duration,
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
            shared: false,
            write_timeout: Duration::MAX,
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
            shared: self.shared,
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
        (!is_blank).then(|| medium_alone.exclude_followers()).transpose().map_err(|_| exists())?;
    // A file that was there already may be open to others. Not every file system has modes.
    let _ = medium_alone.set_mode(0o600);
    template.create(&mut medium_alone, fill)?;
    drop(excluded);
    let (home, found) = Found::read(medium)?;
    start(home, &found, config, config.tuning.random_seed())
}

/// Recovers the store unless another writer has, and builds the parts.
///
/// A writer replays the log into its view if no follower could mind. Any other handle makes versions of it.
fn start(mut home: Home, found: &Found, config: &Config, seed: u64) -> Result<Arc<Engine>> {
    let (role, medium) = (home.medium.role(), &home.medium);
    let recovers = role != Role::Reader && !found.had_writer;
    let replays = recovers
        && match role {
            Role::SoleWriter => !(medium.is_view_shared() && medium.has_followers()),
            // Until its first checkpoint, for which followers would keep stores in its view.
            _ => medium.exclude_followers().map(std::mem::forget).is_ok(),
        };
    let replayed = match role {
        _ if recovers => found.recover(&mut home, replays)?,
        Role::Reader if !found.had_writer => {
            found.prepare_to_read(&mut home).map(|()| Replayed::default())?
        }
        _ => Replayed::default(),
    };
    let engine = assemble(home, found, config, (&replayed, seed))?;
    let mut own = Following::default();
    let mut locked = engine.peers.follower.as_ref().map(|follower| follower.lock());
    let following = locked.as_deref_mut().unwrap_or(&mut own);
    if replays {
        let mut lane = engine.log.lane(0);
        (lane.tally, lane.dirty, *engine.log.lives()) =
            (replayed.tally, replayed.dirty, replayed.lives);
    } else {
        follow::start(&engine, following)?;
    }
    (following.has_written, following.has_news) = (recovers, !recovers);
    following.first_generation.get_or_insert(found.superblock.generation);
    drop(locked);
    if found.scan.dropped > 0 {
        engine.header.set_dropped(found.scan.dropped);
    }
    if recovers {
        resume(&engine, found)?;
    }
    if role == Role::SharedWriter {
        engine.home.medium.finish_opening();
    }
    let max_size = config.max_size.map(|limit| limit.unwrap_or(0)).filter(|_| role != Role::Reader);
    if let Some(max_size) = max_size.filter(|&max| max != found.superblock.max_size) {
        turn::holding(&engine, || engine.space.pages.set_max_size(max_size))?;
    }
    Ok(engine)
}

fn assemble(
    home: Home,
    found: &Found,
    config: &Config,
    (replayed, seed): (&Replayed, u64),
) -> Result<Arc<Engine>> {
    let (superblock, role) = (&found.superblock, home.medium.role());
    let (tuning, home) = (config.tuning.on(home.medium.kind()), Arc::new(home));
    // Handles that open at the same moment must not choose the same generations.
    let own = if role == Role::SharedWriter { home.medium.number() } else { 0 };
    let seed = seed ^ superblock.generation ^ superblock.sequence ^ own << 32;
    let header =
        Arc::new(Header::new(home.clone(), (*superblock, replayed.tally), &found.copies, seed));
    let (log, knobs) = (Log::new(home.clone(), tuning.log_block), Arc::<Knobs>::default());
    let space = Space::new(Pages::new((home.clone(), header.clone()), (knobs.clone(), tuning))?)?;
    let locks = Locks::new(tuning.lock_bits, tuning.alone_after)?;
    let (versions, file_id) = (Versions::new(home.clone()), home.medium.file_id());
    let engine = Arc::new_cyclic(|engine: &Weak<Engine>| {
        let timer = |period, job: fn(&Engine)| {
            let engine = engine.clone();
            Timer::new(period, Arc::new(move || engine.upgrade().iter().for_each(|it| job(it))))
        };
        let end_lingering = |engine: &Engine| {
            engine.peers.follower.iter().for_each(|follower| follow::withdraw(engine, follower));
        };
        let peers = Peers {
            audience: Default::default(),
            follower: (role != Role::SoleWriter)
                .then(|| Box::new(Follower::new(timer(LINGER, end_lingering)))),
            lease: (role == Role::SharedWriter)
                .then(|| Box::new(Lease::new(file_id, config.write_timeout))),
        };
        // The medium keeps a failure, for the next commit to report.
        let (timer, layout) =
            (timer(config.epoch, |it| drop(commit::sync(it))), Default::default());
        Engine { home, header, log, space, locks, versions, peers, timer, knobs, tuning, layout }
    });
    serve::start(&engine);
    Ok(engine)
}

/// Makes a store that was just recovered ready for commits.
fn resume(engine: &Engine, found: &Found) -> Result<()> {
    let (superblock, has_followers) = (&found.superblock, engine.home.medium.has_followers());
    let mut frozen = engine.log.freeze();
    frozen.set_followed(has_followers || engine.peers.lease.is_some());
    frozen.resume(superblock, &found.scan.end);
    drop(frozen);
    let crashed = superblock.closed == 0 || found.copies.0[0] != found.copies.0[1];
    reclaim::restart(engine, if crashed { u32::MAX } else { superblock.unswept })?;
    next_generation(engine)?;
    engine.peers.follower.iter().for_each(|follower| follower.settle(engine.log.last()));
    Ok(())
}

/// Starts a new generation of the log, or goes on with this one if there is no room for that.
pub(super) fn next_generation(engine: &Engine) -> Result<()> {
    let (header, log, mut frozen) = (&engine.header, &engine.log, engine.log.freeze());
    let (found, direct_log) = (header.current(), log.has_epochs().into());
    if found.closed != 0 {
        let (generation, follow_from) = (header.random(), log.is_followed().into());
        header.publish(|next| {
            (next.generation, next.closed, next.direct_log) = (generation, 0, direct_log);
            next.follow_from = follow_from;
        })?;
        frozen.restart(generation, found.segments[0]);
        return Ok(());
    }
    let go_on = |frozen: &mut Frozen<'_>| match log.is_followed() {
        true => serve::start_following(engine, frozen),
        false => header.publish(|next| next.follow_from = 0),
    };
    // Followers may have stopped short of the records that recovery has found.
    if engine.home.medium.has_followers() && log.is_followed() {
        go_on(&mut frozen)?;
    }
    checkpoint::run(engine, &mut frozen, false)?;
    // Where the generation goes on, one copy of the superblock may still hold the one before it.
    if header.current().generation == found.generation {
        go_on(&mut frozen)?;
    }
    match header.current() {
        now if now.direct_log != direct_log => header.publish(|next| next.direct_log = direct_log),
        _ => Ok(()),
    }
}
