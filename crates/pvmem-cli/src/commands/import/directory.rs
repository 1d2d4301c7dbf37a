//! Importing a directory: one thread reads files while another commits them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use pvmem::{Error, Result, Tx};

use super::Args;
use super::walk::{Batch, Contents, Entry, Tree};
use super::writer::{Writer, put_if_changed, stored};
use crate::file_id::FileId;
use crate::progress::Tally;
use crate::report::Context;
use crate::{input, store};

/// Imports the tree under `root`.
pub fn import(args @ Args { target, prefix, .. }: &Args, root: &Path) -> Result<()> {
    std::fs::read_dir(root).cannot("read", root.display()).map_err(|error| {
        match root.is_file() {
            true => error.with_help("`pvmem put` stores one file, and `--tar` imports an archive"),
            false => error,
        }
    })?;
    let store = target.store.open(&target.options())?;
    let (mut writer, tally) = (Writer::new(args, &store)?, Tally::new("import", Some(0)));
    let has_earlier = store.read(|tx| Ok(tx.list(&**prefix).next().is_some()))?;
    let earlier = Some(&store).filter(|_| has_earlier && !args.compare);
    let tree = Tree { root, prefix, store: FileId::at(&target.store.path), earlier, tally: &tally };

    thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(1);
        // Batches go back to be refilled, since fresh memory costs a page fault every 4 KiB.
        let (recycler, spent) = mpsc::channel();
        let (tree, spawn) = (&tree, thread::Builder::new);
        let exchange =
            move |batch| sender.send(batch).ok().map(|()| spent.try_recv().unwrap_or_default());
        let read = move || tree.read(exchange);
        spawn().spawn_scoped(scope, read).cannot("start", "a thread")?;
        if !tally.bar.is_hidden() {
            spawn().spawn_scoped(scope, || tree.measure(&tally.bar)).cannot("start", "a thread")?;
        }
        let commit = |mut batch| {
            store::commit(&store, |tx| put_batch(tx, &mut batch, &mut writer, &tally))?;
            let _ = recycler.send(batch);
            Ok::<_, Error>(())
        };
        batches.into_iter().try_for_each(commit).inspect_err(|_| tally.bar.finish_and_clear())
    })?;
    writer.finish(store, tally)
}

fn put_batch(
    tx: &mut Tx<'_>,
    batch: &mut Batch,
    writer: &mut Writer<'_>,
    tally: &Tally,
) -> Result<()> {
    for (name, attributes, entry) in batch.entries.drain(..) {
        let (contents, mode, origin) = match entry {
            Entry::File { contents, mode, origin } => (contents, mode, origin),
            Entry::Directory => {
                writer.directory(tx, &name, attributes)?;
                continue;
            }
            Entry::Link(target) => {
                writer.link(tx, name, &target, attributes).map(|()| tally.done())?;
                continue;
            }
        };
        let read = match contents {
            Contents::Unchanged(size) => {
                tally.bar.inc(size);
                Ok(())
            }
            Contents::Small(range) => {
                tally.bar.inc(range.len() as u64);
                put_if_changed(tx, &name, &batch.bytes[range]).map(Ok)?
            }
            Contents::Large(file, size) => put_large(tx, &name, &file, size, tally)?.map(drop),
        };
        match read {
            Ok(()) => writer.file(tx, name, (attributes, mode), origin).map(|()| tally.done())?,
            Err(why) => tally.fail(&name, why),
        }
    }
    Ok(())
}

/// The inner error is the file's.
fn put_large(
    tx: &mut Tx<'_>,
    name: &[u8],
    mut file: &File,
    size: u64,
    tally: &Tally,
) -> Result<io::Result<u64>> {
    if stored(tx, name, size)?.is_some_and(|old| holds(file, old).unwrap_or(false)) {
        tally.bar.inc(size);
        return Ok(Ok(size));
    }
    match file.rewind() {
        Ok(()) => input::stream(tx, name, tally.bar.wrap_read(file), Some(size)),
        Err(why) => Ok(Err(why)),
    }
}

fn holds(mut file: &File, mut expected: &[u8]) -> io::Result<bool> {
    file.rewind()?;
    let mut file = BufReader::with_capacity(256 << 10, file);
    loop {
        let piece = file.fill_buf()?;
        let len = piece.len();
        match expected.strip_prefix(piece) {
            Some(rest) if len > 0 => expected = rest,
            _ => return Ok(len == 0 && expected.is_empty()),
        }
        file.consume(len);
    }
}
