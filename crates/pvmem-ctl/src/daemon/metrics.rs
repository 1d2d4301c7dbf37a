//! The duties' metrics, in Prometheus's text format, as a file for node_exporter to collect.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Duty, log};

pub const PERIOD: Duration = Duration::from_secs(1);

/// Names and values, such as `[("device", "/dev/pvmem0")]`.
pub type Labels<'a> = &'a [(&'a str, &'a str)];

/// Each name gets the prefix `pvmem_`. Samples may come in any order.
#[derive(Default)]
pub struct Metrics {
    families: BTreeMap<&'static str, String>,
    device: Option<String>,
}

impl Metrics {
    /// Labels all that `report` adds with its pool, since each pool can have a daemon.
    pub fn of_device(&mut self, device: &Path, report: impl FnOnce(&mut Self)) {
        self.device = Some(device.display().to_string());
        report(self);
        self.device = None;
    }

    pub fn gauge(&mut self, name: &'static str, help: &str, labels: Labels, value: impl Display) {
        self.describe(name, "gauge", help);
        self.sample(name, "", labels, value);
    }

    /// Its name ends in `_total`.
    pub fn counter(&mut self, name: &'static str, help: &str, labels: Labels, value: impl Display) {
        self.describe(name, "counter", help);
        self.sample(name, "", labels, value);
    }

    /// `buckets` are rising upper edges, each with the count of all that is not above it.
    pub fn histogram(
        &mut self,
        name: &'static str,
        help: &str,
        labels: Labels,
        buckets: impl IntoIterator<Item = (f64, u64)>,
        (count, sum): (u64, f64),
    ) {
        self.describe(name, "histogram", help);
        let edges = buckets.into_iter().map(|(edge, count)| (edge.to_string(), count));
        for (edge, count) in edges.chain([("+Inf".into(), count)]) {
            self.sample(name, "_bucket", &[labels, &[("le", &edge)]].concat(), count);
        }
        self.sample(name, "_sum", labels, sum);
        self.sample(name, "_count", labels, count);
    }

    fn describe(&mut self, name: &'static str, kind: &str, help: &str) {
        let head = || format!("# HELP pvmem_{name} {help}\n# TYPE pvmem_{name} {kind}\n");
        self.families.entry(name).or_insert_with(head);
    }

    fn text(self) -> String {
        self.families.into_values().collect()
    }

    fn sample(&mut self, name: &'static str, suffix: &str, labels: Labels, value: impl Display) {
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let device = self.device.as_deref().map(|device| ("device", device));
        let family = self.families.entry(name).or_default();
        let labels = labels
            .iter()
            .chain(&device)
            .map(|(label, text)| format!("{label}=\"{}\"", escape(text)));
        _ = writeln!(
            family,
            "pvmem_{name}{suffix}{{{}}} {value}",
            labels.collect::<Vec<_>>().join(",")
        );
    }
}

/// Dropping it removes the file, so that a stopped daemon does not look like an idle one.
pub struct MetricsFile {
    file: PathBuf,
    written: Instant,
    failing: bool,
}

impl MetricsFile {
    pub fn create(file: &Path, duties: &[Box<dyn Duty>]) -> Result<Self> {
        write(file, duties)?;
        Ok(Self { file: file.into(), written: Instant::now(), failing: false })
    }

    /// A full disk must not stop the duties, so a failure is only a warning.
    pub fn refresh(&mut self, duties: &[Box<dyn Duty>]) {
        if self.written.elapsed() >= PERIOD {
            let outcome = write(&self.file, duties);
            if let (Err(error), false) = (&outcome, self.failing) {
                log(format_args!("warning: {error:#}"));
            }
            (self.written, self.failing) = (Instant::now(), outcome.is_err());
        }
    }
}

impl Drop for MetricsFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.file);
    }
}

/// Fails unless `file` could be written.
pub fn check(file: &Path) -> Result<()> {
    let usable = || {
        ensure!(!file.is_dir(), "it is a directory\nhelp: name a file in it, such as pvmem.prom");
        let dir = std::path::absolute(file)?.with_file_name("");
        ensure!(dir.is_dir(), "there is no directory {}", dir.display());
        Ok(rustix::fs::access(&dir, rustix::fs::Access::WRITE_OK)?)
    };
    usable().with_context(|| format!("cannot write the metrics to {}", file.display()))
}

fn write(file: &Path, duties: &[Box<dyn Duty>]) -> Result<()> {
    let mut metrics = Metrics::default();
    duties.iter().for_each(|duty| duty.metrics(&mut metrics));
    crate::text::replace_file(file, &metrics.text())
        .with_context(|| format!("cannot write the metrics to {}", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_described_once_and_its_labels_are_escaped() {
        let mut metrics = Metrics::default();
        metrics.counter("a_total", "As.", &[("cgroup", "/x\\x2d\"\n"), ("tier", "disk")], 1);
        metrics.histogram("b_seconds", "Bs.", &[("id", "1")], [(1e-6, 2)], (3, 0.25));
        metrics.of_device("/p".as_ref(), |out| out.counter("a_total", "As.", &[], 2));
        metrics.counter("a_total", "As.", &[], 0.5);
        let expected = r#"# HELP pvmem_a_total As.
# TYPE pvmem_a_total counter
pvmem_a_total{cgroup="/x\\x2d\"\n",tier="disk"} 1
pvmem_a_total{device="/p"} 2
pvmem_a_total{} 0.5
# HELP pvmem_b_seconds Bs.
# TYPE pvmem_b_seconds histogram
pvmem_b_seconds_bucket{id="1",le="0.000001"} 2
pvmem_b_seconds_bucket{id="1",le="+Inf"} 3
pvmem_b_seconds_sum{id="1"} 0.25
pvmem_b_seconds_count{id="1"} 3
"#;
        assert_eq!(metrics.text(), expected);
    }
}
