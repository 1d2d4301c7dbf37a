//! What runs in the guest, once `set-up.bash` has made the groups and a side has turned swap on.

mod client;
mod faults;
pub mod hog;
mod pace;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::mm::{MlockAllFlags, mlockall};
use rustix::thread::{CpuSet, sched_setaffinity};

use self::client::Client;
use self::faults::Probes;
use self::pace::Pace;
use super::plan::Plan;
use crate::harness::{Unit, quantile};

const SOCKET: &str = "/run/redis.sock";
/// The client waits for each reply, so it can share the service's processor.
const SERVICE_CPU: usize = 0;

fn in_group(group: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"echo $$ >"/sys/fs/cgroup/$0/cgroup.procs" && exec "$@""#, group]);
    shell
}

fn swapped(group: &str) -> Result<u64> {
    Ok(fs::read_to_string(format!("/sys/fs/cgroup/{group}/memory.swap.current"))?.trim().parse()?)
}

fn start_redis() -> Result<(Child, UnixStream)> {
    let mut redis = in_group("service")
        .args(["/run/redis-server", "--port", "0", "--unixsocket", SOCKET, "--save", ""])
        .stdout(Stdio::null())
        .spawn()?;
    loop {
        if let Ok(stream) = UnixStream::connect(SOCKET) {
            return Ok((redis, stream));
        }
        ensure!(redis.try_wait()?.is_none(), "Redis did not start");
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn swept(hog: &mut Child) -> Result<u64> {
    let mut line = String::new();
    hog.stdin.as_mut().context("no pipe")?.write_all(b"\n").context("the hog has gone")?;
    BufReader::new(hog.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
    line.trim().parse().context("the hog has gone")
}

/// Returns the time of each request, and the least that was in swap.
fn drive(client: &mut Client<UnixStream>, rate: u32, seconds: u64) -> Result<(Vec<Duration>, u64)> {
    let (mut times, mut least) = (Vec::new(), u64::MAX);
    let (mut pace, start) = (Pace::per_second(rate), Instant::now());
    for second in 1..=seconds {
        while start.elapsed() < Duration::from_secs(second) {
            pace.wait(1);
            times.push(client.request()?);
        }
        least = least.min(swapped("service")? + swapped("hog")?);
    }
    Ok((times, least))
}

/// Prints how many `times` there are, and their percentiles.
fn print(name: &str, times: &[Duration]) -> Result<()> {
    let (count, nanoseconds) = (times.len(), times.iter().map(|time| time.as_nanos() as f64));
    ensure!(count >= 100, "{count} of the kind {name} are too few for a 99th percentile");
    let sorted = Unit::Nanoseconds.each(nanoseconds).sorted();
    print!("{name}s={count} ");
    super::PERCENTILES
        .iter()
        .for_each(|at| print!("{name}{at}={} ", quantile(&sorted, at / 100.0)));
    Ok(())
}

/// Carries out a plan, and prints the outcome as one line of fields.
pub fn run(words: &[std::ffi::OsString]) -> Result<()> {
    let plan = &Plan::from_words(words)?;
    let started = Instant::now();
    let reached = |stage| eprintln!("  {stage} after {:.0?}", started.elapsed());
    // The client's own page-ins would count as the service's slowness.
    mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE | MlockAllFlags::ONFAULT)?;
    // The hog comes first. Filling it later would push all of an idle Redis out, and minutes would
    // pass before any side had settled.
    let mut hog = in_group("hog")
        .arg(std::env::current_exe()?)
        .args(["--swap-hog", &serde_json::to_string(plan)?])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    swept(&mut hog)?;
    reached("filled the hog");
    let (mut redis, stream) = start_redis()?;
    let probes = Probes::attach(redis.id(), SERVICE_CPU)?;
    let mut client = Client::load(stream, plan.records)?;
    reached("loaded Redis");

    let mut cpus = CpuSet::new();
    cpus.set(SERVICE_CPU);
    sched_setaffinity(None, &cpus)?;
    drive(&mut client, plan.rate, plan.warm_up)?;

    let (swept_before, start) = (swept(&mut hog)?, Instant::now());
    probes.record(true)?;
    let (requests, least_swapped) = drive(&mut client, plan.rate, plan.seconds)?;
    probes.record(false)?;
    let (swept, seconds) = (swept(&mut hog)? - swept_before, start.elapsed().as_secs_f64());
    let service_swapped = swapped("service")?;
    reached("measured");

    for child in [&mut hog, &mut redis] {
        child.kill()?;
        child.wait()?;
    }
    print("Page-in", &probes.page_ins()?).context("the service hardly swapped")?;
    print("Request", &requests)?;
    println!("seconds={seconds} swept={swept} least={least_swapped} service={service_swapped}");
    Ok(())
}
