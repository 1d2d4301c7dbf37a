//! What is built, and how often. Cargo chooses a dependency's features from the packages that a command
//! selects, so one more feature in any test's dependencies would have each other command build it again.

use std::collections::BTreeSet;

use xshell::{Shell, cmd};

/// What the tests and the guest build after `cargo test-most`, and what is built before it.
const SELECTIONS: [&str; 4] = [
    "-p pvmem-cli -p pvmem-ctl",
    "-p pvmem-c --edges no-dev",
    "-p pvmem --edges no-dev",
    "-p xtask --edges no-dev",
];

/// Each package that `selection` builds, with its features.
fn packages<'a>(sh: &Shell, selection: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
    let format = "{p} with [{f}]";
    let tree = cmd!(sh, "cargo tree --locked --prefix none --format {format} {selection...}");
    // The store's own tests add this feature, and everything else gets what users do.
    let plain = |line: &str| line.trim_end_matches(" (*)").replace("crash-testing", "");
    tree.read().unwrap().lines().map(plain).collect()
}

#[test]
fn a_default_build_of_the_store_has_few_crates_and_none_for_tests() {
    let sh = Shell::new().unwrap();
    sh.change_dir(pvmem_guest::workspace());
    let crates = packages(&sh, "-p pvmem --edges no-dev".split(' '));
    let for_tests = |it: &String| it.starts_with("pvmem-sim ") || it.starts_with("tempfile ");
    let names: BTreeSet<_> = crates.iter().map(|it| it.split(' ').next()).collect();
    assert!(names.len() <= 25 && !crates.iter().any(for_tests), "{crates:#?}");
}

#[test]
fn every_selection_of_packages_has_the_features_that_the_tests_have() {
    let sh = Shell::new().unwrap();
    sh.change_dir(pvmem_guest::workspace());
    let alias = sh.read_file(".cargo/config.toml").unwrap();
    let most = alias.split(r#"""""#).nth(1).unwrap().split_whitespace();
    let most = most.skip_while(|&word| word != "--workspace").filter(|&word| word != "\\");
    let most = packages(&sh, most);
    for selection in SELECTIONS {
        let own = packages(&sh, selection.split(' '));
        let named = |package: &String| {
            let name = package.split(" with ").next().unwrap();
            most.iter().filter(|other| other.starts_with(name)).cloned().collect::<Vec<_>>()
        };
        let again: Vec<_> = own.difference(&most).map(|it| (it, named(it))).collect();
        assert!(
            again.is_empty(),
            "`{selection}` builds the first of each, and the tests the second: {again:#?}\n\
             help: ask for the missing features where the package is declared"
        );
    }
}
