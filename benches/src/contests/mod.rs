//! The workloads. A contest sets up its sides once and yields one row or a few.

mod bulk;
mod large;
mod maps;
mod names;
mod relink;
mod space;
mod update;
mod ycsb;

use anyhow::Result;
use serde::Serialize;

pub use self::large::commit_and_die;
pub use self::update::add_means;
use crate::job::Job;
use crate::row::Row;
use crate::sides::maps::Kind;
use crate::sides::slots::Shape;

/// A table of the results.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Suite {
    Direct,
    File,
    Scale,
}

impl Suite {
    pub const ALL: [Self; 3] = [Self::Direct, Self::File, Self::Scale];

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::File => "file",
            Self::Scale => "scale",
        }
    }
}

type Run = dyn Fn(&Job) -> Result<Vec<Row>>;

pub struct Contest {
    pub suite: Suite,
    pub name: String,
    /// Whether it runs on the direct medium.
    pub direct: bool,
    pub run: Box<Run>,
}

impl Contest {
    fn new(suite: Suite, name: &str, run: impl Fn(&Job) -> Result<Vec<Row>> + 'static) -> Self {
        Self { suite, name: name.into(), direct: suite == Suite::Direct, run: Box::new(run) }
    }

    fn on_direct(self) -> Self {
        Self { direct: true, ..self }
    }
}

pub fn all() -> Vec<Contest> {
    use Suite::{Direct, File, Scale};
    let mut all = Vec::new();
    for shape in [Shape::Objects, Shape::Ranges] {
        for ranges in update::RANGES {
            let name = update::name(shape, ranges);
            all.push(Contest::new(Direct, &name, move |job| update::direct(job, shape, ranges)));
        }
    }
    all.extend([
        Contest::new(Direct, "relink", relink::run),
        Contest::new(Direct, "hash-map", |job| maps::run(job, Kind::Hash, "hash map")),
        Contest::new(Direct, "btree-map", |job| maps::run(job, Kind::BTree, "B-tree")),
        Contest::new(Direct, "two-threads", update::two_threads),
        Contest::new(Direct, "tail", update::tail),
        Contest::new(File, "one-range", update::file),
        Contest::new(File, "put", names::put),
        Contest::new(File, "sixteen-threads", names::threads),
        Contest::new(File, "get", names::get),
        Contest::new(File, "batches", names::batches),
        Contest::new(File, "ycsb-a", |job| ycsb::run(job, "A", 50)),
        Contest::new(File, "ycsb-b", |job| ycsb::run(job, "B", 5)),
        Contest::new(File, "ycsb-c", |job| ycsb::run(job, "C", 0)),
        Contest::new(File, "import", bulk::import),
        Contest::new(File, "stream", bulk::stream),
        Contest::new(Scale, "tenfold-named", large::named).on_direct(),
        Contest::new(Scale, "tenfold-unnamed", large::unnamed).on_direct(),
        Contest::new(Scale, "open-and-memory", large::open_and_memory),
        Contest::new(Scale, "churn", space::churn).on_direct(),
        Contest::new(Scale, "empty", space::empty),
    ]);
    all
}
