//! One structure on NVM, kept in one way.

use std::time::{Duration, Instant};

use anyhow::Result;
use pvmem::energy::{Meter, Policy, Usage};
use pvmem::{Durability, Medium, Options, Store, TxOptions};
use pvmem_workload::data::stamp;
use tempfile::TempPath;

use super::flush_only::FlushOnly;
use super::map::{Map, Structure};
use super::script::{Keys, Op, Verb};
use super::{Setting, new_file};

pub trait Side {
    /// Does one operation, as a transaction of its own.
    fn apply(&mut self, op: Op, value: &[u8]) -> Result<()>;

    /// Does whatever writing has been put off, so that it is charged to the work that caused it.
    fn settle(&mut self) -> Result<()>;

    /// The counts so far, if the side keeps any.
    fn usage(&self) -> Result<Usage>;

    /// Does work that is not measured, and settles.
    fn load(&mut self, ops: &[Op]) -> Result<()> {
        self.run(ops)?;
        self.settle()
    }

    fn run(&mut self, ops: &[Op]) -> Result<()> {
        ops.iter().try_for_each(|op| self.apply(*op, bytemuck::bytes_of(&stamp(op.number))))
    }
}

pub struct Flushed {
    heap: FlushOnly,
    map: Map,
}

impl Flushed {
    pub fn new(setting: &Setting, structure: Structure) -> Result<Self> {
        let mut heap = FlushOnly::new(setting)?;
        Ok(Self { map: structure.create(&mut heap, Keys::count(setting))?, heap })
    }
}

impl Side for Flushed {
    fn apply(&mut self, op: Op, value: &[u8]) -> Result<()> {
        self.map.apply(&mut self.heap, op, value)?;
        self.heap.end_operation()
    }

    fn settle(&mut self) -> Result<()> {
        self.heap.end_operation()
    }

    fn usage(&self) -> Result<Usage> {
        Ok(self.heap.usage)
    }
}

pub struct Stored {
    pub store: Store,
    pub map: Map,
    pub file: TempPath,
}

impl Stored {
    /// A store that may be told any level.
    pub fn new(
        setting: &Setting,
        (of, medium): (Structure, Medium),
        meter: Meter,
        epoch: Duration,
    ) -> Result<Self> {
        let place =
            if medium == Medium::File { &setting.places.file } else { &setting.places.direct };
        let (file, policy) = (new_file(place)?, Policy::new(meter).allow_relaxed(true));
        let store = place.open(&file, Options::new().epoch(epoch).energy(policy))?;
        let map = store.exclusive(|tx| of.create_in(tx, Keys::count(setting)))?;
        Ok(Self { store, map, file })
    }

    /// A B-tree that holds `load`, with nothing put off.
    pub fn loaded(setting: &Setting, load: &[Op], meter: Meter, epoch: Duration) -> Result<Self> {
        let mut side = Self::new(setting, (Structure::BTree, Medium::Direct), meter, epoch)?;
        side.load(load)?;
        Ok(side)
    }

    /// Runs `ops` at a steady `rate` a second, in bursts of 10 ms' worth with sleep between.
    pub fn run_paced(&mut self, ops: &[Op], rate: u64) -> Result<()> {
        let (start, burst) = (Instant::now(), rate.div_ceil(100) as usize);
        let mut done = 0;
        for ops in ops.chunks(burst) {
            self.run(ops)?;
            done += ops.len();
            let due = Duration::from_secs_f64(done as f64 / rate as f64);
            std::thread::sleep(due.saturating_sub(start.elapsed()));
        }
        Ok(())
    }
}

impl Side for Stored {
    fn load(&mut self, ops: &[Op]) -> Result<()> {
        if self.store.stat()?.medium == Medium::File {
            // Each commit would wait for the disk.
            self.store.set_durability(Durability::Buffered);
        }
        self.run(ops)?;
        self.store.set_durability(Durability::Durable);
        self.settle()
    }

    fn apply(&mut self, op: Op, value: &[u8]) -> Result<()> {
        let options = TxOptions::new().read_only(op.verb == Verb::Find);
        self.store.write_with(options, |tx| self.map.apply_in(tx, op, value))
    }

    fn settle(&mut self) -> Result<()> {
        Ok(self.store.checkpoint()?)
    }

    fn usage(&self) -> Result<Usage> {
        Ok(self.store.energy()?.usage)
    }
}
