//! Times a thread's page-ins with probes on the kernel's `do_swap_page`, which every kind of swap
//! goes through. The time includes any reclaim that the fault has to do.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const TRACING: &str = "/sys/kernel/debug/tracing";
/// `VM_FAULT_RETRY`: the fault dropped its lock to wait, and will be made again.
const RETRY: u32 = 0x400;

fn set(file: &str, value: &str) -> Result<()> {
    fs::write(format!("{TRACING}/{file}"), value).with_context(|| format!("cannot set {file}"))
}

pub struct Probes(());

impl Probes {
    /// Watches `thread`, which stays on `cpu`. Nothing is recorded yet.
    pub fn attach(thread: u32, cpu: usize) -> Result<Self> {
        set("tracing_on", "0")?;
        set("options/irq-info", "0")?;
        set("buffer_size_kb", "4")?;
        set(&format!("per_cpu/cpu{cpu}/buffer_size_kb"), "2048")?;
        let probes = "p:swap/enter do_swap_page\nr:swap/leave do_swap_page result=$retval:u32\n";
        set("kprobe_events", probes)?;
        set("events/swap/filter", &format!("common_pid == {thread}"))?;
        set("events/swap/enable", "1")?;
        Ok(Self(()))
    }

    pub fn record(&self, on: bool) -> Result<()> {
        set("tracing_on", if on { "1" } else { "0" })
    }

    pub fn page_ins(self) -> Result<Vec<Duration>> {
        parse(&fs::read_to_string(format!("{TRACING}/trace"))?)
    }
}

/// A fault that is retried counts once, from its first entry to its last return.
fn parse(trace: &str) -> Result<Vec<Duration>> {
    let counts = trace.split_once("entries-written: ").and_then(|(_, rest)| rest.split_once(' '));
    let (kept, written) = counts.and_then(|(both, _)| both.split_once('/')).context("no header")?;
    ensure!(kept == written, "the trace kept only {kept} of {written} events");
    let (mut times, mut entered) = (Vec::new(), None);
    for line in trace.lines().filter(|line| !line.starts_with('#')) {
        let (time, result) = event(line).with_context(|| format!("cannot read `{line}`"))?;
        match result {
            None => entered = entered.or(Some(time)),
            Some(result) if result & RETRY != 0 => {}
            Some(_) => times.extend(entered.take().map(|entered| time.saturating_sub(entered))),
        }
    }
    Ok(times)
}

/// Its time, and the result if it is a return.
fn event(line: &str) -> Option<(Duration, Option<u32>)> {
    let (before, what) = line.split_once(": ")?;
    let time = Duration::from_micros(before.rsplit(' ').next()?.replace('.', "").parse().ok()?);
    if what.starts_with("enter:") {
        return Some((time, None));
    }
    Some((time, Some(what.split_once("result=")?.1.parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = "\
# tracer: nop
# entries-in-buffer/entries-written: 6/6   #P:2
    redis-server-217     [000]     41.999950: enter: (do_swap_page+0x4/0xee0)
    redis-server-217     [000]     42.000030: leave: (__handle_mm_fault <- do_swap_page) result=4
    redis-server-217     [000]     42.100000: enter: (do_swap_page+0x4/0xee0)
    redis-server-217     [000]     42.106000: leave: (__handle_mm_fault <- do_swap_page) result=1028
    redis-server-217     [000]     42.106020: enter: (do_swap_page+0x4/0xee0)
    redis-server-217     [000]     42.106050: leave: (__handle_mm_fault <- do_swap_page) result=0
";

    #[test]
    fn a_retried_fault_is_one_page_in() {
        assert_eq!(parse(TRACE).unwrap(), [80, 6050].map(Duration::from_micros));
    }

    #[test]
    fn a_trace_that_lost_events_is_refused() {
        let error = parse(&TRACE.replace("6/6", "6/9")).unwrap_err();
        assert_eq!(error.to_string(), "the trace kept only 6 of 9 events");
    }
}
