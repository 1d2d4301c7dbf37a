//! Finding and copying tables.
//!
//! The catalog and a table's own nodes lead to its leaves. A leaf also says which table it belongs
//! to, so one that they miss is found among the allocated nodes. They may miss one and still pass their
//! checks, since a write that the device lost leaves an earlier node.

use std::collections::{BTreeMap, HashSet};

use super::{Batch, Source, slabs};
use crate::btree::bad_node;
use crate::error::quoted;
use crate::format::checksum::crc;
use crate::format::geometry::{ANCHOR, CATALOG_WORD};
use crate::format::node::{Cell, Node, Value};
use crate::format::table::{CATALOG_ID, COUNT_MODULUS, Header, MAX_TYPE_LEN};
use crate::format::word::TableWord;
use crate::format::{Kind, MAX_KEY_LEN, Offset, check_name};
use crate::table::{RawTable, catalog};
use crate::{Report, Result, memory};

struct Copier<'a, 'c> {
    source: &'a Source<'a>,
    batch: &'a mut Batch<'c>,
    report: &'a mut Report,
    visited: HashSet<Offset>,
    has_lost_nodes: bool,
    /// By their ids.
    tables: BTreeMap<u64, Table>,
}

struct Table {
    name: Vec<u8>,
    /// What its counters say, unless they are lost.
    len: Option<u64>,
    copied: u64,
}

pub(super) fn copy(source: &Source<'_>, batch: &mut Batch<'_>, report: &mut Report) -> Result<()> {
    let (visited, tables) = Default::default();
    let mut copier = Copier { source, batch, report, visited, has_lost_nodes: false, tables };
    match (ANCHOR.end() <= source.home.length())
        .then(|| source.home.table_word(CATALOG_WORD))
        .flatten()
    {
        Some(TableWord::Empty) => {}
        Some(TableWord::Number(root)) => copier.walk(CATALOG_ID, Offset(root), u8::MAX)?,
        _ => copier.is_damaged(CATALOG_ID, "the word that finds its root is not valid"),
    }
    copier.search(|id| id == CATALOG_ID)?;
    copier.search(|id| id > CATALOG_ID)?;
    for Table { name, len, copied } in copier.tables.values() {
        if let Some(len) = len.filter(|len| len != copied) {
            copier.report.add(
                None,
                format_args!("the table {} had {len} pairs, and {copied} are whole", quoted(name)),
            );
        }
    }
    Ok(())
}

impl Copier<'_, '_> {
    fn describe(&self, id: u64) -> String {
        self.tables
            .get(&id)
            .map_or("the catalog of tables".into(), |it| format!("the table {}", quoted(&it.name)))
    }

    fn is_damaged(&mut self, id: u64, what: &str) {
        self.report.add(
            None,
            format_args!("{}: {what}; the pairs in its other pages were copied", self.describe(id)),
        );
        self.has_lost_nodes = true;
    }

    fn is_free(&self, at: Offset) -> bool {
        matches!(self.source.home.object_at(at), Ok(None))
    }

    fn walk(&mut self, id: u64, at: Offset, above: u8) -> Result<()> {
        let source = self.source;
        let belongs = |node: &Node<'_>| {
            node.header.level < above && (!node.is_leaf() || node.header.first == id)
        };
        // A write that the device lost leaves an earlier node, whose children may have been freed.
        let node = source.node(at).filter(|node| belongs(node) && !self.is_free(at));
        let is_new = node.is_some() && memory::insert(&mut self.visited, at)?;
        match node.filter(|_| is_new) {
            Some(leaf) if leaf.is_leaf() => self.take_leaf(leaf, false),
            Some(node) => (0..=node.count())
                .try_for_each(|child| self.walk(id, node.child(child), node.header.level)),
            None => {
                self.is_damaged(id, bad_node(at).damage());
                Ok(())
            }
        }
    }

    /// Takes the live leaves of the `wanted` trees that no walk has reached.
    fn search(&mut self, wanted: fn(u64) -> bool) -> Result<()> {
        let source = self.source;
        // A guess at a damaged map may bring removed pairs back, so it is only made after a loss.
        let guessed = self.has_lost_nodes.then(|| slabs::objects(source.home, Kind::Node));
        let listed = slabs::listed_objects(source.home, Kind::Node);
        let guessed = guessed.into_iter().flatten().map(|at| (at, true));
        for (at, is_guess) in listed.map(|at| (at, false)).chain(guessed) {
            let is_whole = |id| self.tables.get(&id).is_some_and(|it| it.len == Some(it.copied));
            if !self.visited.contains(&at)
                && let Some(leaf) =
                    source.node(at).filter(|node| node.is_leaf() && wanted(node.header.first))
                && !(is_guess && is_whole(leaf.header.first))
            {
                memory::insert(&mut self.visited, at)?;
                if !self.has_lost_nodes {
                    self.report.add(None, format_args!("no table leads to the leaf at {at}"));
                }
                self.take_leaf(leaf, true)?;
            }
        }
        Ok(())
    }

    /// A leaf that was found by a search replaces no pair.
    fn take_leaf(&mut self, leaf: Node<'_>, is_found: bool) -> Result<()> {
        let id = leaf.header.first;
        if id == CATALOG_ID {
            return leaf.cells().try_for_each(|cell| self.take_table(cell));
        }
        let name = &self.tables.entry(id).or_insert_with(|| {
            let name = format!("lost+found/{id:016x}");
            self.report
                .add(None, format_args!("a table has lost its name and types, and is now {name}"));
            Table { name: name.into(), len: None, copied: 0 }
        });
        let (name, source, mut copied) = (name.name.clone(), self.source, 0);
        let table = RawTable::new(&name);
        for Cell { key, value } in leaf.cells() {
            let bytes = match value {
                Value::Body(body) => {
                    source.bytes(body.at, body.len)?.filter(|it| crc(it) == body.crc)
                }
                Value::Inline(bytes) => Some(bytes),
                Value::Link(_) => None,
            };
            let Some(bytes) = bytes.filter(|_| key.len() <= MAX_KEY_LEN) else {
                let (table, key) = (self.describe(id), quoted(key));
                self.report
                    .add(None, format_args!("{table}: the value of {key} is damaged or missing"));
                continue;
            };
            // New pages hardly take memory, so a batch can have many.
            let is_taken = self.batch.change((key.len() + bytes.len()) / 16 + 1, |tx| {
                let is_new = !is_found || !table.contains(tx, key)?;
                is_new.then(|| table.insert(tx, key, bytes)).transpose()
            })?;
            copied += u64::from(is_taken.is_some());
            if matches!(value, Value::Body(body) if self.is_free(body.at)) {
                let (table, key) = (self.describe(id), quoted(key));
                let what = "is in space that is marked free, so it may be out of date";
                self.report.add(None, format_args!("{table}: the value of {key} {what}"));
            }
        }
        self.tables.entry(id).and_modify(|table| table.copied += copied);
        Ok(())
    }

    fn take_table(&mut self, Cell { key: name, value }: Cell<'_>) -> Result<()> {
        let table = catalog::parse(value)
            .ok()
            .filter(|it| !self.tables.contains_key(&{ it.header.id }) && check_name(name).is_ok());
        let types = table
            .and_then(|it| it.types())
            .filter(|types| types.iter().all(|it| it.len() <= MAX_TYPE_LEN));
        let create = |tx: &mut crate::Tx<'_>| {
            let types = types.filter(|_| RawTable::new(name).info(tx).is_ok_and(|it| it.is_none()));
            types
                .map_or(Ok(false), |[key, value]| RawTable::with_types(name, key, value).create(tx))
        };
        let (Some(table), true) = (table, self.batch.change(Batch::OBJECT, create)?) else {
            self.is_damaged(
                CATALOG_ID,
                &format!("the descriptor of {} is malformed", quoted(name)),
            );
            return Ok(());
        };
        let (header, len) = (table.header, self.len_of(table.header));
        self.tables.insert(header.id, Table { name: name.to_vec(), len, copied: 0 });
        if len.is_none() {
            self.report
                .add(None, format_args!("{}: its counters are damaged", self.describe(header.id)));
        }
        catalog::tree_of(header).root.map_or(Ok(()), |root| self.walk(header.id, root, u8::MAX))
    }

    fn len_of(&self, table: &Header) -> Option<u64> {
        { table.counters }.into_iter().try_fold(0, |sum, at| {
            match TableWord::decode(
                bytemuck::pod_read_unaligned(self.source.bytes(at, 8).ok()??),
                at,
            )? {
                TableWord::Number(count) => Some((sum + count) % COUNT_MODULUS),
                _ => None,
            }
        })
    }
}
