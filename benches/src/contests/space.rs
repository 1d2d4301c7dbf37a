//! How much of its space a store can use, and how much it takes when empty.

use std::os::unix::fs::MetadataExt;

use anyhow::{Result, ensure};
use pvmem::Options;
use walkdir::WalkDir;

use crate::job::Job;
use crate::report::bytes;
use crate::row::{Figure, Row, Target, Unit};
use crate::sides::kv;
use crate::sides::links::{Links, Ours, Pmemobj, Pool};

const LINKS: u64 = 4096;
const SMALLEST: f64 = 1e3;

pub fn churn(job: &Job) -> Result<Vec<Row>> {
    let (max, largest) = job.size((256 << 20, 8_000_000), (16 << 20, 500_000));
    let mut figures = Vec::new();
    if job.runs("pvmem") {
        let ours = Ours::new(job.place.open("pvmem", Options::new().max_size(max))?, LINKS)?;
        figures.push(Figure::new("pvmem", percent_live_when_full(job, &ours, max, largest)?));
    }
    if job.runs("libpmemobj") {
        let peer = Pmemobj::new(Pool::create(&job.path("libpmemobj"), max)?, LINKS)?;
        figures.push(Figure::new("libpmemobj", percent_live_when_full(job, &peer, max, largest)?));
    }
    let title = format!("live at the first \"full\", churning in {}", bytes(max as f64));
    let row = Row::new(&job.contest, title, Target::AtLeast(90.0)).unit(Unit::Percent);
    Ok(vec![row.with(&figures, "pvmem", &["libpmemobj"])])
}

/// Replaces random blobs, of log-uniform sizes, under a ceiling on the live bytes. The ceiling
/// starts at a fifth of the maximum and rises steadily with the bytes written.
fn percent_live_when_full(job: &Job, side: &dyn Links, max: u64, largest: usize) -> Result<f64> {
    let written_per_byte_of_ceiling = job.size(25, 2);
    let mut random = fastrand::Rng::with_seed(0);
    let mut source = vec![0; largest + LINKS as usize];
    random.fill(&mut source);
    let content = |link: u64, len: usize| &source[link as usize..][..len];

    let mut free: Vec<u64> = (0..LINKS).collect();
    let (mut blobs, mut live, mut written) = (Vec::new(), 0, 0);
    loop {
        let len = (SMALLEST * (largest as f64 / SMALLEST).powf(random.f64())) as usize;
        let ceiling = max as usize / 5 + written / written_per_byte_of_ceiling;
        while live + len > ceiling || free.is_empty() {
            let (link, len) = blobs.swap_remove(random.usize(..blobs.len()));
            side.unlink(link)?;
            free.push(link);
            live -= len;
        }
        let link = free.swap_remove(0);
        if !side.link_blob(link, content(link, len))? {
            break;
        }
        blobs.push((link, len));
        (live, written) = (live + len, written + len);
        ensure!(live as u64 <= max, "it holds more than its maximum");
    }
    for (link, len) in blobs {
        // SAFETY: the blob at this link was stored with this length.
        ensure!(unsafe { side.read(link, len) }? == content(link, len), "blob {link} is wrong");
    }
    Ok(100.0 * live as f64 / max as f64)
}

pub fn empty(job: &Job) -> Result<Vec<Row>> {
    let _open = kv::race(job, kv::PEERS)?;
    let mut figures = Vec::new();
    for side in kv::PEERS.iter().chain(&["pvmem"]).filter(|side| job.runs(side)) {
        let files = WalkDir::new(job.path(side)).into_iter();
        let blocks = files.map(|file| Ok(file?.metadata()?.blocks())).sum::<Result<u64>>()?;
        figures.push(Figure::new(side, (blocks * 512) as f64));
    }
    let row = Row::new(&job.contest, "an empty store on disk", Target::Under(f64::from(1 << 20)));
    Ok(vec![row.unit(Unit::Bytes).with(&figures, "pvmem", kv::PEERS)])
}
