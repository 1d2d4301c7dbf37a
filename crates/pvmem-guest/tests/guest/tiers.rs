//! `[tier]` on a machine whose second node is no slower than DRAM.

use anyhow::Result;
use pvmem_guest::{Kernel, Machine};

use crate::host;

pub fn a_node_in_drams_tier_is_refused(kernel: &Kernel) -> Result<()> {
    host::build_commands()?;
    let mut machine = Machine::new(kernel)?;
    let dimm = "-object memory-backend-ram,id=more,size=256M -device pc-dimm,memdev=more,node=1";
    machine.qemu_args.extend(dimm.split(' ').map(String::from));
    let mut guest = machine.boot()?;
    guest.run(
        r#". tests/guest/lib.sh
        same 0-1 "$(cat /sys/devices/virtual/memory_tiering/*/nodelist)"
        printf '[tier]\ncgroups = ["/later"]\n' >/run/daemon.toml
        cause="node 1 is in DRAM's memory tier"
        refused "$cause" timeout 20 pvmemctl daemon --config /run/daemon.toml
        refused "$cause" pvmemctl daemon --config /run/daemon.toml --check"#,
    )?;
    guest.kill().map(drop)
}
