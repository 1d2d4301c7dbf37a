//! `pvmemctl rescue copy`.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueHint;
use pvmem_media::BLOCK;
use pvmem_media::pool::uapi::{REGION_SUSPECT, RegionInfo};

use super::SourceArgs;
use crate::device;
use crate::rescue::{Contents, Output, Source, Span};
use crate::text::{self, size};

/// Copy a region to a new file, with its holes left sparse
///
/// An application's store is its region 0, and the copy opens as any store in a file does. The file
/// has mode 600, and appears only when it is whole.
///
/// An interrupted copy leaves a file named `pvmem-rescue-*.partial`, which you can delete. A
/// quarantined application is refused.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pool: SourceArgs,
    /// The application's name, or its gUID
    app: OsString,
    /// The file to create
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Which of the application's regions
    #[arg(long, value_name = "N", default_value_t = 0)]
    vmaid: u64,
    /// Replace FILE if it exists
    ///
    /// Only a plain file is replaced, and never a device, a link or the image of a pool.
    #[arg(long)]
    force: bool,
    /// Leave zeros for pages that are on bad media, or beyond the end of a truncated image
    ///
    /// Their offsets are printed, and `pvmem salvage` then recovers the rest of a store. Without
    /// this option such a region is refused.
    #[arg(long)]
    allow_lost: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let source = Source::open(&args.pool.source)?;
    let output = Output::create(&args.file, args.force, &source)?;
    let contents = Contents::read(&source)?;
    let (region, what) = find(args, &contents)?;
    let (name, length) = (args.file.display(), size(region.length));
    (output.file().set_len(region.length))
        .with_context(|| format!("cannot make {name} as long as {what}, {length}"))?;

    let (mut copier, mut lost) = (Copier::new(&source.file, output.file()), 0);
    contents.spans(&region, |span| {
        for run in copier.copy(span).with_context(|| format!("cannot write {name}"))? {
            // A namespace that the module takes meanwhile also fails its reads.
            source.ensure_unchanged()?;
            ensure!(
                args.allow_lost,
                "{what} has lost the bytes {run:?}, which are on bad media or beyond the image's \
                 end\nhelp: `--allow-lost` copies the rest, for `pvmem salvage` if it is a store"
            );
            eprintln!("warning: the bytes {run:?} are lost, and are zeros in the copy");
            lost += run.end - run.start;
        }
        Ok(())
    })?;
    source.ensure_unchanged()?;
    output.finish()?;
    if region.flags & REGION_SUSPECT != 0 {
        eprintln!("warning: {what} is suspect: an unsafe shutdown may have lost writes to it");
    }
    let lost = if lost > 0 { format!(", of which {} is lost", size(lost)) } else { String::new() };
    let allocated = size(region.allocated);
    text::print(format!("copied {what} to {name}: {length} long, {allocated} allocated{lost}\n"))
}

/// The region, and what to call it.
fn find(args: &Args, contents: &Contents) -> Result<(RegionInfo, String)> {
    let (source, wanted) = (args.pool.source.display(), args.app.as_bytes());
    let help = format!("help: `pvmemctl rescue list {source}` shows what it holds");
    let Some(found) = device::position(contents.apps.iter().map(|(app, _)| app), wanted) else {
        bail!("{source} has no application \"{}\"\n{help}", wanted.escape_ascii());
    };
    let (app, regions) = &contents.apps[found];
    let (label, vmaid) = (device::label(app), args.vmaid);
    ensure!(
        !device::is_quarantined(app),
        "\"{label}\" is quarantined: its records are damaged, so its pages cannot be placed\n\
         help: restore it from a backup; the other applications can be copied"
    );
    let region = regions.iter().find(|region| region.vmaid == vmaid);
    let region = region.with_context(|| format!("\"{label}\" has no region {vmaid}\n{help}"))?;
    Ok((*region, format!("region {vmaid} of \"{label}\"")))
}

struct Copier<'a> {
    from: &'a File,
    to: &'a File,
    buffer: Vec<u8>,
}

impl<'a> Copier<'a> {
    fn new(from: &'a File, to: &'a File) -> Self {
        Self { from, to, buffer: Vec::new() }
    }

    /// Returns the bytes of the region that could not be read. It fails only if a write does.
    fn copy(&mut self, span: Span) -> io::Result<Vec<Range<u64>>> {
        let Some(place) = span.place() else {
            return Ok(Vec::from_iter(Some(span.offset..span.offset + span.length)));
        };
        self.buffer.resize(span.length as usize, 0);
        if self.from.read_exact_at(&mut self.buffer, place).is_ok() {
            return self.to.write_all_at(&self.buffer, span.offset).map(|()| Vec::new());
        }
        let mut lost = Vec::<Range<u64>>::new();
        for (page, at) in self.buffer.chunks_mut(BLOCK as usize).zip((0..).step_by(BLOCK as usize))
        {
            let range = span.offset + at..span.offset + at + page.len() as u64;
            match (self.from.read_exact_at(page, place + at), lost.last_mut()) {
                (Ok(()), _) => self.to.write_all_at(page, range.start)?,
                (Err(_), Some(last)) if last.end == range.start => last.end = range.end,
                (Err(_), _) => lost.push(range),
            }
        }
        Ok(lost)
    }
}
