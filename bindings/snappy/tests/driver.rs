//! The Snappy port and its tool.

use std::fs;
use std::path::Path;

use crate::support::{Medium, run, shell, stdout, text, workspace};

/// Runs `script` in `dir`, with this directory as `$1`.
fn script(medium: Medium, dir: &Path, script: &str) -> std::process::Command {
    let mut shell = shell(script);
    shell.arg(workspace().join("bindings/snappy/tests")).current_dir(dir);
    shell.env("PVMEM_FORCE_PMEM", if let Medium::Direct = medium { "1" } else { "0" });
    shell
}

#[test]
fn the_output_equals_libsnappys_on_plain_files_and_decompresses_to_the_input() {
    for medium in Medium::BOTH {
        let dir = medium.directory();
        fs::create_dir(dir.path().join("tree")).unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        // Either side of inline, logged and in place, from incompressible to all zeros.
        for len in [0, 1, 8_100, 8_200, 65_536, 65_537, 112_000, 113_000, 131_073, 3_000_000] {
            for top in [0, 3, 255] {
                let bytes: Vec<u8> = (0..len).map(|_| rng.u8(..=top)).collect();
                fs::write(dir.path().join(format!("tree/{len}-{top}")), bytes).unwrap();
            }
        }
        run(&mut script(
            medium,
            dir.path(),
            r#"cc "$1/plain.c" -lsnappy -o plain
            cp -rL "$1/../../../crates" tree/
            pvmem import s.pvm tree
            pvmem-snappy s.pvm
            pvmem export s.pvm ours
            cp -r tree theirs
            find theirs -type f -exec ./plain {} +
            find theirs -type f ! -name '*.snappy' -delete
            diff -r ours theirs
            pvmem-snappy --decompress s.pvm
            pvmem export s.pvm back
            diff -r tree back
            pvmem check s.pvm"#,
        ));
    }
}

#[test]
fn a_private_file_stays_private_through_runs_that_wait_for_each_other() {
    let dir = tempfile::tempdir().unwrap();
    let line = r#"umask 022; seq 1000 >secret; chmod 600 secret
        for name in a b c d e f g h; do pvmem put s.pvm $name secret --mode 644; done
        printf '%s\n' a b c d e f g h | xargs -P8 -n1 pvmem-snappy s.pvm >&2
        pvmem export s.pvm out; stat -c %a out/*.snappy"#;
    assert_eq!(stdout(&mut script(Medium::File, dir.path(), line)), "600\n".repeat(8));
}

#[test]
fn the_library_works_across_stores() {
    for medium in Medium::BOTH {
        let build = r#"cc "$1/two_stores.c" $(pkg-config --cflags --libs pvmem-snappy)
                       ./a.out from.pvm to.pvm"#;
        run(&mut script(medium, medium.directory().path(), build));
    }
}

#[test]
fn what_cannot_be_converted_is_named_and_kept_and_the_rest_is_done() {
    for medium in Medium::BOTH {
        let dir = medium.directory();
        let sh = |line| script(medium, dir.path(), line);
        run(&mut sh(r#"for name in good taken; do seq 100000 | pvmem put s.pvm $name; done
            pvmem-snappy s.pvm
            echo mine | pvmem put s.pvm taken
            pvmem get s.pvm good.snappy | head -c 200000 | pvmem put s.pvm cut.snappy
            printf '\377\377\377\377\017x' | pvmem put s.pvm huge.snappy
            pvmem put s.pvm empty.snappy /dev/null"#));
        let output = sh("pvmem-snappy -d s.pvm").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        let corrupt = ["cut", "empty", "huge"].map(|name| {
            format!("error: {name}.snappy: its bytes are not in Snappy's raw format\n")
        });
        let taken = "error: taken.snappy: its output is already there; --force replaces that\n";
        assert_eq!(text(&output.stderr), corrupt.concat() + taken);
        assert_eq!(
            stdout(&mut sh("pvmem check s.pvm >&2; pvmem ls s.pvm; pvmem get s.pvm taken")),
            "cut.snappy\nempty.snappy\ngood\nhuge.snappy\ntaken\ntaken.snappy\nmine\n"
        );
        let forced =
            "pvmem-snappy -dfk s.pvm taken >&2; pvmem ls s.pvm t; pvmem get s.pvm taken | tail -1";
        assert_eq!(stdout(&mut sh(forced)), "taken\ntaken.snappy\n100000\n");

        let absent = sh("pvmem-snappy absent.pvm").output().unwrap();
        assert!(text(&absent.stderr).contains("does not exist") && absent.status.code() == Some(1));
        assert!(!dir.path().join("absent.pvm").exists());
    }
}

#[test]
fn a_nearly_full_store_is_compressed_in_the_room_that_that_frees() {
    let dir = tempfile::tempdir().unwrap();
    let store = pvmem::Options::new().max_size(4 << 20).open(dir.path().join("s.pvm")).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = (0..200_000).map(|_| rng.u8(..2)).collect();
    let put = |number: &usize| store.write(|tx| tx.put(number.to_string(), &bytes)).is_ok();
    let count = (0..).take_while(put).count() - 1;
    store.write(|tx| tx.delete("0")).unwrap();
    store.close().unwrap();
    let said = stdout(&mut script(Medium::File, dir.path(), "pvmem-snappy s.pvm"));
    assert!(count > 10 && said.starts_with(&format!("{count} objects")), "{said}");
}
