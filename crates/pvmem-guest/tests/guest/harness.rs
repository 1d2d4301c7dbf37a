//! The harness itself: if it missed a failure, every other test here would pass.

use anyhow::Result;
use pvmem_guest::Kernel;

pub fn failures_are_reported(kernel: &Kernel) -> Result<()> {
    let share = tempfile::tempdir()?;
    let mut machine = crate::machine(kernel)?;
    machine.share = Some(share.path().into());
    let mut guest = machine.boot()?;
    assert_eq!(guest.run("uname -r; printf partial")?, format!("{}\npartial", kernel.release()));
    assert!(guest.run("cat /proc/cmdline")?.contains("slub_debug=FZP"));

    let error = format!("{:#}", guest.run("printf %s%s wh y >&2; exit 7").unwrap_err());
    assert!(error.contains("exit status 7\nwhy"), "{error}");

    guest.run("echo out > $SHARE/result; touch only-in-the-guest")?;
    assert_eq!(std::fs::read_to_string(share.path().join("result"))?, "out\n");
    assert!(!pvmem_guest::workspace().join("only-in-the-guest").exists());

    let error = format!("{:#}", guest.run("echo '<4>WARNING: a test' > /dev/kmsg").unwrap_err());
    assert!(error.contains("kernel warned"), "{error}");

    guest.time_limit = std::time::Duration::from_millis(200);
    assert!(guest.run("sleep 1000").is_err());
    Ok(())
}
