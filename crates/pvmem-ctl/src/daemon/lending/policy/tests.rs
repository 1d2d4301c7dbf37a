use super::*;

const TICK: Duration = Duration::from_millis(50);
/// The policy has no unit of its own, so these are MiB.
const RULES: Rules =
    Rules { block: 128, watermark: 400, spare: 128, keep: 128, idle: Duration::from_secs(10) };
const DRAM: u64 = 4096;
const POOL: u64 = 8192;

/// A machine that fills DRAM first, except with what is bound to the node.
#[derive(Default)]
struct Machine {
    history: History,
    time: Duration,
    ordinary: u64,
    bound: u64,
    /// Left on the node by an earlier shortage.
    spilled: u64,
    /// Free pages of a block that someone else is taking back.
    isolated: u64,
    stored: u64,
    lent: u64,
    moves: u32,
}

impl Machine {
    fn tick(&mut self) {
        self.time += TICK;
        let on_node = self.bound + self.spilled + self.ordinary.saturating_sub(DRAM);
        assert!(on_node <= self.lent, "out of memory: {on_node} in {}", self.lent);
        let seen = Observation {
            time: self.time,
            dram: Meminfo { total: DRAM, available: DRAM.saturating_sub(self.ordinary) },
            node: Meminfo { total: self.lent, available: self.lent - on_node - self.isolated },
            held: on_node,
            lent: self.lent,
            spilled: self.bound == 0 && self.isolated == 0,
            free: POOL - self.stored - self.lent,
        };
        let decision;
        (decision, self.history) = decide(&RULES, self.history, &seen);
        let before = self.lent;
        match decision {
            Decision::Rest => {}
            Decision::Lend(blocks) => self.lent += blocks * RULES.block,
            Decision::TakeBack(most) => {
                let in_last_block = on_node.saturating_sub(self.lent - RULES.block);
                if in_last_block <= most {
                    self.lent -= RULES.block;
                    let home = in_last_block.min(self.spilled);
                    (self.spilled, self.ordinary) = (self.spilled - home, self.ordinary + home);
                }
            }
        }
        self.moves += u32::from(self.lent != before);
    }

    fn run(&mut self, ticks: u32, mut change: impl FnMut(&mut Self)) -> u64 {
        for _ in 0..ticks {
            change(self);
            self.tick();
        }
        self.lent
    }
}

#[test]
fn above_the_watermark_only_what_is_kept_is_lent() {
    let mut machine = Machine { ordinary: DRAM - RULES.watermark, ..Machine::default() };
    assert_eq!((machine.run(1000, |_| {}), machine.moves), (128, 1));
}

#[test]
fn lending_stays_ahead_of_a_program_that_takes_2_gib_a_second() {
    let mut machine = Machine::default();
    machine.run(82, |machine| machine.ordinary += 100);
    assert!(machine.ordinary >= 2 * DRAM);
    // 4,104 in use, and the spare.
    assert_eq!(machine.run(400, |_| {}), 4352);
}

#[test]
fn a_program_bound_to_the_node_is_lent_more_though_dram_is_free() {
    let mut machine = Machine::default();
    machine.tick();
    assert!(machine.run(100, |machine| machine.bound += 20) >= 2000 + RULES.spare);
}

#[test]
fn a_block_that_is_being_taken_back_is_no_demand() {
    let mut machine = Machine { ordinary: DRAM - 2 * RULES.watermark, ..Machine::default() };
    assert_eq!(machine.run(10, |_| {}), RULES.keep);
    assert_eq!(machine.run(3, |machine| machine.isolated = RULES.block), RULES.keep);
}

#[test]
fn blocks_come_back_only_after_the_idle_time() {
    let mut machine = Machine { lent: 1024, ..Machine::default() };
    assert_eq!(machine.run(200, |_| {}), 1024);
    assert_eq!(machine.run(1, |_| {}), 1024 - 128);
    assert_eq!(machine.run(100, |_| {}), RULES.keep);
}

#[test]
fn no_block_is_idle_while_the_use_of_the_node_grows() {
    let mut machine = Machine::default();
    machine.tick();
    // The burst is lent more than it uses, and the slow growth then eats into that.
    let lent = machine.run(10, |machine| machine.bound += 100);
    assert_eq!(machine.run(400, |machine| machine.bound += 1), lent);
    // 1,400 in use, and the spare.
    assert_eq!(machine.run(400, |_| {}), 1536);
}

#[test]
fn storage_gets_an_unused_block_at_once_but_not_one_that_memory_needs() {
    let full = || Machine { lent: 512, stored: POOL - 512 - 100, ..Machine::default() };
    assert_eq!(full().run(1, |_| {}), 384);
    assert_eq!(Machine { ordinary: DRAM + 300, ..full() }.run(1000, |_| {}), 512);
}

#[test]
fn storage_gets_an_unused_block_only_once_the_use_of_the_node_stops_growing() {
    let mut machine = Machine { lent: 1024, stored: POOL - 1024 - 200, ..Machine::default() };
    machine.tick();
    machine.stored += 100;
    assert_eq!(machine.run(100, |machine| machine.bound += 1), 1024);
    assert_eq!(machine.run(1, |_| {}), 1024 - 128);
}

#[test]
fn spilled_pages_go_back_as_far_as_dram_has_room_and_then_the_boundary_rests() {
    let left = |room| {
        let ordinary = DRAM - RULES.watermark - room;
        let mut machine = Machine { ordinary, spilled: 1000, lent: 1280, ..Machine::default() };
        let (lent, moves) = (machine.run(300, |_| {}), machine.moves);
        assert_eq!((machine.run(1000, |_| {}), machine.moves), (lent, moves));
        assert!(machine.ordinary <= DRAM - RULES.watermark);
        lent
    };
    assert_eq!([2000, 400, 0].map(left), [RULES.keep, 640, 1024]);
}

#[test]
fn demand_that_comes_in_bursts_does_not_rock_the_boundary() {
    let stored = POOL - 512 - 100;
    let mut machine = Machine { ordinary: DRAM + 200, lent: 384, stored, ..Machine::default() };
    for _ in 0..20 {
        machine.run(1, |machine| machine.ordinary += 20);
        machine.run(1, |machine| machine.ordinary -= 20);
    }
    assert_eq!((machine.lent, machine.moves), (512, 1));
}

#[test]
fn under_any_steady_demand_the_boundary_comes_to_rest() {
    for on_node in (0..512).step_by(16) {
        for (ordinary, free) in
            [0, DRAM].into_iter().flat_map(|o| [0, 127, 128, 256, 999].map(|f| (o, f)))
        {
            let stored = POOL - 512 - free;
            let mut machine =
                Machine { ordinary, bound: on_node, stored, lent: 512, ..Machine::default() };
            machine.run(300, |_| {});
            let moves = machine.moves;
            machine.run(500, |_| {});
            assert_eq!(
                machine.moves, moves,
                "{ordinary} in DRAM, {on_node} on the node, {free} free"
            );
        }
    }
}
