//! Stand-ins for QEMU and its guest, written from the format at the top of `src/page.rs`, and the
//! real command beside them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const NAMES: [&str; 2] = ["a", "b"];
/// Sizes here are in MiB.
pub const BUDGET: u64 = 100;
pub const MIN: u64 = 10;

#[derive(Clone, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// The guest neither plugs nor unplugs.
    Hung,
    /// QEMU answers nothing more.
    Stalls,
    /// The same, just after it has carried out a `qom-set`.
    StallsOnGrant,
    /// It sends this in place of an answer, with the command's id for `ID`.
    Sends(String),
    Dead,
}

#[derive(Default)]
pub struct Guest {
    pub plugged: u64,
    pub requested: u64,
    pub demand: Option<u64>,
    pub fault: Fault,
}

#[derive(Default)]
struct World {
    guests: [Guest; 2],
    broken: Option<String>,
}

pub struct Rig {
    dir: TempDir,
    world: Arc<Mutex<World>>,
    host: Option<Child>,
    /// What the host takes for each guest's QEMU.
    qemus: [Option<Child>; 2],
    beat: u64,
}

impl Rig {
    pub fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut rig = Self { dir, world: <_>::default(), host: None, qemus: [None, None], beat: 0 };
        let state = rig.dir.path().join("state");
        let mut text = format!(
            "budget = '{BUDGET}M'\ninterval = '10ms'\ntimeout = '300ms'\nstate = {state:?}\n"
        );
        for (index, name) in NAMES.iter().enumerate() {
            let (qmp, page) = (rig.file(index, "qmp"), rig.file(index, "page"));
            text += &format!("[guests.{name}]\nqmp = {qmp:?}\npage = {page:?}\nmin = '{MIN}M'\n");
            rig.boot(index);
        }
        fs::write(rig.dir.path().join("host.toml"), text).unwrap();
        rig.restart_host();
        rig.settle([MIN; 2]);
        rig
    }

    pub fn file(&self, index: usize, extension: &str) -> PathBuf {
        self.dir.path().join(NAMES[index]).with_extension(extension)
    }

    pub fn boot(&mut self, index: usize) {
        self.end_process(index);
        self.change(index, |guest| *guest = Guest::default());
        _ = fs::remove_file(self.file(index, "page"));
        fs::write(self.file(index, "page"), [0; 4096]).unwrap();
        _ = fs::remove_file(self.file(index, "qmp"));
        let listener = UnixListener::bind(self.file(index, "qmp")).unwrap();
        // A socket's peer is the last process that listened on it.
        let (mut qemu, socket) = (Command::new("cat"), listener.as_raw_fd());
        // SAFETY: the closure makes one system call, which takes no pointer.
        unsafe { qemu.pre_exec(move || Ok(_ = libc::listen(socket, 8))) };
        self.qemus[index] = Some(qemu.stdin(Stdio::piped()).spawn().unwrap());
        let world = self.world.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                _ = serve(&stream, &world, index);
                if world.lock().unwrap().guests[index].fault == Fault::Dead {
                    break;
                }
            }
        });
    }

    pub fn kill_guest(&mut self, index: usize) {
        self.change(index, |guest| *guest = Guest { fault: Fault::Dead, ..Guest::default() });
        self.end_process(index);
    }

    fn end_process(&mut self, index: usize) {
        if let Some(mut qemu) = self.qemus[index].take() {
            // That closes its input.
            qemu.wait().unwrap();
        }
    }

    /// Restarts the host with its file changed.
    pub fn reconfigure(&mut self, change: impl FnOnce(&str) -> String) {
        let file = self.dir.path().join("host.toml");
        fs::write(&file, change(&fs::read_to_string(&file).unwrap())).unwrap();
        self.restart_host();
    }

    pub fn change(&self, index: usize, change: impl FnOnce(&mut Guest)) {
        change(&mut self.world.lock().unwrap().guests[index]);
    }

    fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pvmemctl"));
        command.args(["host", "--config"]).arg(self.dir.path().join("host.toml"));
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.command().args(args).output().unwrap()
    }

    pub fn kill_host(&mut self) {
        if let Some(mut host) = self.host.take() {
            _ = host.kill();
            _ = host.wait();
        }
    }

    pub fn restart_host(&mut self) {
        self.kill_host();
        let log = File::create(self.dir.path().join("log")).unwrap();
        self.host = Some(self.command().stderr(log).spawn().unwrap());
    }

    /// The guests report while this waits.
    #[track_caller]
    pub fn wait(&mut self, done: impl Fn(&Self) -> bool) {
        let start = Instant::now();
        while !done(self) {
            let log = fs::read_to_string(self.dir.path().join("log")).unwrap();
            assert!(start.elapsed().as_secs() < 60, "{log}{:?}", self.run(&["status"]));
            self.beat += 1;
            for (index, guest) in self.world().guests.iter().enumerate() {
                if let Some(demand) = guest.demand {
                    let page = File::options().write(true).open(self.file(index, "page")).unwrap();
                    let record = record(1, self.beat, demand.saturating_mul(1 << 20));
                    page.write_all_at(&record, 0).unwrap();
                }
            }
            thread::sleep(Duration::from_millis(10));
        }
        drop(self.world());
    }

    #[track_caller]
    fn world(&self) -> MutexGuard<'_, World> {
        let broken = self.world.lock().unwrap().broken.clone();
        assert_eq!(broken, None);
        self.world.lock().unwrap()
    }

    #[track_caller]
    pub fn settle(&mut self, plugged: [u64; 2]) {
        self.wait(|rig| rig.world().guests.each_ref().map(|guest| guest.plugged) == plugged);
    }

    /// Waits until `host status` gives the first guest this state, and a cause with `part` in it.
    #[track_caller]
    pub fn shows(&mut self, state: &str, part: &str) {
        self.wait(|rig| {
            let status = serde_json::from_slice(&rig.run(&["status", "--json"]).stdout);
            let rows = status.map_or(Value::Null, |status: Value| status["guests"].clone());
            let row = rows.as_array().and_then(|rows| rows.iter().find(|row| row["name"] == "a"));
            let row = row.unwrap_or(&Value::Null);
            row["state"] == state && row["cause"].as_str().unwrap_or("").contains(part)
        });
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.kill_host();
    }
}

pub fn record(version: u32, beat: u64, demand: u64) -> Vec<u8> {
    let values = [beat, demand, 0].map(u64::to_le_bytes);
    let body = [b"pVMs", &version.to_le_bytes()[..], values.as_flattened()].concat();
    let mut sum = 14_695_981_039_346_656_037_u64;
    for &byte in &body {
        sum = (sum ^ u64::from(byte)).wrapping_mul(1_099_511_628_211);
    }
    [&body[..], &sum.to_le_bytes()].concat()
}

fn serve(mut stream: &UnixStream, world: &Mutex<World>, index: usize) -> std::io::Result<()> {
    let event = r#"{"event": "RTC_CHANGE"}"#;
    write!(stream, "{event}\r\n{}\r\n", json!({"QMP": {"capabilities": []}}))?;
    for line in BufReader::new(stream).lines() {
        let command: Value = serde_json::from_str(&line?)?;
        let fault = || world.lock().unwrap().guests[index].fault.clone();
        let answer = match fault() {
            Fault::Dead => break,
            Fault::Sends(text) => text.replace("ID", &command["id"].to_string()),
            _ => {
                let result = execute(&command, &mut world.lock().unwrap(), index);
                format!("{event}\r\n{:#}\r\n", json!({"return": result, "id": command["id"]}))
            }
        };
        while fault() == Fault::Stalls {
            thread::sleep(Duration::from_millis(10));
        }
        stream.write_all(answer.as_bytes())?;
    }
    Ok(())
}

fn execute(command: &Value, world: &mut World, index: usize) -> Value {
    let guest = &mut world.guests[index];
    if command["execute"] == "qom-set" {
        guest.requested = command["arguments"]["value"].as_u64().unwrap() >> 20;
        if guest.fault == Fault::StallsOnGrant {
            guest.fault = Fault::Stalls;
        }
        if guest.fault != Fault::Hung {
            guest.plugged = guest.requested;
        }
        let too_little = guest.requested < MIN;
        let most = world.guests.each_ref().map(|guest| guest.plugged.max(guest.requested));
        if too_little || most.iter().sum::<u64>() > BUDGET {
            world.broken = Some(format!("{command} leaves {most:?}"));
        }
        return json!({});
    }
    json!([{"type": "nvdimm", "data": {"size": 1}}, {"type": "virtio-mem", "data": {
        "id": "fast", "size": guest.plugged << 20, "requested-size": guest.requested << 20,
        "max-size": 1 << 30, "block-size": 2 << 20,
    }}])
}
