//! Recovers the images of a run, works on each, and crashes it again.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use pvmem::{Medium, Options};
use pvmem_media::Site;
use pvmem_sim::{Counters, Cut, Image, Recorder};

use crate::plan::{Plan, Step};
use crate::rig::{Outcome, Scratch, miniature};
use crate::run::{Allowed, Run};

pub struct Explorer {
    pub options: Options,
    pub omitted: Option<Site>,
    pub images_per_cut: usize,
    /// Most barriers are steps of replacing the superblock. This gives most of those one image.
    pub skips_superblocks: bool,
    /// Whether an image that is not crashed again must have returned its free blocks once closed.
    pub weighs: bool,
    /// Whether each image is worked on and crashed again, and each cut is also a kill.
    pub crashes_again: bool,
    /// Whether any other is opened by a reader first, which stays while a writer recovers it.
    pub reads_first: bool,
    /// Done to each recovered image, in place of a seeded plan.
    pub again: Option<Vec<Step>>,
    /// The power-cut images that were recovered and verified.
    pub images: u64,
    pub counters: Arc<Counters>,
    scratch: Scratch,
    rng: Rng,
}

impl Explorer {
    pub fn new(medium: Medium, seed: u64) -> Self {
        Self {
            options: miniature(medium),
            omitted: None,
            images_per_cut: 4,
            skips_superblocks: true,
            weighs: false,
            crashes_again: true,
            reads_first: false,
            again: None,
            images: 0,
            counters: Arc::default(),
            scratch: Scratch::new(),
            rng: Rng::with_seed(seed),
        }
    }

    fn start(&self, allowed: Allowed, recorder: Recorder) -> Run {
        let (options, recorder) = (self.options.clone(), recorder.omit(self.omitted));
        Run::new(options, &self.scratch.path, allowed, recorder, vec![self.counters.clone()])
    }

    /// Creates a store, runs `setup` and then `steps` on it, and returns the cuts after `setup`.
    pub fn record(
        &mut self,
        setup: &[Step],
        steps: impl IntoIterator<Item = Step>,
    ) -> Outcome<Vec<(Cut, Allowed)>> {
        let _ = std::fs::remove_file(&self.scratch.path);
        let mut run = self.start(Allowed::before_create(), Recorder::new());
        run.recover()?;
        for step in setup {
            run.step(step)?;
            run.forget_cuts();
        }
        steps.into_iter().try_for_each(|step| run.step(&step))?;
        Ok(run.crash())
    }

    /// Records a workload and explores its cuts.
    pub fn workload(&mut self, setup: &[Step], steps: impl IntoIterator<Item = Step>) -> Outcome {
        let cuts = self.record(setup, steps)?;
        self.explore(&cuts)
    }

    /// At each cut: cuts the power in several ways, and kills the process.
    pub fn explore(&mut self, cuts: &[(Cut, Allowed)]) -> Outcome {
        for (number, (cut, allowed)) in cuts.iter().enumerate() {
            let (site, seed) = (cut.site(), self.rng.u64(..));
            let is_skipped = self.skips_superblocks
                && site == Some(Site("SUPERBLOCK_BARRIER"))
                && self.rng.u8(..4) != 0;
            let images: Vec<_> = match is_skipped {
                true => vec![cut.image(seed)],
                false => cut.images(seed).take(self.images_per_cut).collect(),
            };
            for image in images {
                self.power_cut(&image, allowed, self.crashes_again)
                    .map_err(|e| format!("cut {number} at {site:?}, {image}:\n{e}"))?;
            }
            if !is_skipped && self.crashes_again {
                self.kill(cut, allowed).map_err(|e| format!("kill {number} at {site:?}:\n{e}"))?;
            }
        }
        Ok(())
    }

    fn power_cut(&mut self, image: &Image, allowed: &Allowed, crash_again: bool) -> Outcome {
        self.images += 1;
        image.write_to(&self.scratch.path)?;
        let allowed = allowed.clone().after_power_cut();
        if crash_again {
            return self.work_and_crash(allowed, Recorder::new());
        }
        let open_reader = || self.options.clone().read_only(true).open(&self.scratch.path);
        let reader = (self.reads_first && allowed.created).then(open_reader).transpose()?;
        reader.iter().try_for_each(|reader| allowed.verify(reader).map(drop))?;
        let store = self.options.clone().create(!allowed.created).open(&self.scratch.path)?;
        allowed.verify(&store)?;
        store.close()?;
        if self.weighs { self.weigh() } else { Ok(()) }
    }

    /// Fails if the closed store has blocks that it does not count as used.
    fn weigh(&self) -> Outcome {
        let stat = self.options.clone().read_only(true).open(&self.scratch.path)?.stat()?;
        if stat.disk_bytes > stat.used_bytes {
            return Err(format!("free space still has blocks: {stat:?}").into());
        }
        Ok(())
    }

    fn kill(&mut self, cut: &Cut, allowed: &Allowed) -> Outcome {
        let recorder = cut.resume(&self.scratch.path)?;
        self.work_and_crash(allowed.clone(), recorder)
    }

    /// Recovers and verifies the file, works on it, and crashes it again.
    fn work_and_crash(&mut self, allowed: Allowed, recorder: Recorder) -> Outcome {
        let mut run = self.start(allowed, recorder);
        if run.allowed().created && self.rng.u8(..5) == 0 {
            // Recovery must leave alone the homes that it reads.
            run.toggle_reader()?;
        }
        let state = run.recover()?;
        let plan = Plan::new(self.rng.u64(..), state).take(self.rng.usize(1..=3));
        let steps = self.again.clone().unwrap_or_else(|| plan.collect());
        steps.iter().try_for_each(|step| run.step(step))?;
        let cuts = run.crash();

        // One cut in recovery, one anywhere, and the last. A few go on to a further crash.
        let in_recovery = cuts.iter().take_while(|(cut, _)| cut.acknowledged() == 0).count();
        let early = self.rng.choice(0..in_recovery);
        let numbers = early.into_iter().chain([self.rng.usize(..cuts.len()), cuts.len() - 1]);
        for number in BTreeSet::from_iter(numbers) {
            let (cut, allowed) = &cuts[number];
            let site = cut.site();
            if self.rng.u8(..24) == 0 {
                self.kill(cut, allowed)
                    .map_err(|e| format!("then kill {number} at {site:?}:\n{e}"))?;
            }
            let (image, further) = (cut.image(self.rng.u64(..)), self.rng.u8(..24) == 0);
            self.power_cut(&image, allowed, further)
                .map_err(|e| format!("then cut {number} at {site:?}, {image}:\n{e}"))?;
        }
        Ok(())
    }
}
