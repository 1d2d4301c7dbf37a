//! The boundary over time: a program outgrows DRAM, a store grows beside it, and the program ends.

use anyhow::Result;

use super::{DRAM_MIB, HELPERS, boot};
use crate::harness::programs::fields;
use crate::harness::{Bench, Curves, Report, Unit};

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let script = format!(
        r#"{HELPERS}; nvdimm pvmem
        take_back_limit 60000
        sample() {{
            local -A node=([MemTotal:]=0 [MemFree:]=0 [FilePages:]=0)
            while read -r _ _ key kib _; do node[$key]=$kib; done <<<"$(</sys/devices/system/node/node1/meminfo)"
            local used=$((node[MemTotal:] - node[MemFree:] - node[FilePages:]))
            echo time=$EPOCHREALTIME lent=$(pool lent) used=$((used << 10)) stored=$(pool persistent)
        }}
        while sleep 0.2; do sample; done &
        start_daemon 'idle = "3s"' 'spare = "256 MiB"' >/dev/null
        eventually 'lent > 0'
        sleep 1
        hold pvmemctl run --policy nvmrevert -- fill -w {}
        sleep 1
        head -c 400M /dev/zero | pvmem put /dev/pvmem0:grows object
        sleep 1
        let_go
        eventually 'lent <= 128'
        sleep 1"#,
        2 * DRAM_MIB
    );
    let (mut guest, _machine) = boot(bench, report)?;
    let said = guest.run(&script)?;
    let samples: Vec<_> = said.lines().map(fields).collect();
    let lines =
        [("lent", "lent"), ("lent and in use", "used"), ("stored", "stored")].map(|(name, key)| {
            let points = samples.iter().map(|it| (it["time"] - samples[0]["time"], it[key]));
            (name.into(), points.collect())
        });
    let title =
        "A program fills its memory, a store grows by 400 MiB, and the program ends (emulated)";
    let (x, y) = (("seconds", Unit::Count), ("of the NVDIMM", Unit::Bytes));
    report.fact(
        "In the chart of the boundary, the daemon has `spare = \"256 MiB\"` and `idle = \"3s\"`.",
    );
    report.curves("boundary", &Curves { title, x, y, lines: lines.into() })
}
