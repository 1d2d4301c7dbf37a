//! A batch job: it sweeps far more memory than there is, and looks each page up in a small table.

use std::io::stdin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, ensure};
use pvmem_workload::data::{mix, pick};

use super::pace::Pace;
use crate::swap::plan::Plan;

const TABLE_MIB: u64 = 16;
const LOOKUPS: u64 = 8;
const WORDS: usize = 512;

#[derive(Clone, PartialEq)]
#[repr(align(4096))]
struct Page([u64; WORDS]);

impl Page {
    /// Half of it is noise, like the service's values.
    fn new(number: u64, pass: u64) -> Self {
        let seed = mix(number << 20 | pass);
        let word = |at| if at < WORDS / 2 { mix(seed ^ at as u64) } else { seed };
        Self(std::array::from_fn(word))
    }
}

fn fill(mib: u64) -> Vec<Page> {
    (0..mib << 8).map(|number| Page::new(number, 0)).collect()
}

/// Once its memory is full, it answers each line of input with the pages swept so far.
pub fn run(words: &[std::ffi::OsString]) -> Result<()> {
    static SWEPT: AtomicU64 = AtomicU64::new(0);
    let plan = Plan::from_words(words)?;
    let mut pages = fill(plan.hog);
    let table = fill(TABLE_MIB);
    std::thread::spawn(|| stdin().lines().for_each(|_| println!("{}", SWEPT.load(Relaxed))));
    let mut pace = Pace::per_second(plan.hog_rate);
    for pass in 0.. {
        for (number, page) in (0..).zip(&mut pages) {
            ensure!(*page == Page::new(number, pass), "the hog's page {number} is wrong");
            *page = Page::new(number, pass + 1);
            let swept = SWEPT.fetch_add(1, Relaxed);
            for draw in swept * LOOKUPS..(swept + 1) * LOOKUPS {
                let row = pick(draw, table.len() as u64);
                let found = table[row as usize].0[WORDS - 1];
                ensure!(found == mix(row << 20), "row {row} of the hog's table is wrong");
            }
            if swept.is_multiple_of(16) {
                pace.wait(16);
            }
        }
    }
    Ok(())
}
