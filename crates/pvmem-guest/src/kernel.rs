//! Debian's kernel packages, unpacked into the user's cache.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

use crate::apt::Apt;
use crate::toolchain;

/// Raised when the cache's contents change, so that an older cache is not used.
const LAYOUT: u32 = 1;

/// A kernel that a guest can boot, with its modules and headers.
#[derive(Clone, Debug)]
pub struct Kernel {
    version: String,
    release: String,
    pub(crate) dir: PathBuf,
    /// It is the user's own, and has no headers.
    pub(crate) is_supplied: bool,
}

impl Kernel {
    /// The versions that pVM is tested on, oldest first.
    pub const VERSIONS: [&str; 3] = ["6.1", "6.12", Self::NEWEST];

    /// Whichever kernel the backports to Debian's stable release have when it is first fetched.
    pub const NEWEST: &str = "newest";

    /// Drivers for hardware that the guest lacks. They are most of the package.
    pub const UNUSED: &str = "sound drivers/net drivers/gpu drivers/media drivers/scsi \
        drivers/usb drivers/infiniband drivers/iio drivers/staging drivers/hid drivers/input \
        drivers/hwmon drivers/comedi drivers/platform drivers/isdn drivers/bluetooth \
        drivers/crypto drivers/target drivers/mtd drivers/ata drivers/misc drivers/video \
        net/[a-z]* arch/x86/kvm fs/nfs* fs/smb fs/ocfs2 fs/ceph fs/afs fs/gfs2 fs/f2fs fs/ubifs \
        fs/bcachefs fs/dlm fs/lockd";

    /// One of [`VERSIONS`](Self::VERSIONS), from `pvmem/kernels` in the user's cache directory.
    /// The first call downloads it with `apt-get`, which needs no root.
    pub fn fetch(version: &str) -> Result<Kernel> {
        Self::fetch_into(version, version, true)
    }

    /// Only what builds a module, which is a far smaller download. No guest can boot it.
    pub fn fetch_headers(version: &str) -> Result<Kernel> {
        Self::fetch_into(&format!("{version}-headers"), version, false)
    }

    fn fetch_into(name: &str, version: &str, boots: bool) -> Result<Kernel> {
        let known = Self::VERSIONS.join(", ");
        ensure!(Self::VERSIONS.contains(&version), "no kernel {version}: there are {known}");
        let dir = Self::cache()?.join(format!("{name}-{LAYOUT}"));
        let _lock = crate::lock(&dir)?;
        let sh = Shell::new()?;
        // Written last, so an interrupted download is started again.
        let stamp = dir.join("release");
        if !stamp.exists() {
            eprintln!("fetching Linux {version} into {}", dir.display());
            sh.remove_path(&dir)?;
            sh.change_dir(sh.create_dir(&dir)?);
            let release = download(&sh, version, boots).with_context(|| {
                format!(
                    "cannot download Linux {version}\n\
                     help: this needs `bookworm` and `bookworm-security` in apt's sources, and then \
                     `apt-get update`"
                )
            })?;
            unpack(&sh, &release)?;
            if version == Self::NEWEST {
                toolchain::relocate(&sh, &release)?;
            }
            if boots {
                prepare_to_boot(&sh, &release)?;
            }
            sh.write_file(&stamp, release)?;
        }
        Ok(Kernel {
            version: version.into(),
            release: sh.read_file(stamp)?,
            dir,
            is_supplied: false,
        })
    }

    /// The user's own kernel, from a directory with `boot/vmlinuz-RELEASE` and `lib/modules/RELEASE`.
    /// Its guest has one processor, and no `pvmem.ko`.
    pub fn supplied(tree: &Path) -> Result<Kernel> {
        let (sh, tree) = (Shell::new()?, std::path::absolute(tree)?);
        let files = sh.read_dir(tree.join("boot")).unwrap_or_default();
        let names = files.iter().filter_map(|file| file.file_name()?.to_str());
        let releases = Vec::from_iter(names.filter_map(|name| name.strip_prefix("vmlinuz-")));
        let [release] = releases[..] else {
            bail!(
                "{} has {} files named boot/vmlinuz-RELEASE, and needs one\n\
                 help: `dpkg-deb -x linux-image-RELEASE.deb DIR` makes such a directory",
                tree.display(),
                releases.len()
            )
        };
        let modules = tree.join("lib/modules").join(release);
        ensure!(modules.is_dir(), "{} is not a directory of modules", modules.display());

        let dir = crate::target_dir()?.join("kernel").join(release);
        let _lock = crate::lock(&dir)?;
        sh.remove_path(&dir)?;
        sh.change_dir(sh.create_dir(&dir)?);
        Apt::host(&sh).download(&["busybox-static".into()])?;
        extract_all(&sh)?;
        let to = sh.create_dir("lib/modules")?;
        cmd!(sh, "cp -RsH {modules} {to}").quiet().run()?;
        cmd!(sh, "/sbin/depmod -b {dir} {release}").quiet().ignore_stderr().run()?;
        sh.copy_file(tree.join(format!("boot/vmlinuz-{release}")), "vmlinux")?;
        Ok(Kernel { version: release.into(), release: release.into(), dir, is_supplied: true })
    }

    /// As given to [`fetch`](Self::fetch).
    pub fn version(&self) -> &str {
        &self.version
    }

    /// What `uname -r` prints.
    pub fn release(&self) -> &str {
        &self.release
    }

    /// The directory for `make -C` that builds a module.
    pub fn headers(&self) -> PathBuf {
        self.dir.join(format!("usr/src/linux-headers-{}", self.release))
    }

    /// Where what comes from the kernels' packages is kept.
    pub fn cache() -> Result<PathBuf> {
        let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let base = chosen.filter(|dir| dir.is_absolute());
        let base = base.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        Ok(base.context("there is no home directory to cache kernels in")?.join("pvmem/kernels"))
    }
}

/// Downloads the packages into the current directory, and returns the kernel's release.
fn download(sh: &Shell, version: &str, boots: bool) -> Result<String> {
    let lists = sh.create_temp_dir()?;
    let (apt, meta) = match version {
        Kernel::NEWEST => (Apt::backports(sh, lists.path())?, "linux-headers-amd64".into()),
        "6.1" => (Apt::host(sh), "linux-headers-amd64".into()),
        backport => (Apt::host(sh), format!("linux-headers-{backport}-amd64")),
    };
    let headers = apt.depends(std::slice::from_ref(&meta))?;
    let release = headers.iter().find_map(|name| name.strip_prefix("linux-headers-"));
    let release = release.with_context(|| format!("apt does not know {meta}"))?;

    let parts = if boots { &["headers", "image"][..] } else { &["headers"] };
    let mut packages: Vec<_> = parts.iter().map(|part| format!("linux-{part}-{release}")).collect();
    let needed = apt.depends(&packages)?;
    // Later kernels have their image and their modules in packages of their own.
    let kinds = ["headers", "kbuild", "base", "binary", "modules"].map(|it| format!("linux-{it}-"));
    let is_part = |name: &&String| kinds.iter().any(|kind| name.starts_with(kind));
    packages.extend(needed.iter().filter(is_part).cloned());
    if version == Kernel::NEWEST {
        packages.extend(toolchain::packages(&apt, &needed)?);
    }
    apt.download(&packages)?;
    if boots {
        Apt::host(sh).download(&["busybox-static".into()])?;
    }
    Ok(release.into())
}

/// Replaces the packages in the current directory with their contents.
fn extract_all(sh: &Shell) -> Result<()> {
    let drivers = Kernel::UNUSED.split(' ').map(|dir| format!("--exclude=kernel/{dir}"));
    let tools = toolchain::UNUSED.split(' ').map(|name| format!("--exclude={name}"));
    let excludes: Vec<_> = drivers.chain(tools).collect();
    let extract = r#"dpkg-deb --fsys-tarfile "$0" | tar x "$@""#;
    for package in sh.read_dir(".")? {
        let excludes = &excludes;
        cmd!(sh, "bash -o pipefail -c {extract} {package} {excludes...}").quiet().run()?;
        sh.remove_path(package)?;
    }
    Ok(())
}

fn unpack(sh: &Shell, release: &str) -> Result<()> {
    extract_all(sh)?;
    // The package expects to be installed under /usr/src.
    let makefile = format!("usr/src/linux-headers-{release}/Makefile");
    let moved = format!("{}/usr/src/", sh.current_dir().display());
    Ok(sh.write_file(&makefile, sh.read_file(&makefile)?.replace("/usr/src/", &moved))?)
}

fn prepare_to_boot(sh: &Shell, release: &str) -> Result<()> {
    let here = sh.current_dir();
    if !sh.path_exists("lib") {
        std::os::unix::fs::symlink("usr/lib", here.join("lib"))?;
    }
    // Whatever is decompressed here need not be under emulation, at every boot.
    cmd!(sh, "find lib/modules/ -name *.ko.xz -exec xz -d '{}' +").quiet().run()?;
    cmd!(sh, "/sbin/depmod -b {here} {release}").quiet().ignore_stderr().run()?;
    let images = [format!("boot/vmlinuz-{release}"), format!("lib/modules/{release}/vmlinuz")];
    let image = images.iter().find(|image| sh.path_exists(image));
    decompress(sh, Path::new(image.context("the packages hold no kernel")?))
}

/// Writes `vmlinux`, the ELF file inside `image`, which QEMU can start at its PVH entry.
fn decompress(sh: &Shell, image: &Path) -> Result<()> {
    let image = sh.read_binary_file(image)?;
    // The offsets are those of the kernel's x86 boot protocol.
    let payload = || {
        let word = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
        let start = (usize::from(*image.get(0x1f1)?) + 1) * 512 + word(0x248)?;
        // The last four bytes are the size, and no part of the stream.
        image.get(start..start + word(0x24c)?.checked_sub(4)?)
    };
    let payload = payload().context("the kernel image is truncated")?;
    let tool = if payload.starts_with(b"\xfd7zXZ") { "xz" } else { "zstd" };
    let elf = cmd!(sh, "{tool} -dc").stdin(payload).quiet().output()?.stdout;
    Ok(sh.write_file("vmlinux", elf)?)
}
