//! Debian's kernel packages, unpacked into the user's cache.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

/// Raised when the cache's contents change, so that an older cache is not used.
const LAYOUT: u32 = 1;

/// Drivers for hardware that the guest lacks. They are most of the package.
const UNUSED: &str = "sound drivers/net drivers/gpu drivers/media drivers/scsi drivers/usb \
    drivers/infiniband drivers/iio drivers/staging drivers/hid drivers/input drivers/hwmon \
    drivers/comedi drivers/platform drivers/isdn drivers/bluetooth drivers/crypto drivers/target \
    drivers/mtd drivers/ata drivers/misc drivers/video net/[a-z]* arch/x86/kvm fs/nfs* fs/smb \
    fs/ocfs2 fs/ceph fs/afs fs/gfs2 fs/f2fs fs/ubifs fs/bcachefs fs/dlm fs/lockd";

/// A kernel that a guest can boot, with its modules and headers.
#[derive(Clone, Debug)]
pub struct Kernel {
    version: String,
    release: String,
    pub(crate) dir: PathBuf,
}

impl Kernel {
    /// The versions that pVM is tested on, oldest first.
    pub const VERSIONS: [&str; 2] = ["6.1", "6.12"];

    /// One of [`VERSIONS`](Self::VERSIONS), from `pvmem/kernels` in the user's cache directory.
    /// The first call downloads it with `apt-get`, which needs no root.
    pub fn fetch(version: &str) -> Result<Kernel> {
        let known = Self::VERSIONS.join(" and ");
        ensure!(Self::VERSIONS.contains(&version), "no kernel {version}: there are {known}");
        let dir = Self::cache()?.join(format!("{version}-{LAYOUT}"));
        let _lock = crate::lock(&dir)?;
        let sh = Shell::new()?;
        // Written last, so an interrupted download is started again.
        let stamp = dir.join("release");
        if !stamp.exists() {
            eprintln!("fetching Linux {version} into {}", dir.display());
            sh.remove_path(&dir)?;
            sh.change_dir(sh.create_dir(&dir)?);
            let release = download(&sh, version).with_context(|| {
                format!(
                    "cannot download Linux {version}\n\
                     help: this needs `bookworm` and `bookworm-security` in apt's sources, and then \
                     `apt-get update`"
                )
            })?;
            unpack(&sh, &release)?;
            sh.write_file(&stamp, release)?;
        }
        Ok(Kernel { version: version.into(), release: sh.read_file(stamp)?, dir })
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
fn download(sh: &Shell, version: &str) -> Result<String> {
    let meta = match version {
        "6.1" => "linux-headers-amd64".into(),
        backport => format!("linux-headers-{backport}-amd64"),
    };
    let depends = |package: &str| -> Result<Vec<String>> {
        let list = cmd!(sh, "apt-cache depends {package}").env("LC_ALL", "C").read()?;
        let names = list.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
        let wanted = |name: &&str| name.contains("-headers-") || name.contains("-kbuild-");
        Ok(names.filter(wanted).map(String::from).collect())
    };
    let headers = depends(&meta)?.pop().with_context(|| format!("apt does not know {meta}"))?;
    let release = headers.trim_start_matches("linux-headers-");
    let rest = depends(&headers)?;
    cmd!(sh, "apt-get -qq download busybox-static linux-image-{release} {headers} {rest...}")
        .quiet()
        .ignore_stderr()
        .run()?;
    Ok(release.into())
}

fn unpack(sh: &Shell, release: &str) -> Result<()> {
    let here = sh.current_dir();
    let excludes: Vec<_> = UNUSED.split(' ').map(|dir| format!("--exclude=kernel/{dir}")).collect();
    let extract = r#"dpkg-deb --fsys-tarfile "$0" | tar x "$@""#;
    for package in sh.read_dir(".")? {
        let excludes = &excludes;
        cmd!(sh, "bash -o pipefail -c {extract} {package} {excludes...}").quiet().run()?;
        sh.remove_path(package)?;
    }

    // The package expects to be installed under /usr/src.
    let makefile = format!("usr/src/linux-headers-{release}/Makefile");
    let moved = format!("{}/usr/src/", here.display());
    sh.write_file(&makefile, sh.read_file(&makefile)?.replace("/usr/src/", &moved))?;

    // Whatever is decompressed here need not be under emulation, at every boot.
    cmd!(sh, "find lib/modules -name *.ko.xz -exec xz -d '{}' +").quiet().run()?;
    cmd!(sh, "/sbin/depmod -b {here} {release}").quiet().ignore_stderr().run()?;
    decompress(sh, Path::new(&format!("boot/vmlinuz-{release}")))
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
