//! The processor's energy counters, through the kernel's powercap class.

use std::path::{Path, PathBuf};

use super::sysfs;
use crate::Result;

/// AMD's processors have this control type too. `intel-rapl-mmio` repeats its packages.
const CONTROL_TYPE: &str = "intel-rapl";

/// Every package, and its memory. A package's count includes its cores but not its memory, and the
/// platform zone, `psys`, includes them all again.
pub(super) struct Rapl(Vec<Zone>);

struct Zone {
    dir: PathBuf,
    /// In microjoules, the range of the counter and its last value.
    range: u64,
    last: u64,
}

impl Rapl {
    pub(super) fn open(root: &Path) -> Result<Self> {
        let dir = root.join("class/powercap").join(CONTROL_TYPE);
        let mut zones = Vec::new();
        for package in zones_in(&dir, "package")? {
            for dir in zones_in(&package, "dram")?.into_iter().chain([package]) {
                let last = sysfs::read(&dir, "energy_uj")?;
                zones.push(Zone { range: sysfs::read(&dir, "max_energy_range_uj")?, last, dir });
            }
        }
        if zones.is_empty() { Err(sysfs::absent("RAPL package", &dir)) } else { Ok(Self(zones)) }
    }

    /// The joules since the last call that succeeded.
    pub(super) fn joules(&mut self) -> Result<f64> {
        let counts = self.0.iter().map(|zone| sysfs::read(&zone.dir, "energy_uj"));
        let counts = counts.collect::<Result<Vec<u64>>>()?;
        Ok(self.0.iter_mut().zip(counts).map(|(zone, now)| zone.advance(now) as f64 / 1e6).sum())
    }
}

impl Zone {
    fn advance(&mut self, now: u64) -> u64 {
        let last = std::mem::replace(&mut self.last, now);
        let to_the_end = self.range.saturating_sub(last);
        match now.checked_sub(last) {
            Some(used) => used,
            // A generation takes many minutes, so a counter that was far from its end has been reset.
            None if to_the_end > self.range / 8 => now,
            None => to_the_end.saturating_add(now),
        }
    }
}

/// The zones directly under `parent` whose name starts with `kind`.
fn zones_in(parent: &Path, kind: &str) -> Result<Vec<PathBuf>> {
    let mut zones = Vec::new();
    for dir in sysfs::entries(parent)? {
        let entry = dir.file_name().unwrap_or_default().to_string_lossy();
        if entry.starts_with(CONTROL_TYPE) && sysfs::read::<String>(&dir, "name")?.starts_with(kind)
        {
            zones.push(dir);
        }
    }
    Ok(zones)
}

/// The tree is the example in the kernel's `Documentation/power/powercap/powercap.rst`.
#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;
    use crate::ErrorKind;
    use crate::energy::sysfs::Tree;

    const RANGE: u64 = 262_143_328_850;
    const PACKAGE: &str = "powercap/intel-rapl/intel-rapl:0";

    fn zone(tree: &Tree, path: &str, name: &str, count: u64) {
        let attributes = format!("name={name}, energy_uj={count}, max_energy_range_uj={RANGE}");
        tree.set(&format!("powercap/intel-rapl/{path}"), &attributes);
    }

    fn two_packages(tree: &Tree, count: u64) {
        tree.set("powercap/intel-rapl", "enabled=1, uevent=");
        for n in 0..2 {
            let package = format!("intel-rapl:{n}");
            zone(tree, &package, &format!("package-{n}"), count);
            zone(tree, &format!("{package}/{package}:0"), "core", count);
            zone(tree, &format!("{package}/{package}:1"), "uncore", count);
            tree.set(&format!("powercap/intel-rapl/{package}/power"), "async=disabled");
        }
    }

    #[test]
    fn each_package_and_its_memory_count_once() {
        let tree = Tree::new();
        let set = |count| {
            two_packages(&tree, count);
            zone(&tree, "intel-rapl:0/intel-rapl:0:2", "dram", count / 10);
            zone(&tree, "intel-rapl:2", "psys", count);
            tree.set("powercap/intel-rapl-mmio/intel-rapl-mmio:0", "name=package-0");
        };
        set(1_000_000);
        symlink("../../intel-rapl", tree.0.path().join("class").join(PACKAGE).join("device"))
            .unwrap();
        let mut rapl = Rapl::open(tree.0.path()).unwrap();
        set(6_000_000);
        assert_eq!([rapl.joules().unwrap(), rapl.joules().unwrap()], [10.5, 0.0]);
    }

    #[test]
    fn a_counter_that_wraps_or_is_reset_gives_no_spike() {
        let tree = Tree::new();
        two_packages(&tree, RANGE - 1_000_000);
        let mut rapl = Rapl::open(tree.0.path()).unwrap();
        for (count, joules) in [(2_000_000, 6.0), (9_000_000, 14.0), (500_000, 1.0)] {
            two_packages(&tree, count);
            assert_eq!(rapl.joules().unwrap(), joules);
        }
    }

    #[test]
    fn a_failed_reading_names_the_file_and_loses_no_energy() {
        let tree = Tree::new();
        two_packages(&tree, 0);
        let mut rapl = Rapl::open(tree.0.path()).unwrap();
        two_packages(&tree, 1_000_000);
        tree.set("powercap/intel-rapl/intel-rapl:1", "energy_uj=many");
        let error = rapl.joules().unwrap_err().to_string();
        assert!(error.ends_with("intel-rapl:1/energy_uj holds \"many\", not a number"), "{error}");
        two_packages(&tree, 2_000_000);
        assert_eq!(rapl.joules().unwrap(), 4.0);
    }

    #[test]
    fn a_counter_that_may_not_be_read_is_refused_with_the_way_out() {
        let tree = Tree::new();
        two_packages(&tree, 0);
        let counter = tree.0.path().join("class").join(PACKAGE).join("energy_uj");
        std::fs::set_permissions(&counter, PermissionsExt::from_mode(0o000)).unwrap();
        let as_a_user = || {
            // Root reads any file, until this thread gives its capabilities up.
            let mut sets = rustix::thread::capabilities(None).unwrap();
            sets.effective = rustix::thread::CapabilitySet::empty();
            rustix::thread::set_capabilities(None, sets).unwrap();
            Rapl::open(tree.0.path()).err().unwrap()
        };
        let error = std::thread::scope(|scope| scope.spawn(as_a_user).join().unwrap());
        assert!(error.to_string().contains("intel-rapl:0/energy_uj: Permission denied"), "{error}");
        assert!(error.help().unwrap().contains("the model"));
    }

    #[test]
    fn a_machine_with_no_package_is_refused() {
        let tree = Tree::new();
        assert_eq!(Rapl::open(tree.0.path()).err().unwrap().kind(), ErrorKind::Unsupported);
        tree.set("powercap/intel-rapl", "enabled=1");
        assert_eq!(Rapl::open(tree.0.path()).err().unwrap().kind(), ErrorKind::Unsupported);
    }
}
