//! LevelDB, Snappy and a word count, in the pVM paper's four ways. `docs/results/paper.md` gives the
//! method.
//!
//! The measuring is done by `pvmem-paper`, a static program in `worker/` that also runs on old
//! kernels, and so has rounds of its own. This builds it, runs it, and presents its reports.

mod pmfs;
mod present;
mod run;

use std::path::{Path, PathBuf};

use anyhow::Result;
use pvmem_guest::{Guest, Machine, quote};
use tempfile::TempDir;
use xshell::cmd;

use self::run::Run;
use crate::harness::programs::{Programs, shell};
use crate::harness::{Bench, Report};

const ON_MOUNT: &str = "--dir /mnt/nvdimm";
const ON_MODULE: &str = "--module /dev/pvmem0";

/// With no place given, it runs both on this machine and in a guest.
#[derive(clap::Args)]
pub struct Args {
    /// Run on this device of the module, such as /dev/pvmem0
    #[arg(long, value_name = "DEVICE")]
    module: Option<PathBuf>,
    /// Run on this machine's tmpfs, and LevelDB on its disk
    #[arg(long)]
    host: bool,
    /// Run in a guest, on ext4 and xfs with DAX and on the module, at a sixteenth of the size
    #[arg(long)]
    guest: bool,
    /// Run in a guest on this build of PMFS, and then on our module with the same NVDIMM
    #[arg(long, value_name = "PMFS.ko", requires = "pmfs_kernel")]
    #[arg(conflicts_with_all = ["module", "host", "guest", "merge", "dir"])]
    pmfs: Option<PathBuf>,
    /// The kernel that PMFS was built for: a directory with boot/vmlinuz-RELEASE and lib/modules/RELEASE
    #[arg(long, value_name = "DIR", requires = "pmfs")]
    pmfs_kernel: Option<PathBuf>,
    /// Present these reports, from other runs or other boots
    #[arg(long, value_name = "REPORT.json", num_args = 1..)]
    merge: Vec<PathBuf>,
    /// Only build the static program, and print its path
    #[arg(long, exclusive = true)]
    build: bool,
    /// How much of the tree Snappy takes; the word count takes a quarter
    #[arg(long, default_value_t = 128)]
    mib: u32,
    /// For each LevelDB workload
    #[arg(long, default_value_t = 500_000)]
    operations: u32,
    /// The applications whose names start so
    #[arg(long, value_name = "PREFIX")]
    only: Option<String>,
    /// Do not count system calls, which takes a slow round under ptrace
    #[arg(long)]
    no_count: bool,
}

pub fn run(bench: &Bench, args: &Args, report: &mut Report) -> Result<()> {
    if !bench.wants("applications") {
        return Ok(());
    }
    if args.build {
        return build().map(|program| println!("{}", program.display()));
    }
    if let Some((module, kernel)) = args.pmfs.as_deref().zip(args.pmfs_kernel.as_deref()) {
        return pmfs::compare(bench, args, (module, kernel), report);
    }
    let mut runs = args.merge.iter().map(|path| Run::load(path)).collect::<Result<Vec<_>>>()?;
    let measures = args.host || args.guest || args.module.is_some() || !bench.dir.is_empty();
    let everywhere = !measures && runs.is_empty();
    if measures || everywhere {
        let worker = Worker::build(bench, args)?;
        let dirs = bench.dir.iter().map(|dir| ("--dir", dir));
        for (kind, place) in dirs.chain(args.module.iter().map(|device| ("--module", device))) {
            runs.push(worker.here(kind, place, "")?);
        }
        if args.host || everywhere {
            runs.push(worker.here("--dir", Path::new("/dev/shm"), "")?);
            // A sync for each of Snappy's files would take a disk many minutes.
            runs.push(worker.here("--dir", &bench.out()?, "leveldb")?);
        }
        if args.guest || everywhere {
            runs.extend(worker.in_guest(report)?);
        }
    }
    present::present(&runs, report)
}

fn build() -> Result<PathBuf> {
    let (sh, programs) = (shell()?, Programs::of_working_tree()?);
    programs.cargo(&["pvmem-c"])?;
    let optimize = if cfg!(debug_assertions) { "-O0" } else { "-O2" };
    // Make cannot take a path with a space, which one relative to the workspace seldom has.
    let built = programs.dir.strip_prefix(sh.current_dir()).unwrap_or(&programs.dir);
    let (jobs, makefile) =
        (std::thread::available_parallelism()?.to_string(), "benches/paper/worker/Makefile");
    cmd!(sh, "make -s -j{jobs} -f {makefile} OUT={built}/ports PVMEM={built}/libpvmem.a OPTIMIZE={optimize}").run()?;
    Ok(programs.dir.join("ports/pvmem-paper"))
}

struct Worker<'a> {
    bench: &'a Bench,
    args: &'a Args,
    program: PathBuf,
    tree: PathBuf,
}

impl<'a> Worker<'a> {
    fn build(bench: &'a Bench, args: &'a Args) -> Result<Self> {
        Ok(Self { bench, args, program: build()?, tree: bench.tree()? })
    }

    /// The user's `--only` overrides `only`.
    fn arguments(&self, divisor: u32, only: &str) -> Vec<String> {
        let (Self { bench, args, .. }, divisor) = (self, self.bench.size(divisor, 200));
        let mut words = vec![
            format!("--mib={}", args.mib.div_ceil(divisor)),
            format!("--operations={}", args.operations.div_ceil(divisor)),
            format!("--rounds={}", bench.rounds(5)),
            format!("--only={}", args.only.as_deref().unwrap_or(only)),
        ];
        words.extend(args.no_count.then(|| "--no-count".into()));
        words
    }

    /// Each report is kept, so that a later run can merge it.
    fn keep(&self, json: &str) -> Result<Run> {
        let run = Run::parse(json)?;
        std::fs::write(self.bench.out()?.join(format!("report-{}.json", run.slug())), json)?;
        Ok(run)
    }

    fn here(&self, kind: &str, place: &Path, only: &str) -> Result<Run> {
        let (Self { program, tree, .. }, arguments) = (self, self.arguments(1, only));
        let (sh, place) = (shell()?, std::path::absolute(place)?);
        self.keep(&cmd!(sh, "{program} {kind} {place} --tree {tree} {arguments...}").read()?)
    }

    /// Packs the files that a guest needs, which would take minutes to walk the host's tree.
    fn stage(&self) -> Result<TempDir> {
        let (Self { program, tree, .. }, sh) = (self, shell()?);
        let staging = tempfile::tempdir_in(pvmem_guest::target_dir()?)?;
        let (tar, arguments) = (staging.path().join("tree.tar"), self.arguments(16, ""));
        let names = cmd!(sh, "{program} --list --tree {tree}").arg(&arguments[0]).read()?;
        cmd!(sh, "tar -C {tree} --null --hard-dereference -T - -cf {tar}").stdin(names).run()?;
        Programs::of_working_tree()?.cargo(&["pvmem-ctl"]).map(|()| staging)
    }

    fn nvdimm_mib(&self) -> u64 {
        u64::from(self.args.mib / 2).max(1024).next_multiple_of(128)
    }

    fn boot(&self, machine: &Machine, staging: &TempDir) -> Result<Guest> {
        let (program, tar) = (quote(&self.program), quote(staging.path().join("tree.tar")));
        let mut guest = machine.boot()?;
        // The host pays for the first touch of the NVDIMM's image, which no way should be charged.
        guest.run(&format!(
            "nvdimm block; dd if=/dev/zero of=/dev/pmem0 bs=1M count={} oflag=direct
             mkdir /dev/shm/tree; tar -C /dev/shm/tree -xf {tar}; cp {program} /dev/shm/",
            self.nvdimm_mib() - 32
        ))?;
        Ok(guest)
    }

    /// Runs the program in such a guest, with `more` arguments, and returns its report.
    fn inside(&self, guest: &mut Guest, more: &str) -> Result<String> {
        let arguments = Vec::from_iter(self.arguments(16, "").iter().map(quote)).join(" ");
        guest.run(&format!("/dev/shm/pvmem-paper --tree /dev/shm/tree {arguments} {more}"))
    }

    fn in_guest(&self, report: &mut Report) -> Result<Vec<Run>> {
        let (staging, machine) =
            (self.stage()?, self.bench.machine(report, 1024, self.nvdimm_mib())?);
        let (mut guest, mut runs) = (self.boot(&machine, &staging)?, Vec::new());
        for (state, place) in [("ext4", ON_MOUNT), ("xfs", ON_MOUNT), ("pvmem", ON_MODULE)] {
            guest.run(&format!("nvdimm {state}"))?;
            runs.push(self.keep(&self.inside(&mut guest, place)?)?);
        }
        guest.power_off().map(|()| runs)
    }
}
