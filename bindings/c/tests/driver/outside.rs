//! Programs outside the checkout build against an installation, or against the repository.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::support::{PACKAGE, PREFIX, cargo, command, install, stdout, workspace};

/// A directory that holds the files of `tests/outside`.
fn project() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for file in fs::read_dir(Path::new(PACKAGE).join("tests/outside")).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
    }
    dir
}

#[test]
fn c_programs_build_with_pkg_config_alone_and_with_cmake() {
    // Two installations at once would rebuild the library under each other.
    LazyLock::force(&PREFIX);
    let (dir, prefix) = (project(), tempfile::tempdir().unwrap());
    install(prefix.path());
    let shell = |line: &str| {
        let mut sh = command("sh");
        sh.args(["-ec", line]).current_dir(&dir).env("PREFIX", prefix.path());
        stdout(sh.env("PKG_CONFIG_PATH", prefix.path().join("lib/pkgconfig")))
    };

    shell("cc hello.c $(pkg-config --cflags --libs pvmem) -o shared");
    shell("cc -static hello.c $(pkg-config --static --cflags --libs pvmem) -o static");
    shell(r#"cmake -B build -DCMAKE_PREFIX_PATH="$PREFIX"; cmake --build build"#);
    assert_eq!(shell("./shared; build/shared"), "1\n2\n");
    assert_eq!(shell("pkg-config --modversion pvmem").trim(), env!("CARGO_PKG_VERSION"));

    fs::remove_dir_all(prefix.path().join("lib")).unwrap();
    assert_eq!(shell("./static; build/static"), "3\n4\n");
    assert_eq!(shell(r#""$PREFIX/bin/pvmem" get hello.pvm runs"#), "++++");
}

#[test]
fn a_rust_program_builds_against_the_git_url() {
    let dir = project();
    let manifest = fs::read_to_string(dir.path().join("Cargo.toml.in")).unwrap();
    let manifest = manifest.replace("@URL@", &format!("file://{}", workspace().display()));
    fs::write(dir.path().join("Cargo.toml"), manifest).unwrap();
    // The same versions of the dependencies are already fetched and built.
    fs::copy(workspace().join("Cargo.lock"), dir.path().join("Cargo.lock")).unwrap();
    let count = || {
        stdout(cargo().args(["run", "--quiet"]).current_dir(&dir).env_remove("PVMEM_FORCE_PMEM"))
    };
    assert_eq!([count(), count()], ["1\n", "2\n"]);
}
