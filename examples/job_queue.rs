//! A job queue in `jobs.pvm`, with a second index that orders the waiting jobs by urgency:
//! `cargo run --example job_queue`. Each run adds four jobs, cancels one and does two.

use pvmem::{Result, Store, Table, Tx};

/// Each job's priority and task, by its id.
const JOBS: Table<u64, (u8, str)> = Table::new("jobs");
/// The priority and id of each job that waits. The least comes first.
const WAITING: Table<(u8, u64), ()> = Table::new("waiting");
const COUNTERS: Table<str, u64> = Table::new("counters");

fn submit(tx: &mut Tx<'_>, priority: u8, task: &str) -> Result<u64> {
    let id = COUNTERS.get(tx, "last id")?.unwrap_or(0) + 1;
    COUNTERS.insert(tx, "last id", id)?;
    JOBS.insert(tx, id, (priority, task))?;
    WAITING.insert(tx, (priority, id), ())?;
    Ok(id)
}

/// Takes the most urgent job out of the index, so that no other worker gets it.
fn claim(tx: &mut Tx<'_>) -> Result<Option<(u64, String)>> {
    let Some(((priority, id), ())) = WAITING.first(tx)? else { return Ok(None) };
    WAITING.remove(tx, (priority, id))?;
    Ok(JOBS.get(tx, id)?.map(|(_, task)| (id, task.to_owned())))
}

/// Ends a job that is done or cancelled.
fn remove(tx: &mut Tx<'_>, id: u64) -> Result<bool> {
    let Some((priority, _)) = JOBS.get(tx, id)? else { return Ok(false) };
    WAITING.remove(tx, (priority, id))?;
    JOBS.remove(tx, id)
}

/// Puts back the jobs that an earlier run claimed and did not finish.
fn requeue(tx: &mut Tx<'_>) -> Result<()> {
    let mut jobs = JOBS.cursor(tx);
    while let Some((id, (priority, _))) = jobs.next()? {
        WAITING.insert(jobs.tx(), (priority, id), ())?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let store = Store::open("jobs.pvm")?;
    store.write(requeue)?;
    let mistake = store.write(|tx| {
        submit(tx, 2, "sweep")?;
        submit(tx, 1, "send invoices")?;
        submit(tx, 0, "restart the mail server")?;
        submit(tx, 0, "delete everything")
    })?;
    store.write(|tx| remove(tx, mistake))?;

    for _ in 0..2 {
        let Some((id, task)) = store.write(claim)? else { break };
        println!("job {id}: {task}");
        store.write(|tx| remove(tx, id))?;
    }
    println!("{} waiting", store.read(|tx| WAITING.len(tx))?);
    Ok(())
}
