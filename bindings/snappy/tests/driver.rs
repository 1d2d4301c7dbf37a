//! The Snappy port and its tool.

use std::fs;
use std::io::{Read, Write};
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
            cp -rL "$1/../../../crates/pvmem/src" tree/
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

/// The framed format, by an implementation that shares no code with libsnappy or the port.
fn framed(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = snap::write::FrameEncoder::new(Vec::new());
    encoder.write_all(bytes).unwrap();
    encoder.into_inner().unwrap()
}

/// Runs the tool on a store of `objects`, and returns its objects then and what it complained of.
fn convert(medium: Medium, flags: &str, objects: &Objects) -> (Objects, String) {
    let dir = medium.directory();
    let options = pvmem::Options::new().force_pmem(matches!(medium, Medium::Direct));
    let open = || options.open(dir.path().join("s.pvm")).unwrap();
    open().write(|tx| objects.iter().try_for_each(|(name, bytes)| tx.put(name, bytes))).unwrap();
    let output =
        script(medium, dir.path(), &format!("pvmem-snappy {flags} s.pvm")).output().unwrap();
    assert_eq!(output.status.success(), output.stderr.is_empty());
    let store = open();
    assert!(store.check().unwrap().is_sound());
    let now = store.snapshot().unwrap();
    let object = |name| (text(name), now.get(name).unwrap().unwrap().to_vec());
    (now.list("").map(Result::unwrap).map(object).collect(), text(&output.stderr))
}

type Objects = std::collections::BTreeMap<String, Vec<u8>>;

#[test]
fn the_framed_format_is_exchanged_with_another_implementation() {
    let (mut rng, mut plain) = (fastrand::Rng::with_seed(1), Objects::new());
    for len in [0, 1, 65_535, 65_536, 65_537, 700_000] {
        for top in [0, 3, 255] {
            plain.insert(format!("{len}-{top}"), (0..len).map(|_| rng.u8(..=top)).collect());
        }
    }
    for medium in Medium::BOTH {
        let (ours, said) = convert(medium, "--framed", &plain);
        assert_eq!((ours.len(), &*said), (plain.len(), ""));
        for (name, expected) in &plain {
            let mut bytes = Vec::new();
            let sz = &*ours[&format!("{name}.sz")];
            snap::read::FrameDecoder::new(sz).read_to_end(&mut bytes).unwrap();
            assert!(bytes == *expected, "{name}");
        }
        assert!(ours["700000-0.sz"].len() < 40_000 && ours["700000-255.sz"].len() < 700_100);
        assert!(convert(medium, "", &ours).0 == ours, "nothing is compressed twice");
        let theirs = plain.iter().map(|(name, bytes)| (format!("{name}.sz"), framed(bytes)));
        assert!(convert(medium, "-d", &theirs.collect()) == (plain.clone(), String::new()));
    }
}

#[test]
fn joined_and_padded_frames_are_read_and_bad_ones_are_named_and_kept() {
    let (one, two) = (framed(b"one "), framed(&[b'2'; 100]));
    let changed = |at: usize, byte| [&two[..at], &[byte], &two[at + 1..]].concat();
    let oversized = snap::raw::Encoder::new().compress_vec(&[0; 65_537]).unwrap();
    let header = ((oversized.len() as u32 + 4) << 8).to_le_bytes();
    let bad = [
        (
            "cut.sz",
            two[..two.len() - 1].to_vec(),
            "it is cut short, in the middle of a Snappy frame",
        ),
        ("kind.sz", changed(10, 0x7f), "it has a Snappy frame of an unknown kind"),
        (
            "long.sz",
            [&one, &header[..], &[0; 4], &oversized].concat(),
            "a Snappy frame in it is damaged",
        ),
        (
            "plain.sz",
            b"some text, as it is".to_vec(),
            "its bytes are not in Snappy's framed format",
        ),
        ("short.sz", [&one, &b"\x01\x01\0\0x"[..]].concat(), "a Snappy frame in it is damaged"),
        ("sum.sz", changed(14, !two[14]), "a Snappy frame in it does not match its checksum"),
    ];
    let mut objects: Objects = bad.iter().map(|it| (it.0.into(), it.1.clone())).collect();
    let mut expected = objects.clone();
    let joined = [&one, &b"\xfe\x02\0\0\0\0\x80\x01\0\0x"[..], &two].concat();
    objects.extend([("JOINED.SZ".into(), joined), ("misnamed.snappy".into(), one)]);
    expected.insert("JOINED".into(), [&b"one "[..], &[b'2'; 100]].concat());
    expected.insert("misnamed".into(), b"one ".into());
    let complaints = bad.map(|(name, _, why)| format!("error: {name}: {why}\n")).concat();
    assert_eq!(convert(Medium::File, "-d", &objects), (expected, complaints));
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
