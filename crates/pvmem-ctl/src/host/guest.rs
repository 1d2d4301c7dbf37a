//! What the host knows of one guest.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::config::{Config, Section};
use super::link::{self, Order, Replies, Reply};
use super::policy::{self, Decision};
use super::qmp::Device;
use super::state::{Condition, Row};
use crate::daemon::log;
use crate::page::{Listener, Record};
use crate::text::size;

/// Linux waits 50 s before it tries a failed unplug again, unless the request is repeated.
const FIRST_REMINDER: Duration = Duration::from_millis(500);

/// A guest can resize itself, and a socket can fail, several times a second.
const LINES_A_MINUTE: u32 = 30;

/// When the current minute began, and the lines that were due in it.
struct Ration(Instant, u32);

impl Ration {
    fn allows(&mut self, now: Instant) -> bool {
        if now - self.0 >= Duration::from_secs(60) {
            *self = Self(now, 0);
        }
        self.1 += 1;
        self.1 <= LINES_A_MINUTE
    }
}

pub struct Guest {
    /// Its `held` is never less than the truth: it rises before a request is sent, and falls only
    /// on QEMU's word.
    pub row: Row,
    timeout: Duration,
    orders: Sender<Order>,
    replies: Replies,
    /// When the order that has no reply yet was sent.
    awaited: Option<Instant>,
    /// As last described, unless it cannot be resized.
    device: Option<Device>,
    reports: Listener,
    /// A guest that has just been found keeps what it has until then, or until it reports.
    welcome_until: Instant,
    started: Instant,
    owing_since: Option<Instant>,
    requested_at: Instant,
    trouble: Option<(Condition, String)>,
    lines: Ration,
}

impl Guest {
    /// `recorded` is what an earlier run knew of it.
    pub fn start(
        name: &str,
        section: &Section,
        of: &Config,
        recorded: Option<&Row>,
    ) -> Result<Self> {
        let [min, max] = section.limits(of.budget());
        let most = max.min(of.budget() - of.reserved() + min);
        let (held, process) = recorded.map_or((most, None), |row| (row.held, row.process));
        let (name, qmp, now) = (name.into(), section.qmp.clone(), Instant::now());
        let (orders, replies) = link::start(section)?;
        Ok(Self {
            row: Row { name, qmp, min, max, held, process, ..Row::default() },
            timeout: of.timeout.0,
            orders,
            replies,
            awaited: None,
            device: None,
            reports: Listener::default(),
            welcome_until: now,
            started: now,
            owing_since: None,
            requested_at: now,
            trouble: Some((Condition::Unreachable, "QEMU has not answered yet".into())),
            lines: Ration(now, 0),
        })
    }

    pub fn observe(&mut self, now: Instant) -> policy::Guest {
        if let Ok((reply, process)) = self.replies.try_recv() {
            self.row.process = process.or(self.row.process);
            self.awaited = None;
            self.take(reply, now);
        } else if self.awaited.is_some_and(|sent| now - sent >= self.timeout) {
            self.lose(Condition::Unreachable, "QEMU does not answer".into());
        }
        let report = self.reports.values(now, self.timeout).filter(|_| self.device.is_some());
        let Row { min, max, held, .. } = self.row;
        let unheard = if now < self.welcome_until { [held; 2] } else { [0; 2] };
        let [demand, occupied] = report.unwrap_or(unheard);
        let seen = policy::Guest {
            min,
            max: self.device.as_ref().map_or(max, |device| {
                max.min(device.max_size) / device.block_size * device.block_size
            }),
            held,
            device: self.device.as_ref().map(|device| policy::Device {
                block: device.block_size,
                requested: device.requested_size,
            }),
            demand,
            occupied,
            owing: self.owing_since.map_or(Duration::ZERO, |since| now - since),
        };
        self.row.demand = report.map(|_| demand);
        self.show(match (&self.trouble, report) {
            _ if seen.is_overdue(self.timeout) => {
                (Condition::Overdue, Some("it does not give memory back".into()))
            }
            (_, Some(_)) => (Condition::Reporting, None),
            (Some((condition, cause)), _) => (*condition, Some(cause.clone())),
            (None, None) => (Condition::Silent, Some("its report stands still".into())),
        });
        seen
    }

    fn take(&mut self, reply: Reply, now: Instant) {
        match reply {
            Reply::Up(device, report) => {
                let Device { size: plugged, requested_size: requested, .. } = device;
                if self.row.plugged != Some(plugged)
                    && plugged == requested
                    && self.lines.allows(now)
                {
                    log(format_args!("{} has {}", self.row.name, size(plugged)));
                }
                (self.row.plugged, self.row.held) = (Some(plugged), plugged.max(requested));
                if let Err(error) = suits(&device, self.row.min) {
                    return self.lose(Condition::Unreachable, error.to_string());
                }
                if self.device.replace(device).is_none() {
                    self.welcome_until = now + self.timeout;
                }
                let read = report.map(|record| self.reports.read(record, now));
                self.trouble = read.err().map(|error| (Condition::Silent, format!("{error:#}")));
            }
            Reply::Absent(report) => match self.sign_of_life(report, now) {
                Some(sign) => {
                    let cause = format!("nothing listens on its QMP socket, but {sign}");
                    self.lose(Condition::Unreachable, cause);
                }
                None => {
                    (self.row.plugged, self.row.held, self.row.process) = (None, 0, None);
                    self.lose(Condition::Down, "nothing listens on its QMP socket".into());
                }
            },
            Reply::Failed(error) => self.lose(Condition::Unreachable, format!("{error:#}")),
        }
    }

    /// Why a guest with no socket may be running still. If its process was never seen, as when the
    /// socket's name is misspelt, only its page can tell.
    fn sign_of_life(&mut self, report: Option<Record>, now: Instant) -> Option<String> {
        if let Some(process) = self.row.process {
            if process.is_running() {
                return Some(format!("its QEMU, process {}, is running", process.pid));
            }
            self.reports = Listener::default();
            return None;
        }
        report.inspect(|&record| self.reports.read(record, now));
        if self.reports.values(now, self.timeout).is_some() {
            return Some("it reports through its page".into());
        }
        let is_early = report.is_some() && self.row.held > 0 && now - self.started < self.timeout;
        is_early.then(|| "its page holds a report".into())
    }

    fn lose(&mut self, condition: Condition, cause: String) {
        (self.device, self.owing_since, self.trouble) = (None, None, Some((condition, cause)));
    }

    fn show(&mut self, (condition, cause): (Condition, Option<String>)) {
        if self.row.state != condition && self.lines.allows(Instant::now()) {
            let cause = cause.as_ref().map_or(String::new(), |cause| format!(": {cause}"));
            log(format_args!("{} is {condition}{cause}", self.row.name));
        }
        (self.row.state, self.row.cause) = (condition, cause);
    }

    /// Counts the decision as carried out. Returns the order for it, unless one is still out.
    pub fn plan(&mut self, decision: Option<Decision>, now: Instant) -> Option<Order> {
        let target = decision.map(|decision| decision.target);
        let owes = target.is_some_and(|target| self.row.held > target);
        self.owing_since = owes.then(|| self.owing_since.unwrap_or(now));
        self.row.target = target;
        if self.awaited.is_some() {
            return None;
        }
        self.awaited = Some(now);
        // Each reminder waits twice as long as the last.
        let remind = self.owing_since.is_some_and(|since| {
            now - self.requested_at >= (self.requested_at - since).max(FIRST_REMINDER)
        });
        let request =
            decision.zip(self.device.as_ref()).and_then(|(Decision { request, .. }, it)| {
                (request != it.requested_size || remind && it.size > request).then_some(request)
            });
        if let Some(request) = request {
            (self.row.held, self.requested_at) = (self.row.held.max(request), now);
        }
        Some(Order { target, request })
    }

    pub fn send(&self, order: Order) -> Result<()> {
        self.orders.send(order).ok().with_context(|| format!("{}'s thread died", self.row.name))
    }
}

fn suits(device: &Device, min: u64) -> Result<()> {
    let Device { id, max_size, block_size, .. } = device;
    ensure!(id.is_some(), "its virtio-mem device needs an id");
    ensure!(min <= *max_size, "its device has only {}, which is less than min", size(*max_size));
    ensure!(
        min.is_multiple_of(*block_size),
        "min is not a multiple of its device's block, {}",
        size(*block_size)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restless_guest_cannot_flood_the_log_or_silence_it_for_good() {
        let (start, step) = (Instant::now(), Duration::from_millis(100));
        let mut lines = Ration(start, 0);
        let logged = (0..1200).filter(|&n| lines.allows(start + n * step)).count();
        assert_eq!(logged, 2 * LINES_A_MINUTE as usize);
    }
}
