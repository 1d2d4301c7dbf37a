//! Finding and copying named objects, roots and earlier versions.
//!
//! There are two ways to an entry, and damage seldom closes both. The indexes lead to it under their
//! own checksums, with no need of the map of what is allocated. And the slabs of entries can be
//! searched, since an entry holds its own name.

use std::collections::{BTreeSet, HashSet};

use super::{Batch, Source, slabs};
use crate::btree::bad_node;
use crate::error::quoted;
use crate::format::checksum::crc;
use crate::format::entry::{Header, inline_at};
use crate::format::geometry::{ANCHOR, anchor_word_at};
use crate::format::sums::{BLOCK, total};
use crate::format::word::TableWord;
use crate::format::{Kind, MAX_NAME_LEN, Offset, Tree};
use crate::home::unreadable;
use crate::names::{Entry, describe, put_copy, revive};
use crate::space::Cover;
use crate::space::sums::{Losses, bad_blocks};
use crate::tx::Fill;
use crate::{Report, Result, memory};

struct Copier<'a, 'c> {
    source: &'a Source<'a>,
    batch: &'a mut Batch<'c>,
    report: &'a mut Report,
    visited: HashSet<Offset>,
    /// Entries that are in the report.
    noted: HashSet<Offset>,
    needs_search: bool,
    /// How many live entries the indexes lead to.
    listed: usize,
    /// Entries that an index leads to, but whose slots are free. One of the two is out of date.
    freed: Vec<Offset>,
    /// The names that have earlier versions.
    versioned: BTreeSet<Vec<u8>>,
    /// The damaged objects that have whole blocks.
    partial: Vec<(Vec<u8>, Header, Losses)>,
    meter: memory::Meter,
}

pub(super) fn copy(source: &Source<'_>, batch: &mut Batch<'_>, report: &mut Report) -> Result<()> {
    let (visited, noted, freed, versioned) = Default::default();
    let mut copier = Copier {
        source,
        batch,
        report,
        visited,
        noted,
        needs_search: false,
        listed: 0,
        freed,
        versioned,
        partial: Vec::new(),
        meter: memory::Meter::default(),
    };
    for tree in Tree::ALL {
        let root = (ANCHOR.end() <= source.home.length())
            .then(|| source.home.table_word(anchor_word_at(tree)));
        match root.flatten() {
            Some(TableWord::Empty) => {}
            Some(TableWord::Number(root)) => copier.walk(tree, Offset(root), 64)?,
            _ => copier.index_is_damaged("the word that finds the root of an index is not valid"),
        }
    }
    // A write that the device lost leaves an earlier node, which passes its checks.
    let entries = || slabs::objects(source.home, Kind::Entry);
    if copier.needs_search || entries().count() > copier.listed {
        let doubt = (!copier.needs_search).then_some("its index does not list it");
        entries().try_for_each(|at| copier.take_unlisted(at, doubt))?;
    }
    for at in std::mem::take(&mut copier.freed) {
        copier.take_unlisted(at, Some("its space is marked free, so it may be out of date"))?;
    }
    for name in std::mem::take(&mut copier.versioned) {
        if let Some(version) = copier.batch.change(Batch::OBJECT, |tx| revive(tx, &name))? {
            let what = describe(Tree::Names, &name);
            let what = format_args!("{what}: its earlier version {version} stands in for it");
            copier.report.add(Some(&name), what);
        }
    }
    let mut partial = std::mem::take(&mut copier.partial).into_iter();
    partial.try_for_each(|(name, header, losses)| copier.take_partial(&name, header, &losses))
}

/// The blocks that the object of `header` has lost, if its sums are there to tell and it has others.
fn losses_of(source: &Source<'_>, header: &Header) -> Option<Losses> {
    let (map, body) = (source.home, header.body.span(header.size));
    let is_in_heap = body.at >= map.geometry.base() && body.at < map.length();
    let cover = is_in_heap.then(|| Cover::of(map, body.at).ok()).flatten()?;
    let sums = (0..body.len.div_ceil(BLOCK)).map_while(|block| cover.sum(map, block));
    // Otherwise the entry is stale, and these are another object's sums.
    let losses = (total(sums, body.len) == header.crc).then(|| cover.losses(map, body))?;
    (!losses.0.is_empty() && !losses.is_all(body.len)).then_some(losses)
}

impl Copier<'_, '_> {
    fn index_is_damaged(&mut self, what: &str) {
        self.report.add(None, format_args!("{what}; its names were searched for"));
        self.needs_search = true;
    }

    fn walk(&mut self, tree: Tree, at: Offset, above: u8) -> Result<()> {
        let source = self.source;
        let node = source
            .node(at)
            .filter(|it| it.header.level < above && (!it.is_leaf() || it.header.first == 0));
        let is_new = node.is_some() && memory::insert(&mut self.visited, at)?;
        let Some(node) = node.filter(|_| is_new) else {
            self.index_is_damaged(bad_node(at).damage());
            return Ok(());
        };
        if node.header.level > 0 {
            return (0..=node.slots.len())
                .try_for_each(|child| self.walk(tree, node.child(child), node.header.level));
        }
        for (name, at) in
            (0..node.count()).map(|position| (node.key(position), node.link(position)))
        {
            match source.entry(at) {
                Some((entry, own)) if own == name && entry.header.tree == tree as u8 => {
                    match source.home.object_at(at) {
                        Ok(None) => memory::push(&mut self.freed, at)?,
                        slot => {
                            self.listed += usize::from(slot.is_ok());
                            self.take(tree, name, &entry)?;
                        }
                    }
                }
                _ => self.note(tree, name, at, "its entry is damaged or missing"),
            }
        }
        Ok(())
    }

    /// Takes the entry at `at` unless its name is taken, and then reports any `doubt`.
    fn take_unlisted(&mut self, at: Offset, doubt: Option<&str>) -> Result<()> {
        if let Some((entry, name)) = self.source.entry(at)
            && let Some(&tree) = Tree::ALL.get(usize::from(entry.header.tree))
            && self.take(tree, name, &entry)?
            && let Some(doubt) = doubt
        {
            self.note(tree, name, at, doubt);
        }
        Ok(())
    }

    /// Says whether the copy gained an object.
    fn take(&mut self, tree: Tree, name: &[u8], entry: &Entry) -> Result<bool> {
        let at = entry.body().map_or(entry.at + inline_at(name.len()) as u64, |body| body.at);
        let data = self.source.bytes(at, entry.header.size)?;
        let Some(data) = data.filter(|data| crc(data) == entry.header.crc && tree.admits(name))
        else {
            match (tree.admits(name).then(|| losses_of(self.source, &entry.header)).flatten(), tree)
            {
                (Some(losses), Tree::Names) if !self.source.is_live => {
                    let partial = (name.to_vec(), entry.header, losses);
                    self.partial.extend(self.noted.insert(entry.at).then_some(partial));
                }
                (Some(losses), _) => {
                    self.note(tree, name, entry.at, bad_blocks(&losses.0).damage())
                }
                (None, _) => self.note(tree, name, entry.at, "its bytes are damaged or missing"),
            }
            return Ok(false);
        };
        if tree == Tree::History {
            self.meter.add(name.len() + 64)?;
            self.versioned.extend(name.split(|&byte| byte == 0).next().map(<[u8]>::to_vec));
        }
        self.batch.change(data.len().max(Batch::OBJECT), |tx| {
            put_copy(tx, tree, name, entry.header, &[Fill::Bytes(data)])
        })
    }

    /// Keeps the whole blocks of the object `name`, under a name that says that it is not whole.
    fn take_partial(&mut self, name: &[u8], header: Header, losses: &Losses) -> Result<()> {
        let content = memory::collect(losses.parts(header.size).map(|(part, is_whole)| {
            let (at, len) = (header.body + part.start, part.end - part.start);
            Ok(match is_whole {
                true => Fill::Bytes(self.source.bytes(at, len)?.ok_or_else(|| unreadable(at))?),
                false => Fill::Zeros(len as usize),
            })
        }))?;
        let header = Header { crc: Fill::sum(&content)?.crc, history: 0, ..header };
        let mut new = [b"lost+found/", &name[..name.len().min(MAX_NAME_LEN - 32)]].concat();
        let stem = new.len();
        for number in 1u64.. {
            let put = |tx: &mut crate::Tx<'_>| put_copy(tx, Tree::Names, &new, header, &content);
            if self.batch.change(header.size as usize, put)? {
                break;
            }
            new.splice(stem.., format!(".{number}").bytes());
        }
        let (what, lost, new) = (describe(Tree::Names, name), bad_blocks(&losses.0), quoted(&new));
        let lost = lost.damage();
        self.report
            .add(Some(name), format_args!("{what}: {lost}; {new} has the rest, and zeros there"));
        Ok(())
    }

    fn note(&mut self, tree: Tree, name: &[u8], entry: Offset, why: &str) {
        if self.noted.insert(entry) {
            let what = describe(tree, name);
            self.report.add((tree == Tree::Names).then_some(name), format_args!("{what}: {why}"));
        }
    }
}
