//! A replicated map in three processes on loopback. Give it a directory, and type `help`.

mod cluster;
mod network;
mod node;
mod wire;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use cluster::Cluster;

const HELP: &str = "\
put KEY VALUE   write a pair, through the leader
get KEY         read the latest value
status          show each node
kill ID         end a node with SIGKILL
start ID        run it again, from its store
replace ID      delete its store, and add a new node in its place";

fn obey(cluster: &mut Cluster, line: &str) -> io::Result<String> {
    fn split(text: &str) -> (&str, &str) {
        text.split_once(char::is_whitespace).map_or((text, ""), |(a, b)| (a, b.trim_start()))
    }
    let (verb, rest) = split(line.trim_start_matches('\u{feff}').trim());
    let id = || rest.parse().map_err(|_| io::Error::other(format!("{rest:?} is not a node's ID")));
    let client = cluster.client();
    Ok(match (&*verb.to_lowercase(), split(rest)) {
        ("put", (key, value)) if !key.is_empty() => client.put(key, value).map(|()| "ok")?.into(),
        ("get", (key, "")) if !key.is_empty() => format!("{:?}", client.get(key)?),
        ("status", _) => {
            let show = |id| match client.status(id) {
                Ok(status) => format!("node {id}: {status:?}"),
                Err(error) => format!("node {id}: {error}"),
            };
            cluster.members().into_iter().map(show).collect::<Vec<_>>().join("\n")
        }
        ("kill", _) => cluster.kill(id()?).map(|()| "ok")?.into(),
        ("start", _) => cluster.start(id()?).map(|()| "ok")?.into(),
        ("replace", _) => format!("node {} has taken its place", cluster.replace(id()?)?),
        ("help", _) => HELP.into(),
        _ => return Err(io::Error::other(format!("{line:?} is not a command; type `help`"))),
    })
}

fn run() -> io::Result<()> {
    match &std::env::args_os().skip(1).map(PathBuf::from).collect::<Vec<_>>()[..] {
        [dir] => {
            let mut cluster = Cluster::open(std::env::current_exe()?, dir)?;
            println!("nodes {:?} are running; type `help`, or Ctrl-D to stop", cluster.members());
            for line in io::stdin().lines() {
                for line in line?.split('\r').filter(|line| !line.trim().is_empty()) {
                    match obey(&mut cluster, line) {
                        Ok(answer) => println!("{answer}"),
                        Err(error) => eprintln!("error: {error}"),
                    }
                }
            }
            Ok(())
        }
        [dir, id] => node::run(dir, id.to_string_lossy().parse().map_err(io::Error::other)?),
        _ => Err(io::Error::other("give one directory, for the nodes' stores")),
    }
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| 0.into())
}
