//! Checks every index with its entries and named objects, and every table.

use std::collections::HashSet;

use super::Report;
use super::space::Census;
use crate::btree::{self, BTree, bad_node};
use crate::error::quoted;
use crate::format::node::{Cell, Node, Value};
use crate::format::table::{CATALOG_ID, Header, hash};
use crate::format::{Counter, MAX_KEY_LEN, Offset, Tree, check_name};
use crate::names::{self, index};
use crate::table::catalog::{self, about};
use crate::table::{counter, read_value};
use crate::{Error, ReadTx, Result, memory};

struct Walk<'a, 's> {
    tx: &'a ReadTx<'s>,
    census: &'a mut Census,
    report: &'a mut Report,
    advance: &'a mut dyn FnMut(u64),
    visited: HashSet<Offset>,
}

/// What a tree is for.
#[derive(Clone, Copy)]
enum Role<'a> {
    Index(Tree),
    Catalog,
    Table(&'a [u8]),
}

/// The keys that belong under a node: from the first, and below the second if there is one.
type Bounds<'a> = (&'a [u8], Option<&'a [u8]>);

pub(super) fn walk(
    tx: &ReadTx<'_>,
    census: &mut Census,
    report: &mut Report,
    advance: &mut dyn FnMut(u64),
) -> Result<()> {
    let mut walk = Walk { tx, census, report, advance, visited: HashSet::new() };
    let indexes = Tree::ALL.map(|tree| (Role::Index(tree), index::open(tx, tree)));
    for (role, tree) in indexes.into_iter().chain([(Role::Catalog, catalog::open(tx))]) {
        if let Some(tree) = walk.report.note(None, tree)? {
            walk.tree(role, tree)?;
        }
    }
    Ok(())
}

impl Walk<'_, '_> {
    fn tree(&mut self, role: Role<'_>, tree: BTree) -> Result<()> {
        tree.root.map_or(Ok(()), |root| self.node((role, tree.id), root, None, (&[], None)))
    }

    fn node(
        &mut self,
        (role, id): (Role<'_>, u64),
        at: Offset,
        level: Option<u8>,
        (low, high): Bounds<'_>,
    ) -> Result<()> {
        let (tx, is_new) = (self.tx, memory::insert(&mut self.visited, at)?);
        let belongs = |node: &Node<'_>| {
            is_new
                && level.is_none_or(|level| level == node.header.level)
                && (!node.is_leaf() || node.header.first == id)
                && (!node.is_leaf() || node.count() > 0 || (level.is_none() && id > CATALOG_ID))
                && node
                    .cells()
                    .all(|Cell { key, .. }| key >= low && high.is_none_or(|high| key < high))
        };
        let node = match btree::verify(tx, at)
            .and_then(|it| Some(it).filter(belongs).ok_or_else(|| bad_node(at)))
        {
            Ok(node) => node,
            Err(error) => {
                let (error, lost) = match role {
                    Role::Index(_) => (error, "names"),
                    Role::Catalog => (error, "tables"),
                    Role::Table(name) => (about(name, error), "keys"),
                };
                self.report.add(None, btree::hidden(&error, lost, (low, high)));
                return Ok(());
            }
        };
        self.census.nodes.remove(&at);
        let Some(below) = node.header.level.checked_sub(1) else {
            return (0..node.count()).try_for_each(|position| match role {
                Role::Index(tree) => self.object(tree, node.key(position), node.link(position)),
                Role::Catalog => self.table(node.cell(position)),
                Role::Table(name) => self.pair(name, node.cell(position)),
            });
        };
        for child in 0..=node.count() {
            let low = if child == 0 { low } else { node.key(child - 1) };
            let high = if child == node.count() { high } else { Some(node.key(child)) };
            self.node((role, id), node.child(child), Some(below), (low, high))?;
        }
        Ok(())
    }

    /// Whether the body at `at` has no other owner. After other damage that says nothing new.
    fn owns(&mut self, at: Offset) -> bool {
        self.census.bodies.remove(&at) || !self.report.is_sound()
    }

    fn object(&mut self, tree: Tree, name: &[u8], at: Offset) -> Result<()> {
        let about = (tree == Tree::Names).then_some(name);
        self.census.entries -= 1;
        self.census.tally[Counter::NamedObjects] += i64::from(tree == Tree::Names);
        let Some((entry, bytes)) =
            self.report.note(about, names::entry_at(self.tx, tree, name, at))?
        else {
            return Ok(());
        };
        let is_short = tree == Tree::Roots && entry.header.size < names::roots::Root::HEAD as u64;
        if !tree.admits(name) || is_short {
            self.report.add(about, format_args!("the entry at {at} is malformed"));
        }
        if entry.body().is_none_or(|body| self.owns(body.at)) {
            let outcome = names::blocks::check(self.tx, &entry, bytes);
            self.report.note(about, outcome.map_err(|error| entry.about(name, error)))?;
        } else {
            let name = quoted(name);
            self.report
                .add(about, format_args!("the object {name}: its bytes are not allocated to it"));
        }
        if tree == Tree::Names {
            let bytes = &mut self.census.tally[Counter::NamedBytes];
            *bytes = bytes.saturating_add(entry.header.size as i64);
            (self.advance)(entry.header.size);
        }
        Ok(())
    }

    fn table(&mut self, Cell { key: name, value }: Cell<'_>) -> Result<()> {
        self.report.tables += 1;
        let header = catalog::parse(value).and_then(|table| {
            let is_whole =
                hash(catalog::types(table)?) == table.header.types && check_name(name).is_ok();
            is_whole
                .then_some(*table.header)
                .ok_or_else(|| Error::damaged("its descriptor is malformed"))
        });
        let Some(header) = self.report.note(None, header.map_err(|error| about(name, error)))?
        else {
            return Ok(());
        };
        let (pairs, problems) = (self.report.table_pairs, self.report.problems.len());
        self.tree(Role::Table(name), catalog::tree_of(&header))?;
        let found =
            (self.report.problems.len() == problems).then_some(self.report.table_pairs - pairs);
        let outcome = self.counters(&header, found).map_err(|error| about(name, error));
        self.report.note(None, outcome).map(drop)
    }

    fn counters(&mut self, table: &Header, found: Option<u64>) -> Result<()> {
        let owned = { table.counters }.map(|at| self.owns(at));
        match (counter::total(self.tx, table)?, found) {
            _ if owned.contains(&false) => {
                Err(Error::damaged("its counters are not allocated to it"))
            }
            (counted, Some(found)) if counted != found => Err(Error::damaged(format_args!(
                "it counts {counted} pairs, and there are {found}"
            ))),
            _ => Ok(()),
        }
    }

    fn pair(&mut self, table: &[u8], Cell { key, value }: Cell<'_>) -> Result<()> {
        self.report.table_pairs += 1;
        let bytes = match value {
            _ if key.len() > MAX_KEY_LEN => Err(Error::damaged("it is too long")),
            Value::Body(body) if !self.owns(body.at) => {
                Err(Error::damaged("its value is not allocated to it"))
            }
            value => read_value(self.tx, value, true),
        };
        let with_key =
            |error: Error| about(table, error.about(format_args!("the key {}", quoted(key))));
        let len = self.report.note(None, bytes.map_err(with_key))?.map_or(0, <[u8]>::len);
        (self.advance)((key.len() + len) as u64);
        Ok(())
    }
}
