//! What only a terminal sees. Every other test holds that nothing of it reaches a pipe.

use std::fs::File;
use std::io::Read;

use pvmem::Medium;
use rustix::pty::{self, OpenptFlags};

use crate::support::{MIB, Sandbox, noise};

/// Returns whether `line` succeeded, and all that it sent to the terminal.
fn on_a_terminal(s: &Sandbox, line: &str) -> (bool, String) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = pty::openpt(flags).unwrap();
    pty::unlockpt(&screen).unwrap();
    let terminal = pty::ioctl_tiocgptpeer(&screen, flags).unwrap();
    let mut shell = s.shell(line);
    shell.env("TERM", "xterm").env_remove("NO_COLOR");
    let mut child = shell.stdout(terminal.try_clone().unwrap()).stderr(terminal).spawn().unwrap();
    drop(shell);
    let mut shown = Vec::new();
    // A terminal's end is reported as an error.
    File::from(screen).read_to_end(&mut shown).unwrap_err();
    (child.wait().unwrap().success(), String::from_utf8(shown).unwrap())
}

#[test]
fn long_work_draws_a_bar_and_erases_it() {
    const ERASE_LINE: &str = "\x1b[2K";
    let s = Sandbox::new(Medium::File);
    s.write("in/a", noise(1, 5 * MIB));
    for (line, bar, left_behind) in [
        ("pvmem import S in", "import [", "imported 1 file, 5.00 MiB\r\n"),
        ("pvmem export S out", "export [", "exported 1 file, 5.00 MiB\r\n"),
        (
            "pvmem check S",
            "check [",
            "S is sound: 1 named object, 0 unnamed, 1 table with 2 pairs\r\n",
        ),
        ("pvmem put S b in/a", "put [", ""),
        ("cat in/a | pvmem put S b", "put ", ""),
        ("pvmem get S b >copy", "get [", ""),
        ("pvmem put T -t t k in/a", "put [", ""),
        ("pvmem dump T >dump", "dump [", ""),
        ("pvmem load U dump", "load [", "loaded 1 table with 1 pair\r\n"),
    ] {
        let (succeeded, shown) = on_a_terminal(&s, line);
        assert!(succeeded && shown.contains(bar), "`{line}` showed {shown:?}");
        assert_eq!(shown.rsplit(ERASE_LINE).next(), Some(left_behind), "`{line}`");
    }
    assert_eq!(on_a_terminal(&s, "pvmem get S b | cmp - in/a"), (true, String::new()));
}

#[test]
fn a_command_that_waits_says_for_whom() {
    let s = Sandbox::new(Medium::File);
    let _writer = s.open(pvmem::Options::new());
    let (succeeded, shown) = on_a_terminal(&s, "pvmem put S a /dev/null --wait 0.5");
    let waiting = format!("waiting: S is in use by process {}", std::process::id());
    assert!(!succeeded && shown.starts_with(&waiting), "{shown}");
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let s = Sandbox::new(Medium::File);
    let (_, shown) = on_a_terminal(&s, r"pvmem put S $'\e[2J'; pvmem put S é; pvmem ls S");
    assert!(shown.ends_with("\"\\u{1b}[2J\"\r\né\r\n"), "{shown:?}");
    s.ok(r"printf '\e' | pvmem put T -t $'\e' $'\e'");
    for line in ["pvmem tables T", r"pvmem ls T -t $'\e' -v", "pvmem dump T -p"] {
        let (succeeded, shown) = on_a_terminal(&s, &format!("{line} 2>/dev/null"));
        assert!(succeeded && shown.contains("1b") && !shown.contains('\x1b'), "{shown:?}");
    }
}

#[test]
fn an_archive_is_not_written_to_a_terminal() {
    let s = Sandbox::new(Medium::File);
    let (succeeded, shown) = on_a_terminal(&s, "pvmem put S a; pvmem export S --tar");
    assert!(
        !succeeded && shown.contains("error: cannot write an archive to a terminal"),
        "{shown}"
    );
}
