//! Imports point one way.

mod imports;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use imports::{Graph, Segments};
use xshell::{Shell, TempDir};

#[test]
fn the_store_keeps_to_its_layers() {
    assert_layers(
        "crates/pvmem",
        &[
            &["error", "mode", "savings", "sites", "sync"],
            &["memory", "timer"],
            &["format"],
            &["home", "lock", "tuning"],
            &["header", "view"],
            &["snapshot", "space"],
            &["log"],
            &["peers"],
            &["engine"],
            &["energy", "tx"],
            &["btree"],
            &["names"],
            &["typed"],
            &["collections", "table"],
            &["inspect"],
            &["check", "compact", "stat", "sweep", "upgrade"],
            &["copy"],
            &["store"],
            &["sim"],
        ],
    );
}

#[test]
fn the_c_binding_has_no_cycle_among_its_files() {
    assert_eq!(cycle(&package("bindings/c")), None);
}

#[test]
fn the_c_binding_keeps_to_its_layers() {
    assert_layers(
        "bindings/c",
        &[
            &["error", "exit_hook", "handle", "mutex"],
            &["args", "flags", "last_error"],
            &["boundary", "working_copy"],
            &["debug", "stores", "tables"],
            &["nesting", "pins", "transaction"],
            &["slots"],
            &["thread"],
            &["fork"],
            &["lookup"],
            &["nv"],
            &["calls"],
        ],
    );
}

fn package(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Fails unless each top-level module of the crate at `path` uses only those in lower `layers`,
/// which are listed from the bottom. The items of `lib.rs` itself are above them all.
#[track_caller]
fn assert_layers(path: &str, layers: &[&[&str]]) {
    let faults = layer_faults(&package(path), layers);
    assert!(faults.is_empty(), "in {path}:\n{}", faults.join("\n"));
}

fn layer_faults(package: &Path, layers: &[&[&str]]) -> Vec<String> {
    let graph = imports::graph(package);
    let layer = |top: &str| layers.iter().position(|layer| layer.contains(&top));
    let found: BTreeSet<_> = graph.keys().filter_map(|file| Some(file.first()?.as_str())).collect();
    let listed: BTreeSet<_> = layers.concat().into_iter().collect();
    let mut faults = Vec::new();
    faults.extend(found.difference(&listed).map(|top| format!("{top} is in no layer")));
    faults.extend(listed.difference(&found).map(|top| format!("{top} is not a module")));
    for (user, files) in &graph {
        let Some(own) = user.first().and_then(|top| layer(top)) else { continue };
        for used in files.iter().filter(|used| used.first() != user.first()) {
            if used.first().is_none_or(|top| layer(top) >= Some(own)) {
                faults.push(format!("{} uses {}, which is not below it", name(user), name(used)));
            }
        }
    }
    faults
}

/// One cycle among the files of a crate, if it has any.
fn cycle(package: &Path) -> Option<String> {
    let mut graph: Graph = imports::graph(package);
    // Once no file is left that uses none of the rest, every walk ends in a cycle.
    let is_leaf = |graph: &Graph, file| !graph[&file].iter().any(|used| graph.contains_key(used));
    while let Some(leaf) = graph.keys().find(|&file| is_leaf(&graph, file.clone())).cloned() {
        graph.remove(&leaf);
    }
    let mut walk = vec![graph.keys().next()?];
    loop {
        let next = graph[*walk.last()?].iter().find(|&used| graph.contains_key(used))?;
        let start = walk.iter().position(|&file| file == next);
        walk.push(next);
        if let Some(start) = start {
            let names: Vec<_> = walk[start..].iter().map(|file| name(file)).collect();
            return Some(names.join(" -> "));
        }
    }
}

fn name(file: &Segments) -> String {
    if file.is_empty() { "lib.rs".into() } else { file.join("::") }
}

/// A crate in which `high` uses `low`, and `low::inner` holds `source`.
fn planted(source: &str) -> TempDir {
    let sh = Shell::new().unwrap();
    let dir = sh.create_temp_dir().unwrap();
    for (file, text) in [
        ("lib.rs", "mod high; mod low; pub use high::High as Top; pub use std::fs; struct Root;"),
        ("high.rs", "pub struct High(crate::low::Inner); #[macro_export] macro_rules! m {}"),
        ("low/mod.rs", "mod inner; pub(crate) use inner::Inner; struct Low(inner::Inner);"),
        ("low/inner.rs", source),
    ] {
        sh.write_file(dir.path().join("src").join(file), text).unwrap();
    }
    dir
}

#[test]
fn a_planted_cycle_and_upward_edge_are_found_however_they_are_spelled() {
    for source in [
        "use crate::high::High;",
        "use crate::{fs, high::{self as other}};",
        "use crate::high::*;",
        "use crate::Top;",
        "crate::m!();",
        "fn f() { vec![super::super::high::High::new()]; }",
        "struct S { #[cfg(test)] a: u8, b: crate::Top }",
        "#[cfg(test)] fn f() {} #[cfg(not(test))] use crate::Top;",
    ] {
        let dir = planted(source);
        assert_eq!(cycle(dir.path()).unwrap(), "high -> low -> low::inner -> high", "{source}");
        let faults = layer_faults(dir.path(), &[&["low"], &["high"]]);
        assert_eq!(faults, ["low::inner uses high, which is not below it"], "{source}");
    }
}

#[test]
fn a_child_depends_on_its_parents_own_items() {
    assert_eq!(cycle(planted("use super::Low;").path()).unwrap(), "low -> low::inner -> low");
    let faults = layer_faults(planted("use crate::Root;").path(), &[&["low"], &["high"]]);
    assert_eq!(faults, ["low::inner uses lib.rs, which is not below it"]);
}

#[test]
fn tests_comments_and_reexports_make_no_edge() {
    let dir = planted(
        "/// See [`crate::Top`].
        pub(in crate::low) fn f(_: super::Inner, _: crate::fs::File) {}
        #[cfg(test)] impl<A, B> crate::Top<A, B> {}
        #[cfg(test)] mod tests { use crate::Top; }",
    );
    assert_eq!(cycle(dir.path()), None);
    assert_eq!(layer_faults(dir.path(), &[&["low"], &["high"]]), [""; 0]);
}

#[test]
fn the_layers_list_every_module_and_keep_peers_apart() {
    let dir = planted("");
    let faults = layer_faults(dir.path(), &[&["low"], &["gone"]]);
    assert_eq!(faults, ["high is in no layer", "gone is not a module"]);
    let faults = layer_faults(dir.path(), &[&["low", "high"]]);
    assert_eq!(faults[0], "high uses low, which is not below it");
}
