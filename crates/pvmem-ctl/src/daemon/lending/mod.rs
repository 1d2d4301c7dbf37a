//! Moves the boundary between storage and memory.

mod census;
mod idle;
mod policy;
pub mod refusal;
mod section;
mod site;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pvmem_capacity::Meminfo;
use pvmem_media::pool::uapi::{ANY_BLOCK, BLOCK_LENT, Status, Zones};
use pvmem_media::pool::{Pool, explain};

use self::census::Census;
use self::policy::{Decision, History, Observation, Rules};
pub use self::section::Section;
pub use self::site::{CannotLend, Site};
use super::setting::{DEMOTION, Setting};
use super::worker::Warnings;
use super::{Duty, Metrics, log};
use crate::swap::lock_file;
use crate::text::size;

/// How long the kernel, once out of memory, waits for a block before it kills a program.
pub const OOM_WAIT: &str = "/sys/module/pvmem/parameters/oom_wait_ms";
/// Leaves the time limit for each block to the module's parameter `take_back_ms`.
const TAKE_BACK_MS: u32 = 0;
/// How long to leave the module alone after it has refused to lend.
const RETRY: Duration = Duration::from_secs(1);
/// The other duties wait for a turn, so it starts to lend no further block after this long.
const LONGEST_TURN: Duration = Duration::from_millis(250);

pub struct Lender {
    section: Section,
    pool: Pool,
    node: usize,
    dram: Vec<usize>,
    rules: Rules,
    history: History,
    search: idle::Search,
    census: Census,
    /// Blocks that would not come back, and wait until the others have been tried.
    stuck: HashSet<u32>,
    started: Instant,
    no_lending_until: Instant,
    no_taking_until: Instant,
    /// Warnings are not repeated until a block has moved.
    warned: HashSet<String>,
    demotion: Option<Setting>,
    _oom_wait: Option<Setting>,
    _lock: File,
}

impl Lender {
    pub fn start(section: &Section) -> Result<Self> {
        let name = section.device.display();
        let Site { pool, status, node, dram, storage_floor } = Site::find(section, true)?;
        let lock = lock_file(&section.device, "lending")?;
        ensure!(lock.try_lock().is_ok(), "another daemon is lending from {name}");

        // Setting the zones also shows at once whether the daemon has the right to lend.
        let zones = Zones { storage_floor, ..status.zones };
        let outcome = pool.set_zones(zones).map_err(crate::device::needs_root);
        outcome.with_context(|| format!("cannot lend from {name}"))?;
        let rules = Rules {
            block: status.block_size,
            watermark: 0,
            spare: 0,
            keep: section.keep.of(status.size),
            idle: section.idle.0,
        };
        // Lending without it is better than none.
        let oom_wait = Warnings::default().check(Setting::change(OOM_WAIT, "5000"));
        let now = Instant::now();
        let lender = Self {
            section: section.clone(),
            census: Census::new(node, rules.stray(), rules.idle.max(RETRY)),
            rules,
            demotion: section.demote.then(|| Setting::change(DEMOTION, "true")).transpose()?,
            _oom_wait: oom_wait,
            history: History::default(),
            search: idle::Search::new(status.blocks).context("cannot open /proc/kpageflags")?,
            stuck: HashSet::new(),
            warned: HashSet::new(),
            started: now,
            no_lending_until: now,
            no_taking_until: now,
            _lock: lock,
            pool,
            node,
            dram,
        };
        // An earlier daemon may have died between lending a block and bringing it online.
        for index in 0..status.blocks {
            lender.bring_online(index).context("cannot bring a lent block online")?;
        }
        Ok(lender)
    }

    fn observe(&mut self) -> io::Result<Observation> {
        let Status { lent, free, .. } = self.pool.status().map_err(explain)?;
        let dram = Meminfo::of_nodes(self.dram.iter().copied())?;
        let node = Meminfo::of_nodes([self.node])?;
        // A host can give a guest DRAM, and take it away.
        self.rules.watermark = self.section.watermark.of(dram.total);
        self.rules.spare = self.section.spare.of(dram.total);
        let (time, held) = (self.started.elapsed(), crate::system::held_on(self.node));
        Ok(Observation { time, dram, node, held, lent, free, spilled: false })
    }

    /// Does nothing to a block that is not lent, or that the kernel has brought online itself.
    fn bring_online(&self, index: u32) -> io::Result<()> {
        let block = self.pool.block(index)?;
        let state =
            format!("/sys/devices/system/memory/memory{}/state", block.address / self.rules.block);
        if block.state == BLOCK_LENT && fs::read_to_string(&state)?.trim() == "offline" {
            fs::write(&state, "online_movable")?;
        }
        Ok(())
    }

    fn lend(&mut self) -> io::Result<()> {
        let index = self.pool.lend(ANY_BLOCK)?;
        self.bring_online(index).inspect_err(|_| _ = self.pool.take_back(index, TAKE_BACK_MS))?;
        self.moved("lent", index)
    }

    /// Tries one block that has at most `most` bytes in use, since each can take seconds. Returns
    /// whether there was one to try.
    fn take_back(&mut self, most: u64) -> io::Result<bool> {
        let idle = self.search.idle_blocks(&self.pool, most)?;
        let Some(index) = idle.into_iter().find(|index| !self.stuck.contains(index)) else {
            return Ok(false);
        };
        match self.pool.take_back(index, TAKE_BACK_MS) {
            Ok(_) => self.moved("took back", index)?,
            Err(error) => {
                self.stuck.insert(index);
                self.warn(&format!("take back block {index}"), &refusal::of_taking_back(error));
            }
        }
        Ok(true)
    }

    fn moved(&mut self, verb: &str, index: u32) -> io::Result<()> {
        self.warned.clear();
        log(format_args!("{verb} block {index}; {} is lent", size(self.pool.status()?.lent)));
        Ok(())
    }

    fn warn(&mut self, verb: &str, cause: &str) {
        let warning = format!("warning: cannot {verb}: {cause}");
        if self.warned.insert(warning.clone()) {
            log(warning);
        }
    }
}

impl Duty for Lender {
    fn turn(&mut self) -> Result<()> {
        let mut seen = self.observe().context("cannot observe the pool and the memory")?;
        let matters = policy::could_go_home(&self.rules, &seen);
        seen.spilled = self.census.has_only_spilled(seen.held, matters);
        let decision;
        (decision, self.history) = policy::decide(&self.rules, self.history, &seen);
        match decision {
            Decision::Lend(blocks) if Instant::now() >= self.no_lending_until => {
                let start = Instant::now();
                let mut in_time =
                    (0..blocks).take_while(|&n| n == 0 || start.elapsed() < LONGEST_TURN);
                // While a reservation is taking blocks back, the module says to try again.
                if let Err(error) = in_time.try_for_each(|_| self.lend())
                    && error.kind() != ErrorKind::WouldBlock
                {
                    self.warn("lend a block", &refusal::of_lending(&self.pool, error));
                    self.no_lending_until = Instant::now() + RETRY;
                }
            }
            Decision::TakeBack(most) if Instant::now() >= self.no_taking_until => {
                let tried = self
                    .take_back(most)
                    .map_err(|e| self.warn("find an idle block", &explain(e).to_string()));
                if tried != Ok(true) {
                    self.stuck.clear();
                    self.no_taking_until = Instant::now() + self.rules.idle.max(RETRY);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes back what DRAM has room for, unless programs have asked for the node.
    fn stop(&mut self) -> Result<()> {
        self.stuck.clear();
        let mut seen = self.observe()?;
        if seen.lent > 0 && census::placed(self.node) <= self.rules.stray() {
            while let Some(room) = seen.dram.available.checked_sub(self.rules.watermark)
                && self.take_back(room)?
            {
                seen = self.observe()?;
            }
        }
        if seen.lent > 0 {
            log(format_args!(
                "{} stays lent, since programs need it\n\
                 help: `pvmemctl take-back {}` takes it back",
                size(seen.lent),
                self.section.device.display()
            ));
        }
        Ok(())
    }

    fn metrics(&self, out: &mut Metrics) {
        let Ok(status) = self.pool.status() else { return };
        out.of_device(&self.section.device, |out| {
            for (_, zone, bytes) in crate::device::zones(&status) {
                out.gauge("zone_bytes", "The pool's zones.", &[("zone", zone)], bytes);
            }
            out.counter("lent_blocks_total", "Blocks lent to the kernel.", &[], status.lends);
            out.counter(
                "taken_back_blocks_total",
                "Lent blocks taken back.",
                &[],
                status.take_backs,
            );
        });
    }
}

impl Drop for Lender {
    /// Without demotion, a machine whose DRAM is full kills programs though lent memory is free.
    fn drop(&mut self) {
        if self.pool.status().is_ok_and(|status| status.lent > 0) {
            self.demotion.take().into_iter().for_each(Setting::leave);
        }
    }
}
