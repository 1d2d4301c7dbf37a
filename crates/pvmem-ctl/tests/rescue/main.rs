//! `pvmemctl rescue`, on images. `tests/guest/ctl` has it on a namespace.

mod damage;
mod image;
mod output;
mod recovery;
mod samples;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use image::{Image, LIVE, PAGE};
use serde_json::Value;
use tempfile::TempDir;

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// A directory in which the pool is the file `pool`, and a copy is the file `copy`.
struct Lab(TempDir);

struct Outcome {
    code: Option<i32>,
    out: String,
    err: String,
}

impl Lab {
    const PVMEMCTL: &str = env!("CARGO_BIN_EXE_pvmemctl");

    fn new() -> Self {
        static READER: Once = Once::new();
        READER.call_once(|| {
            let built = Path::new(Self::PVMEMCTL).parent().unwrap();
            let out = Path::new("../..").join(built.strip_prefix(workspace()).unwrap_or(built));
            let mut make = Command::new("make");
            make.args(["-s", "-C", "pvm-kernel/reader"]).arg(format!("OUT={}", out.display()));
            assert!(make.current_dir(workspace()).status().unwrap().success());
        });
        Self(TempDir::new().unwrap())
    }

    /// A pool of 8 MiB. The stores of "one" and "two" are [`store_of`] 1 and 2, and their extents
    /// start at the pages 512 and 520, and 1024 and 1032.
    fn with_two_apps() -> (Self, Image) {
        let lab = Self::new();
        let image = Image::format(lab.path("pool"), 2048);
        for (slot, name, first) in [(0, "one", 512), (1, "two", 1024)] {
            let store = store_of(slot as u8 + 1);
            image.app(slot, name, 1, LIVE);
            image.region(slot, slot, 0, store.len() as u64, 5, LIVE);
            image.extent(first, 2, slot, slot, 6);
            image.extent(first + 8, 3, slot, slot, 0);
            image.write(first * PAGE, &store[6 * PAGE as usize..]);
            image.write((first + 8) * PAGE, &store[..3 * PAGE as usize]);
        }
        (lab, image)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs `pvmemctl rescue`. Each of its processes has 32 MiB of data, and 20 s of a processor.
    fn run(&self, args: &str) -> Outcome {
        let script = format!("ulimit -d 32768; ulimit -t 20; exec \"$0\" rescue {args}");
        let mut sh = Command::new("sh");
        let output =
            sh.args(["-c", &script, Self::PVMEMCTL]).current_dir(&self.0).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    fn succeeds(&self, args: &str) -> Outcome {
        let outcome = self.run(args);
        assert_eq!(outcome.code, Some(0), "{args}: {}", outcome.err);
        outcome
    }

    /// It fails, says `part`, and leaves no file behind.
    #[track_caller]
    fn refuses(&self, args: &str, part: &str) {
        let files = || fs::read_dir(&self.0).unwrap().count();
        let (before, Outcome { code, err, .. }) = (files(), self.run(args));
        assert!(code == Some(1) && err.contains(part), "{args}: {code:?}, {err}");
        assert_eq!(files(), before);
    }

    #[track_caller]
    fn apps(&self) -> Vec<Value> {
        let listed: Value = self.succeeds("list pool --json").out.parse().unwrap();
        listed["applications"].as_array().unwrap().clone()
    }

    /// The bytes of the copy.
    #[track_caller]
    fn copy(&self, args: &str) -> Vec<u8> {
        self.succeeds(&format!("copy pool {args} copy --force"));
        fs::read(self.path("copy")).unwrap()
    }
}

/// Three pages, a hole of three, and most of two more. No two pages are alike.
fn store_of(app: u8) -> Vec<u8> {
    let fill = |page| if (3..6).contains(&page) { 0 } else { app * 16 + page };
    (0..8 * PAGE - 100).map(|at| fill((at / PAGE) as u8)).collect()
}
