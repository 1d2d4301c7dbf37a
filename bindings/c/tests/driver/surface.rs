//! The header, the libraries and the man page describe one interface.

use std::collections::BTreeSet;
use std::process::Command;

use crate::support::{HEADER, PREFIX, command, run, stdout, text};

fn declared() -> BTreeSet<String> {
    let lines = HEADER.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_lowercase()));
    let lines = lines.filter(|line| !line.starts_with("typedef") && !line.starts_with("static"));
    let calls = lines.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    let calls: BTreeSet<_> = calls.map(str::to_owned).collect();
    assert!(calls.contains("pvmem_errmsg") && calls.contains("nvmalloc"));
    calls
}

#[test]
fn both_libraries_export_the_headers_functions_and_nothing_else() {
    for (library, table) in [("libpvmem.so", "--dynamic"), ("libpvmem.a", "--extern-only")] {
        let mut nm = Command::new("nm");
        nm.args([table, "--defined-only", "--format=posix"]).arg(PREFIX.join("lib").join(library));
        let symbols = stdout(&mut nm);
        let symbols = symbols.lines().filter(|line| !line.ends_with(':'));
        let symbols = symbols.filter_map(|line| Some(line.split_once(' ')?.0.to_owned()));
        assert_eq!(symbols.collect::<BTreeSet<_>>(), declared(), "{library}");
    }
}

#[test]
fn the_shared_library_has_a_versioned_soname() {
    let tags = stdout(Command::new("readelf").arg("-d").arg(PREFIX.join("lib/libpvmem.so")));
    assert!(tags.lines().any(|tag| tag.contains("SONAME") && tag.ends_with("[libpvmem.so.0]")));
}

#[test]
fn the_man_page_has_every_function_and_constant() {
    let pages = PREFIX.join("share/man/man3");
    let mut groff = command("groff");
    let output = run(groff.args(["-man", "-ww", "-Tascii", "-P-cbou"]).arg(pages.join("pvmem.3")));
    assert_eq!(text(&output.stderr), "");
    let page = text(&output.stdout);
    let words: BTreeSet<_> = page.split(|c: char| !c.is_alphanumeric() && c != '_').collect();

    let inline = HEADER.lines().filter_map(|line| line.strip_prefix("static inline int "));
    let inline = inline.filter_map(|line| line.split('(').next()).filter(|it| !it.ends_with('_'));
    for call in declared().into_iter().chain(inline.map(String::from)) {
        assert!(words.contains(&*call), "{call}");
        assert!(pages.join(format!("{call}.3")).exists(), "{call}");
    }
    let constants =
        HEADER.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' '));
    let names = constants.filter_map(|(constant, _)| constant.split('(').next());
    for name in names.filter(|name| !name.ends_with('_')) {
        assert!(words.contains(name), "{name}");
    }
}
