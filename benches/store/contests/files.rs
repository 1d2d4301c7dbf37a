//! The `pvmem` command beside the system's tools, from a source that is in the page cache.

use std::io::Write;

use anyhow::Result;
use pvmem_workload::data::noise;

use super::{Contest, on_file};
use crate::harness::Unit;
use crate::store::race::Race;
use crate::store::row::Row;
use crate::store::sides::copy::{SOURCE, read_tree};
use crate::store::worker::Shape;

const TABLE: &str = "The command (file)";

pub fn all() -> Vec<Contest> {
    vec![on_file("import", TABLE, import), on_file("stream", TABLE, stream)]
}

fn copy(race: &mut Race<'_>, sides: [(&str, &str); 2], title: String, least: f64) -> Result<()> {
    race.enter(Shape::default(), &sides)?;
    race.time(Row { rounds: race.bench.rounds(2), ..Row::new("copy", title).once() }.target(least))
}

fn import(race: &mut Race<'_>) -> Result<()> {
    let tree = race.bench.tree()?;
    std::os::unix::fs::symlink(&tree, race.dir().join(SOURCE))?;
    let (mut files, mut bytes) = (0, 0);
    read_tree(&tree, |_, content| (files, bytes) = (files + 1, bytes + content.len()))?;
    let title = format!("import {files} files, {}", Unit::Bytes.show(bytes as f64));
    copy(race, [("pvmem", "import"), ("cp", "cp")], title, 1.0)
}

fn stream(race: &mut Race<'_>) -> Result<()> {
    let (mebibytes, mut file) =
        (race.bench.size(1024, 2), std::fs::File::create(race.dir().join(SOURCE))?);
    (0..mebibytes).try_for_each(|block| file.write_all(&noise(block, 1 << 20)))?;
    let title = format!("put {}", Unit::Bytes.show((mebibytes << 20) as f64));
    copy(race, [("pvmem", "stream"), ("dd", "dd")], title, 0.8)
}
