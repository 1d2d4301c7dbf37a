//! `pvmemctl run`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::support::text;
use crate::{compile, said, shell};

const BIND: &str = "pvmemctl run --nvm $NVM --policy nvmbind";

#[test]
fn threads_forks_and_plug_ins_keep_their_meaning_on_a_shared_heap() {
    let program = compile("tests/c/unmodified.c", "unmodified", "-fno-builtin");
    let plug_in = compile("tests/c/plug_in.c", "plug_in.so", "-fno-builtin -shared -fPIC");
    let (program, plug_in) = (program.display(), plug_in.display());
    let run = format!("PLUG_IN='{plug_in}' {BIND} '{program}' any race moment idle plug-in");
    assert_eq!(said(&run).lines().count(), 11);
}

#[test]
fn sort_a_shell_and_python_are_right_under_each_policy() {
    for options in ["nvmrevert --dram-budget 2M", "nvmpreferred", "nvmbind"] {
        said(&format!(
            "cd ../..; TARGET=/absent; . tests/guest/lib.sh; . tests/guest/capacity/common.bash
             programs --nvm $NVM --policy {options}"
        ));
    }
}

#[test]
fn the_exit_status_and_a_fatal_signal_are_the_programs_own() {
    for report in ["", "--report"] {
        let status =
            |command| shell(&format!("exec {BIND} {report} {command}")).output().unwrap().status;
        assert_eq!(status("sh -c 'exit 42'").code(), Some(42));
        assert_eq!(status("sh -c 'kill -USR1 $$'").signal(), Some(libc::SIGUSR1));
        assert_eq!(status("no-such-program").code(), Some(127));
        assert_eq!(status("/etc/passwd").code(), Some(126));
        assert_eq!(status("--dram-budget 1G true").code(), Some(125));
    }
}

#[test]
fn a_signal_reaches_the_program() {
    for report in ["", "--report"] {
        let script = "trap \"exit 7\" TERM; echo ready; for _ in {1..600}; do sleep 0.05; done";
        let mut command = shell(&format!("exec {BIND} {report} bash -c '{script}'"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        said(&format!("kill -TERM {}", child.id()));
        assert_eq!(child.wait().unwrap().code(), Some(7));
    }
}

#[test]
fn a_hangup_of_the_terminal_reaches_the_program() {
    // `script` holds the terminal's other end, and its command leads the session. Tests that run
    // under `nohup` would hand down an ignored signal.
    let heard = said(&format!(
        r#"dir=$(mktemp -d); trap 'rm -r $dir' EXIT; cd $dir; mkfifo said; exec 3<>said
           echo 'trap "echo hangup >said; exit" HUP; echo ready >said
                 for _ in {{1..600}}; do sleep 0.05; done; echo deaf >said' >program
           env --default-signal=HUP \
               script -qc "exec {BIND} --report bash program" /dev/null >/dev/null 2>&1 &
           read -r -t 60 <&3; kill -KILL $!; read -r -t 60 heard <&3; echo $heard"#
    ));
    assert_eq!(heard.trim(), "hangup");
}

#[test]
fn the_report_counts_the_memory_of_descendants_in_each_place() {
    let fill = compile("../../tests/guest/capacity/fill.c", "fill", "-O2");
    let report = said(&format!(
        "coproc pvmemctl run --nvm $NVM --policy nvmrevert --dram-budget 20M --report -- \
         sh -c '\"$0\" -w 60; true' '{}' 2>&1
         exec 3<&$COPROC; read -r <&3; sleep 2; echo >&${{COPROC[1]}}; cat <&3",
        fill.display()
    ));
    let mib = |place| {
        let line = report.lines().find(|line| line.trim().starts_with(place)).expect(&report);
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap()
    };
    assert!((40.0..60.0).contains(&mib("NVM")) && (12.0..24.0).contains(&mib("DRAM")), "{report}");
}

#[test]
fn a_mistake_is_named_and_nothing_runs() {
    let fixed = compile("-x c - <<<'int main(void) { return 0; }'", "static", "-static");
    let check = |line| format!("pvmemctl daemon --check --config <(echo '{line}'; echo '[swap]')");
    for (command, cause) in [
        ("pvmemctl run --policy nvm true", "`nvm` is not a policy: choose nvmrevert"),
        ("pvmemctl run --policy nvmrevert --dram-budget 1X true", "`1X` is not a size"),
        ("pvmemctl run --policy nvmbind --dram-budget 1G true", "is for nvmrevert"),
        ("pvmemctl run --policy nvmbind --nvm node:999 true", "node 999 has no memory"),
        ("pvmemctl run --policy nvmbind --nvm /absent true", "/absent: No such file"),
        ("pvmemctl run --policy nvmbind --nvm /etc/passwd true", "not a pool's device"),
        (&format!("PVMEM_FORCE_PMEM= {BIND} true"), "not on a file system with DAX"),
        (&format!("{BIND} '{}'", fixed.display()), "is statically linked"),
        (&format!("{BIND} env PVMEM_POLICY=x true"), "`x` is not a policy"),
        ("pvmemctl daemon --config /absent", "cannot read /absent"),
        (&check("metrics = \"/absent/pvmem.prom\""), "there is no directory /absent/"),
        (&check("metrics = \"/tmp\""), "it is a directory"),
    ] {
        let output = shell(command).output().unwrap();
        let error = text(&output.stderr);
        assert!(!output.status.success() && error.contains(cause), "{command}: {error}");
    }
}

#[test]
fn the_installed_unit_starts_the_installed_daemon_which_reads_the_sample() {
    let start = "sed -n 's/^ExecStart=//p' $PREFIX/lib/systemd/system/pvmemd.service";
    let sample = "<(sed s/pvmem0/pvmem99/ $PREFIX/share/pvmem/daemon.toml)";
    let settings = said(&format!("! eval \"$({start}) --check --config {sample}\" 2>&1"));
    assert!(settings.contains("there is no /dev/pvmem99"), "{settings}");
    assert!(settings.contains("watermark = \"10%\""), "{settings}");
}

#[test]
fn the_installed_unit_starts_the_installed_host_which_reads_the_sample() {
    let start = "sed -n 's/^ExecStart=//p' $PREFIX/lib/systemd/system/pvmem-host.service";
    let settings =
        said(&format!("eval \"$({start})\" --check --config $PREFIX/share/pvmem/host.toml"));
    assert!(settings.contains("budget = \"16 GiB\""), "{settings}");
}
