//! A scratch directory on one medium, in which tests run shell lines as a user would type them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use pvmem::{Medium, Options, RawTable, Store};
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use tempfile::TempDir;

pub const MIB: usize = 1 << 20;

const PVMEM: &str = env!("CARGO_BIN_EXE_pvmem");

/// Objects or files, by name.
pub type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

/// The pairs of each table, by its name.
pub type Tables = BTreeMap<Vec<u8>, Contents>;

/// By convention its store is the file `S`.
pub struct Sandbox {
    pub medium: Medium,
    directory: TempDir,
}

impl Sandbox {
    pub fn new(medium: Medium) -> Self {
        let parent =
            if medium == Medium::Direct { "/dev/shm" } else { env!("CARGO_TARGET_TMPDIR") };
        Self { medium, directory: TempDir::with_prefix_in("pvmem-cli-", parent).unwrap() }
    }

    pub fn path(&self, name: impl AsRef<[u8]>) -> PathBuf {
        self.directory.path().join(OsStr::from_bytes(name.as_ref()))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let bin = Path::new(PVMEM).parent().unwrap().display();
        command.env("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap()));
        command.env("PVMEM_FORCE_PMEM", if self.medium == Medium::Direct { "1" } else { "0" });
        command.current_dir(self.directory.path()).stdin(Stdio::null());
        command
    }

    /// The binary itself, for a test that needs its process.
    pub fn pvmem(&self, args: &[&str]) -> Command {
        let mut command = self.command(PVMEM);
        command.args(args);
        command
    }

    /// A shell line that fails if any command in it does. File permissions bind it even as root.
    pub fn shell(&self, line: &str) -> Command {
        let mut command = self.command("bash");
        command.args(["-e", "-o", "pipefail", "-c", line]);
        if rustix::process::geteuid().is_root() {
            let obey_permissions = || {
                remove_capability_from_bounding_set(CapabilitySet::DAC_OVERRIDE)?;
                Ok(remove_capability_from_bounding_set(CapabilitySet::DAC_READ_SEARCH)?)
            };
            // SAFETY: it makes two system calls, and neither allocates nor locks.
            unsafe { command.pre_exec(obey_permissions) };
        }
        command
    }

    #[track_caller]
    fn run(&self, line: &str, status: i32) -> (String, String) {
        let Output { status: found, stdout, stderr } = self.shell(line).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|s| String::from_utf8_lossy(&s).into_owned());
        assert_eq!(found.code(), Some(status), "`{line}` said:\n{stderr}");
        (stdout, stderr)
    }

    /// Returns the output of a line that must succeed without a message.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let (stdout, stderr) = self.run(line, 0);
        assert_eq!(stderr, "", "`{line}`");
        stdout
    }

    /// Returns the messages of a line that must succeed.
    #[track_caller]
    pub fn warns(&self, line: &str) -> String {
        self.run(line, 0).1
    }

    /// Returns the messages of a line that must fail, print nothing, and name `cause`.
    #[track_caller]
    pub fn fails(&self, line: &str, cause: &str) -> String {
        let (stdout, stderr) = self.run(line, 1);
        assert_eq!(stdout, "", "`{line}`");
        let names_it = |message: &str| message.starts_with("error: ") && message.contains(cause);
        assert!(stderr.lines().any(names_it), "`{line}` should say {cause:?}, but said:\n{stderr}");
        stderr
    }

    /// As [`Sandbox::fails`], and not one byte of `S` may change.
    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) -> String {
        let before = self.read("S");
        let stderr = self.fails(line, cause);
        assert!(self.read("S") == before, "`{line}` changed the store");
        stderr
    }

    pub fn read(&self, name: impl AsRef<[u8]>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: impl AsRef<[u8]>, data: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, data).unwrap();
    }

    pub fn write_tree(&self, root: &str, files: &Contents) {
        for (name, data) in files {
            self.write([root.as_bytes(), b"/", name].concat(), data);
        }
    }

    /// The regular files under `root`.
    pub fn read_tree(&self, root: &str) -> Contents {
        let root = self.path(root);
        let entry = |name: PathBuf| {
            (name.as_os_str().as_bytes().into(), fs::read(root.join(name)).unwrap())
        };
        regular_files(&root).into_iter().map(entry).collect()
    }

    /// Opens `S` in this process, as an application would.
    pub fn open(&self, options: Options) -> Store {
        options.force_pmem(self.medium == Medium::Direct).open(self.path("S")).unwrap()
    }

    /// Puts `objects` in `S` through the library.
    pub fn fill(&self, objects: &Contents) {
        let store = self.open(Options::new());
        store.write(|tx| objects.iter().try_for_each(|(name, data)| tx.put(name, data))).unwrap();
    }

    /// What `S` holds according to the library, which must also find it sound.
    pub fn stored(&self) -> Contents {
        let store = self.open(Options::new().read_only(true));
        assert!(store.check().unwrap().is_sound());
        let objects = store.read(|tx| {
            tx.list("")
                .map(|name| name.and_then(|n| Ok((n.into(), tx.get(n)?.unwrap().into()))))
                .collect()
        });
        objects.unwrap()
    }

    /// Puts `tables` in `S` through the library.
    pub fn fill_tables(&self, tables: &Tables) {
        let fill = |tx: &mut pvmem::Tx<'_>| {
            tables.iter().try_for_each(|(name, pairs)| {
                let table = RawTable::new(name);
                table.create(tx)?;
                pairs.iter().try_for_each(|(key, value)| table.insert(tx, key, value))
            })
        };
        self.open(Options::new()).write(fill).unwrap();
    }

    /// The tables of `S` according to the library, which must also find it sound.
    pub fn tables(&self) -> Tables {
        let store = self.open(Options::new().read_only(true));
        assert!(store.check().unwrap().is_sound());
        let tables = store.read(|tx| {
            let pairs = |name| {
                let pairs = RawTable::new(name).range(tx, ..).unwrap().map(Result::unwrap);
                pairs.map(|(key, value)| (key.into(), value.into())).collect()
            };
            RawTable::list(tx)
                .map(|table| table.map(|it| (it.name.into(), pairs(it.name))))
                .collect()
        });
        tables.unwrap()
    }

    /// Flips a bit in the only copy of `data` in `S`.
    pub fn damage(&self, data: &[u8]) {
        let mut bytes = self.read("S");
        let start = bytes.windows(data.len()).position(|window| window == data).unwrap();
        bytes[start + data.len() / 2] ^= 1;
        self.write("S", bytes);
    }
}

/// Paths relative to `root`, in order.
pub fn regular_files(root: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| file.path().strip_prefix(root).unwrap().into()).collect()
}

pub fn contents<const N: usize>(entries: [(&str, &str); N]) -> Contents {
    entries.map(|(name, data)| (name.into(), data.into())).into()
}

pub fn tables<const N: usize>(entries: [(&str, &[(&str, &str)]); N]) -> Tables {
    let pair = |&(key, value): &(&str, &str)| (key.into(), value.into());
    entries.map(|(name, pairs)| (name.into(), pairs.iter().map(pair).collect())).into()
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Odd names, and sizes on both sides of each boundary in the command.
pub fn awkward_files() -> Contents {
    let long = format!("{0}/{0}/{0}", "n".repeat(255));
    let names: [&[u8]; 11] = [
        b"with space",
        b" ",
        b"-rf",
        b"new\nline",
        b"not \xff\xfe UTF-8/\x80",
        "\u{65e5}\u{672c}/\u{e9}".as_bytes(),
        b"back\\slash*",
        b".hidden/...",
        b"a/b/c/d/e",
        b"a/b.txt",
        long.as_bytes(),
    ];
    let named = names.map(|name| (name.to_vec(), name.to_vec()));
    let sizes = [0, 1, 512, 8192, 8193, MIB, MIB + 1, 4 * MIB + 1];
    let sized = sizes.map(|size| (format!("size/{size}").into(), noise(size as u64, size)));
    named.into_iter().chain(sized).collect()
}
