//! `cargo xtask deb-test`: the packages' life on a real Debian.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use pvmem_guest::apt::{BACKPORTS, stable_sources};
use pvmem_guest::{Event, Guest, Kernel, Machine, quote};
use xshell::{Shell, cmd};

use crate::{deb, needs};

const SCRIPTS: &str = "tests/guest/packages";

/// Build the packages, and try them in a guest with Debian's stable release and systemd
///
/// It installs them, formats a pool, writes a store, upgrades to the newest kernel, reboots, finds
/// the store and the daemon, and removes the packages, which must leave the store whole. It needs
/// root, to make the guest's file system.
///
/// It also links a C program to the libraries, and checks that headers for which the module does
/// not build fail their installation. The first run makes the guest's root in target/debian-root
/// with mmdebstrap, from the host's mirror. Delete that directory to get later kernels.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    packages: deb::Args,
}

/// Runs it to its end, or to the first step that fails.
pub fn run(sh: &Shell, args: &Args) -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "only root can make the guest's file system");
    needs::packages(sh, needs::GUEST.iter().chain(needs::DEB_TEST))?;
    let packages = deb::build(sh, &args.packages)?;
    let root = bootstrap(sh)?;
    let scratch = sh.create_temp_dir()?;
    let (disk, nvdimm) = (scratch.path().join("root.img"), scratch.path().join("nvdimm.img"));
    make_disk(sh, &root, &packages, &disk)?;

    let release = |name| sh.read_file(root.join("root").join(name));
    let (old, new) = (release("old-kernel")?, release("new-kernel")?);
    let boots = [
        (old.trim(), &["install", "store", "fail_aloud", "upgrade"][..], "reboot"),
        (new.trim(), &["find_all_running", "remove"][..], "poweroff"),
    ];
    for (release, steps, end) in boots {
        eprintln!("\n== booting Linux {release}");
        let [kernel, initrd] =
            ["vmlinuz", "initrd.img"].map(|it| root.join(format!("boot/{it}-{release}")));
        let mut machine = Machine::installed(&kernel, &initrd, &disk)?;
        (machine.nvdimm, machine.nvdimm_mib) = (nvdimm.clone(), 512);
        (machine.debug, machine.time_limit) = (false, Duration::from_secs(1800));
        let mut guest = machine.boot()?;
        steps.iter().try_for_each(|name| step(&mut guest, "/root/test", name))?;
        guest.run_until_off(&format!("systemctl {end}"))?;
    }

    eprintln!("\n== booting another machine with the same NVDIMM");
    let mut machine = Machine::new(&Kernel::fetch("6.12")?)?;
    machine.nvdimm = nvdimm;
    let mut guest = machine.boot()?;
    let commands = quote(packages.join("build/root/usr/bin"));
    guest.run(&format!("nvdimm --keep pvmem; cp {commands}/pvmem /usr/bin"))?;
    step(&mut guest, SCRIPTS, "find_the_store")?;
    guest.power_off()?;
    println!("the packages passed, from Linux {} to {}", old.trim(), new.trim());
    Ok(())
}

/// Debian without pVM, made once. Deleting it brings a later one.
fn bootstrap(sh: &Shell) -> Result<PathBuf> {
    let root = pvmem_guest::target_dir()?.join("debian-root");
    if !root.exists() {
        let partial = root.with_extension("partial");
        cmd!(sh, "rm -rf --one-file-system {partial}").quiet().run()?;
        let sources = stable_sources()?;
        let unused = Kernel::UNUSED;
        let script = cmd!(sh, "{SCRIPTS}/bootstrap {partial} {BACKPORTS} {unused} {sources...}");
        script.quiet().run().context("cannot make the guest's file system")?;
        std::fs::rename(partial, &root)?;
    }
    Ok(root)
}

/// Writes `root` to the image `disk`, with the packages and the test's scripts in `/root/test`.
fn make_disk(sh: &Shell, root: &Path, packages: &Path, disk: &Path) -> Result<()> {
    let test = root.join("root/test");
    sh.remove_path(&test)?;
    sh.create_dir(&test)?;
    let is_package = |path: &PathBuf| path.extension().is_some_and(|it| it == "deb");
    let files = sh.read_dir(packages)?.into_iter().filter(is_package);
    cmd!(sh, "cp {files...} {SCRIPTS}/steps.bash {test}").quiet().run()?;
    sh.copy_file("tests/guest/lib.sh", root.join("root/lib.sh"))?;
    Machine::prepare_root(root)?;
    Ok(cmd!(sh, "/sbin/mkfs.ext4 -q -d {root} {disk} 4G").quiet().run()?)
}

/// Calls a function of `steps.bash`, which is in the guest's `dir`.
fn step(guest: &mut Guest, dir: &str, name: &str) -> Result<()> {
    eprintln!("\n== {name}");
    let start = Instant::now();
    guest.start(&format!("cd {dir}; . ../lib.sh; . ./steps.bash; {name}"))?;
    loop {
        match guest.next_event()? {
            Event::Out(text) | Event::Err(text) => std::io::stderr().write_all(&text)?,
            Event::Exit(0) => break,
            Event::Exit(_) => bail!("the step `{name}` failed"),
        }
    }
    eprintln!("{name} took {} s", start.elapsed().as_secs());
    Ok(())
}
