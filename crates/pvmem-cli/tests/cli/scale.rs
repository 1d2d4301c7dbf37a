//! A killed import of a whole tree, and an object and a dump larger than the memory that may be used. The
//! full sizes run under `cargo xtask test --full`.

use std::fs;
use std::io::{BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::{MIB, Sandbox, noise, regular_files};

on_both_media!(
    a_killed_import_can_be_run_again,
    #[ignore = "run by `cargo xtask test --full`"]
    full_size_killed_import_of_the_rust_toolchain,
    an_object_streams_in_and_out_in_bounded_memory,
    #[ignore = "run by `cargo xtask test --full`"]
    full_size_4_gib_object_streams_within_256_mib,
    a_dump_loads_in_bounded_memory,
    #[ignore = "run by `cargo xtask test --full`"]
    full_size_2_gib_dump_loads_within_256_mib,
);

fn a_killed_import_can_be_run_again(s: &Sandbox) {
    for n in 0..3000 {
        let size = if n % 500 == 0 { 3 * MIB } else { n * 7919 % 40_000 };
        s.write(format!("in/{}/{n}", n % 37), noise(n as u64, size));
    }
    // The warnings for these overflow a pipe that nobody reads, so the import cannot finish before
    // it is killed.
    s.ok("mkfifo $(printf 'in/z%0200d ' {1..1000})");
    kill_and_import_again(s, &s.path("in"));
}

fn full_size_killed_import_of_the_rust_toolchain(s: &Sandbox) {
    let toolchain = s.ok("rustc --print sysroot");
    let (files, bytes) = kill_and_import_again(s, Path::new(toolchain.trim_end()));
    assert!(files >= 20_000 && bytes >= 500_000_000, "too small: `rustup component add rust-docs`");
}

/// Returns the tree's count of files and of bytes.
fn kill_and_import_again(s: &Sandbox, tree: &Path) -> (usize, u64) {
    let files = regular_files(tree);
    let bytes: u64 = files.iter().map(|file| tree.join(file).metadata().unwrap().len()).sum();
    let import = || s.pvmem(&["import", "S", tree.to_str().unwrap()]);

    let mut first = import().stderr(Stdio::piped()).spawn().unwrap();
    let half_written =
        || s.path("S").metadata().is_ok_and(|store| store.blocks() * 512 > bytes / 2);
    while !half_written() && first.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(1));
    }
    first.kill().unwrap();
    assert_eq!(first.wait().unwrap().signal(), Some(libc::SIGKILL));

    s.ok("pvmem check S; pvmem export S part");
    let survivors = same_as_in(tree, &s.path("part"));
    assert!((1..files.len()).contains(&survivors), "{survivors} files survived");
    fs::remove_dir_all(s.path("part")).unwrap();

    let start = Instant::now();
    assert!(import().output().unwrap().status.success());
    let again = start.elapsed();
    s.ok("pvmem check S; pvmem export S out");
    assert_eq!(same_as_in(tree, &s.path("out")), files.len());
    println!(
        "{}: {} files, {bytes} bytes; {survivors} stored when killed; run again in {again:.1?}",
        s.medium,
        files.len()
    );
    (files.len(), bytes)
}

/// Counts the files in `copy`, each of which must equal its original.
fn same_as_in(original: &Path, copy: &Path) -> usize {
    let files = regular_files(copy);
    for file in &files {
        let same = fs::read(copy.join(file)).unwrap() == fs::read(original.join(file)).unwrap();
        assert!(same, "{} differs", file.display());
    }
    files.len()
}

fn an_object_streams_in_and_out_in_bounded_memory(s: &Sandbox) {
    stream_in_and_out(s, 192, 64);
}

fn full_size_4_gib_object_streams_within_256_mib(s: &Sandbox) {
    stream_in_and_out(s, 4096, 256);
}

fn stream_in_and_out(s: &Sandbox, mebibytes: usize, allowed_mebibytes: usize) {
    let mut piece = noise(1, MIB);
    // No two pages of the object are alike, so one that is misplaced shows.
    let stamp = |piece: &mut [u8], index: usize| {
        piece.chunks_mut(4096).for_each(|page| page[..8].copy_from_slice(&index.to_le_bytes()));
    };

    let mut put = s.pvmem(&["put", "S", "large"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = put.stdin.take().unwrap();
    let (put_peak, put_time) = watch(put, || {
        for index in 0..mebibytes {
            stamp(&mut piece, index);
            pipe.write_all(&piece).unwrap();
        }
        drop(pipe);
    });

    let mut get = s.pvmem(&["get", "S", "large"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut pipe = get.stdout.take().unwrap();
    let (get_peak, get_time) = watch(get, move || {
        let mut found = vec![0; MIB];
        for index in 0..mebibytes {
            stamp(&mut piece, index);
            pipe.read_exact(&mut found).unwrap();
            assert!(found == piece, "mebibyte {index} differs");
        }
        assert_eq!(pipe.read(&mut found).unwrap(), 0);
    });

    println!(
        "{}: {mebibytes} MiB in: {put_time:.1?}, {put_peak} KiB; out: {get_time:.1?}, {get_peak} KiB",
        s.medium
    );
    for peak in [put_peak, get_peak] {
        assert!((1..allowed_mebibytes * 1024).contains(&peak), "RssAnon reached {peak} KiB");
    }
}

fn a_dump_loads_in_bounded_memory(s: &Sandbox) {
    load_in_bounded_memory(s, 48, 24);
}

fn full_size_2_gib_dump_loads_within_256_mib(s: &Sandbox) {
    load_in_bounded_memory(s, 2048, 256);
}

fn load_in_bounded_memory(s: &Sandbox, mebibytes: usize, allowed_mebibytes: usize) {
    let (pairs, value) = (mebibytes * MIB / 512, "v".repeat(500));
    let mut load = s.pvmem(&["load", "S"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = BufWriter::new(load.stdin.take().unwrap());
    let (peak, time) = watch(load, move || {
        writeln!(pipe, "VERSION=3\nformat=print\nHEADER=END").unwrap();
        (0..pairs).for_each(|key| writeln!(pipe, " {key:012}\n {value}").unwrap());
        writeln!(pipe, "DATA=END").and_then(|()| pipe.flush()).unwrap();
    });
    println!("{}: {mebibytes} MiB loaded: {time:.1?}, {peak} KiB", s.medium);
    assert!((1..allowed_mebibytes * 1024).contains(&peak), "RssAnon reached {peak} KiB");
    assert!(s.ok("pvmem check S").ends_with(&format!("1 table with {pairs} pairs\n")));
}

/// Runs `feed` beside `child`, which must succeed. Returns its peak RssAnon in KiB, and its time.
fn watch(mut child: Child, feed: impl FnOnce() + Send) -> (usize, Duration) {
    let start = Instant::now();
    let mut peak = 0;
    std::thread::scope(|scope| {
        scope.spawn(feed);
        while child.try_wait().unwrap().is_none() {
            let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
            // The line is gone once the process is exiting.
            if let Some(value) = status.lines().find_map(|line| line.strip_prefix("RssAnon:")) {
                peak = peak.max(value.trim_end_matches("kB").trim().parse().unwrap());
            }
            sleep(Duration::from_millis(2));
        }
    });
    assert!(child.wait().unwrap().success());
    (peak, start.elapsed())
}
