//! The emulated hardware, and QEMU's command line.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, set_parent_process_death_signal};
use tempfile::TempDir;
use xshell::Shell;

use crate::{Guest, Kernel, guest, initramfs};

/// A computer with an NVDIMM, which keeps its contents from one [`boot`](Self::boot) to the next.
#[derive(Debug)]
pub struct Machine {
    /// Processors: 2.
    pub cpus: u32,
    /// Whether they run at once: yes. Otherwise they take turns on one thread, which costs a busy
    /// host less, since none spins for another that the host has stopped. It also hides most races.
    pub parallel: bool,
    /// DRAM in MiB: 1,024.
    pub memory_mib: u64,
    /// The size in MiB of the NVDIMM, if its image is new: 1,024. A multiple of 128.
    pub nvdimm_mib: u64,
    /// The NVDIMM's image: a temporary file that goes with this value.
    pub nvdimm: PathBuf,
    /// The size in MiB of a disk, `/dev/vda`, that also keeps its contents: 0, for none.
    pub disk_mib: u64,
    /// A directory that the guest can write to, at the same path, which `$SHARE` holds: none.
    pub share: Option<PathBuf>,
    /// Whether the kernel checks its heap (`slub_debug=FZP`): yes. Turn it off to measure.
    pub debug: bool,
    /// More words for the kernel's command line.
    pub kernel_args: Vec<String>,
    /// More arguments for QEMU. It has room for 1 GiB of further memory devices.
    pub qemu_args: Vec<String>,
    /// How long one script may run: 5 minutes.
    pub time_limit: Duration,
    system: System,
    scratch: TempDir,
}

/// What a machine boots.
#[derive(Debug)]
enum System {
    /// The host's files, under this kernel.
    Host(Kernel),
    /// A Debian of its own, on the image `disk`.
    Installed { kernel: PathBuf, initrd: PathBuf, disk: PathBuf },
}

impl Machine {
    /// The default machine for `kernel`. Builds the module.
    pub fn new(kernel: &Kernel) -> Result<Machine> {
        let machine = Self::with(System::Host(kernel.clone()))?;
        if kernel.is_supplied {
            return Ok(Machine { cpus: 1, ..machine });
        }
        kernel.build_module().map(|()| machine)
    }

    /// The default machine for a Debian with systemd, whose root is the image `disk`. It sees none
    /// of the host's files, and has no [`shell`](Self::shell).
    pub fn installed(kernel: &Path, initrd: &Path, disk: &Path) -> Result<Machine> {
        let [kernel, initrd, disk] = [kernel, initrd, disk].map(PathBuf::from);
        Self::with(System::Installed { kernel, initrd, disk })
    }

    /// Adds the service that runs scripts to such a root, before it becomes an image. It must have
    /// `/root/retranslate-RELEASE/retranslate.ko` for each kernel.
    pub fn prepare_root(root: &Path) -> Result<()> {
        let (sh, inside) = (Shell::new()?, crate::workspace().join("crates/pvmem-guest/inside"));
        sh.copy_file(inside.join("init"), root)?;
        sh.copy_file(inside.join("serve.service"), root.join("etc/systemd/system"))?;
        let settings =
            [("WORKSPACE", "/"), ("PROGRAMS", "/usr/bin"), ("END_MARK", guest::END_MARK)];
        let settings = settings.map(|(name, value)| (name, Path::new(value)));
        Ok(sh.write_file(root.join("settings"), initramfs::exports(&settings))?)
    }

    fn with(system: System) -> Result<Machine> {
        let scratch = tempfile::Builder::new().prefix("pvmem-guest-").tempdir()?;
        Ok(Machine {
            cpus: 2,
            parallel: true,
            memory_mib: 1024,
            nvdimm_mib: 1024,
            nvdimm: scratch.path().join("nvdimm.img"),
            disk_mib: 0,
            share: None,
            debug: true,
            kernel_args: Vec::new(),
            qemu_args: Vec::new(),
            time_limit: Duration::from_secs(300),
            system,
            scratch,
        })
    }

    /// Starts the guest, and waits until it can run scripts. It never outlives this process.
    pub fn boot(&self) -> Result<Guest> {
        let mut qemu = self.qemu(None)?;
        qemu.args(["-chardev", "stdio,id=out,signal=off"]);
        qemu.args(["-chardev", "file,id=err,path=/dev/stderr,append=on"]);
        qemu.args(["-device", "virtserialport,chardev=out,nr=1"]);
        qemu.args(["-device", "virtserialport,chardev=err,nr=2"]);
        Guest::start_up(qemu, &self.console(), self.time_limit)
    }

    /// Runs `script` and then an interactive shell on this process's terminal, until it exits.
    pub fn shell(&self, script: &str) -> Result<()> {
        let mut qemu = self.qemu(Some(script))?;
        qemu.args(["-chardev", "stdio,id=tty,signal=off", "-device", "virtconsole,chardev=tty"]);
        let status = qemu.status().context(guest::NO_QEMU)?;
        ensure!(status.success(), "QEMU failed: {status}");
        guest::check_console(&self.console())
    }

    fn console(&self) -> PathBuf {
        self.scratch.path().join("console.log")
    }

    fn qemu(&self, shell: Option<&str>) -> Result<Command> {
        let Machine { cpus, memory_mib, .. } = self;
        ensure!(*cpus > 0, "a guest needs a processor");
        let nvdimm_mib = image(&self.nvdimm, self.nvdimm_mib, 128)?;
        let share = self.share.as_deref().map(|dir| {
            dir.canonicalize().with_context(|| format!("cannot share {}", dir.display()))
        });
        let share = share.transpose()?;
        let (kernel, initramfs) = match &self.system {
            System::Host(kernel) => {
                (kernel.dir.join("vmlinux"), self.initramfs(kernel, share.as_deref(), shell)?)
            }
            System::Installed { kernel, initrd, .. } => (kernel.clone(), initrd.clone()),
        };

        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args(["-accel", if self.parallel { "tcg,thread=multi" } else { "tcg,thread=single" }]);
        qemu.args("-nic none -nodefaults -display none -no-reboot".split(' '));
        qemu.args(["-machine", "q35,nvdimm=on,sata=off,smbus=off"]);
        // With the first two a guest clears and copies memory by the byte, which is slow to emulate.
        qemu.args(["-cpu", "max,erms=off,fsrm=off,la57=off"]);
        qemu.arg("-kernel").arg(kernel).arg("-initrd").arg(initramfs);
        let mut option = |name: &str, value: String| _ = qemu.arg(name).arg(value);
        option("-append", self.command_line());
        option("-smp", cpus.to_string());
        option("-m", format!("{memory_mib}M,slots=2,maxmem={}M", memory_mib + nvdimm_mib + 1024));
        option("-object", format!("memory-backend-ram,id=dram,size={memory_mib}M"));
        option("-numa", format!("node,nodeid=0,cpus=0-{},memdev=dram", cpus - 1));
        option("-numa", "node,nodeid=1".into());
        let backing = format!("mem-path={},size={nvdimm_mib}M", escape(&self.nvdimm));
        option("-object", format!("memory-backend-file,id=nv,share=on,align=128M,{backing}"));
        option("-device", "nvdimm,memdev=nv,node=1".into());
        option("-chardev", format!("file,id=log,path={}", escape(&self.console())));
        option("-serial", "chardev:log".into());
        option("-device", "virtio-serial-pci,max_ports=3".into());
        let export = "security_model=none,multidevs=remap";
        if let System::Installed { disk, .. } = &self.system {
            option("-drive", format!("file={},format=raw,if=virtio,cache=unsafe", escape(disk)));
        } else {
            option("-virtfs", format!("local,path=/,mount_tag=host,readonly=on,{export}"));
        }
        if let Some(dir) = &share {
            option("-virtfs", format!("local,path={},mount_tag=share,{export}", escape(dir)));
        }
        if self.disk_mib > 0 {
            let disk = self.scratch.path().join("disk.img");
            image(&disk, self.disk_mib, 1)?;
            option("-drive", format!("file={},format=raw,if=virtio", escape(&disk)));
        }
        qemu.args(&self.qemu_args);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { qemu.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        Ok(qemu)
    }

    fn command_line(&self) -> String {
        let mut words = vec![
            "console=ttyS0 loglevel=5 panic=-1 oops=panic panic_on_warn=1",
            match self.system {
                System::Host(_) => "memhp_default_state=online_movable",
                System::Installed { .. } => "root=/dev/vda rw systemd.wants=serve.service",
            },
            // `inside/init` starts the other processors, once it is safe to patch code under them.
            "maxcpus=1 noreplace-smp",
            // QEMU translates a program's code again for each address at which it runs.
            "norandmaps",
            // These only cost time under emulation, or misfire on a busy host.
            "mitigations=off cryptomgr.notests no_timer_check tsc=reliable nosoftlockup",
            "rcupdate.rcu_cpu_stall_timeout=120 rcupdate.rcu_expedited=1 lpj=10000000",
        ];
        words.extend(self.debug.then_some("slub_debug=FZP"));
        words.extend(self.kernel_args.iter().map(String::as_str));
        words.join(" ")
    }

    fn initramfs(
        &self,
        kernel: &Kernel,
        share: Option<&Path>,
        shell: Option<&str>,
    ) -> Result<PathBuf> {
        let (target, programs) = (crate::target_dir()?, crate::profile_dir()?);
        let (modules, module) = (kernel.dir.join("lib/modules"), kernel.module()?);
        let mut settings = vec![
            ("WORKSPACE", crate::workspace()),
            ("TARGET", &target),
            ("PROGRAMS", &programs),
            ("MODULES", &modules),
            ("PVMEM_KO", &module),
            ("END_MARK", Path::new(guest::END_MARK)),
        ];
        settings.extend(share.map(|dir| ("SHARE", dir)));
        settings.extend(shell.map(|script| ("BEFORE_SHELL", Path::new(script))));
        let path = self.scratch.path().join("initramfs.cpio");
        initramfs::write(kernel, &settings, &path)?;
        Ok(path)
    }
}

/// Makes a sparse image of `mib` unless there is one, and returns its size in MiB.
fn image(path: &Path, mib: u64, unit_mib: u64) -> Result<u64> {
    let name = path.display();
    let len = path.metadata().map_or(0, |found| found.len());
    let wanted = if len == 0 { mib.saturating_mul(1 << 20) } else { len };
    ensure!(
        wanted > 0 && wanted.is_multiple_of(unit_mib << 20),
        "the image {name} must be a multiple of {unit_mib} MiB, not {wanted} bytes"
    );
    if len == 0 {
        let made = File::create(path).and_then(|file| file.set_len(wanted));
        made.with_context(|| format!("cannot create {name}"))?;
    }
    Ok(wanted >> 20)
}

/// A path as the value of one of QEMU's options.
fn escape(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}
