//! A thread for each guest, so that a socket or a file that stalls holds up no other.
//!
//! It answers each order with one reply, and gets no order until it has. So a reply that describes
//! the device is later than every request that was sent.

use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use anyhow::{Context, Result, ensure};

use super::config::Section;
use super::qemu::Process;
use super::qmp::{Device, Qmp};
use crate::page::{self, Record, Words};

pub struct Order {
    /// For the guest's daemon.
    pub target: Option<u64>,
    /// For the device that the last reply described.
    pub request: Option<u64>,
}

pub enum Reply {
    /// The device, and the guest's report.
    Up(Device, Result<Record>),
    /// Nothing listens. The guest may still be running, and reporting this.
    Absent(Option<Record>),
    Failed(anyhow::Error),
}

/// With each reply comes the process that a new connection found.
pub type Replies = Receiver<(Reply, Option<Process>)>;

pub fn start(section: &Section) -> Result<(Sender<Order>, Replies)> {
    let ((orders, ordered), (replied, replies)) = (channel(), channel());
    let mut link =
        Link { section: section.clone(), qemu: None, found: None, beat: fastrand::u64(..) };
    let serve = move || {
        ordered.iter().try_for_each(|order| {
            let reply = link.carry_out(&order).unwrap_or_else(Reply::Failed);
            replied.send((reply, link.found.take())).ok()
        })
    };
    thread::Builder::new().spawn(serve).context("cannot start a thread")?;
    Ok((orders, replies))
}

struct Link {
    section: Section,
    /// With the device's id. An error drops the connection.
    qemu: Option<(Qmp, Option<String>)>,
    found: Option<Process>,
    beat: u64,
}

impl Link {
    fn carry_out(&mut self, order: &Order) -> Result<Reply> {
        let (mut qmp, id) = match self.qemu.take() {
            Some(connected) => connected,
            None => match UnixStream::connect(&self.section.qmp) {
                Ok(stream) => {
                    let process = Process::behind(&stream);
                    let qmp = Qmp::greet(stream)?;
                    self.found = process;
                    (qmp, None)
                }
                Err(error) => match error.kind() {
                    ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                        return Ok(Reply::Absent(self.exchange(None).ok()));
                    }
                    _ => return Err(error).context("cannot connect to its QMP socket"),
                },
            },
        };
        if let (Some(id), Some(bytes)) = (id, order.request) {
            qmp.request(&id, bytes)?;
        }
        let device = qmp.device(self.section.virtio_mem.as_deref())?;
        self.qemu = Some((qmp, device.id.clone()));
        let report = self.exchange(order.target);
        Ok(Reply::Up(device, report.with_context(|| self.section.page.display().to_string())))
    }

    /// The file is opened afresh, since a new QEMU may have a new one. It is not mapped, since
    /// truncating it would then kill this process.
    fn exchange(&mut self, target: Option<u64>) -> Result<Record> {
        let file: File = OpenOptions::new()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(&self.section.page)?;
        let about = file.metadata()?;
        ensure!(about.is_file() && about.len() >= page::SIZE, "it is not a file of 4 KiB or more");
        let mut words = Words::default();
        file.read_exact_at(words.as_flattened_mut(), page::REPORT as u64)?;
        // This comes first, so that a wrong path damages no file.
        let report = Record::decode(&words)?;
        if let Some(target) = target {
            self.beat = self.beat.wrapping_add(1);
            let notice = Record { beat: self.beat, values: [target, 0] };
            file.write_all_at(notice.encode().as_flattened(), page::NOTICE as u64)?;
        }
        Ok(report)
    }
}
