//! The energy policy, level and budget.

use std::ffi::{c_int, c_uint};

use pvmem::energy::{self, Costs, Level, Meter, Reason};

use crate::args::{Extensible, Text, Versioned};
use crate::error::{Code, Result};
use crate::handle::StoreHandle;
use crate::lookup::with_store;

/// Each at the index that the header gives it.
const METERS: [Meter; 5] = [Meter::None, Meter::Auto, Meter::Rapl, Meter::Battery, Meter::Model];
const LEVELS: [Option<Level>; 5] =
    [None, Some(Level::Acid), Some(Level::EapAcid), Some(Level::AciRdLarge), Some(Level::AciRd)];

fn decode<T: Copy>(all: &[T], number: u32, prefix: &str) -> Result<T> {
    let unknown = || Code::Invalid.because(format!("{number} is none of the {prefix}* constants"));
    all.get(number as usize).copied().ok_or_else(unknown)
}

fn encode<T: PartialEq>(all: &[T], value: T) -> u32 {
    all.iter().position(|each| *each == value).unwrap_or(0) as u32
}

fn budget(watts: f64) -> Option<f64> {
    (watts != 0.0).then_some(watts)
}

#[derive(Default)]
#[repr(C)]
pub struct Policy {
    struct_size: usize,
    meter: u32,
    allow_relaxed: u32,
    budget_watts: f64,
    large_bytes: u64,
    battery_low: u32,
    battery_critical: u32,
    cpu_watts: f64,
    byte_joules: f64,
    line_joules: f64,
    barrier_joules: f64,
    sysfs: Text,
}

// SAFETY: see the definition.
unsafe impl Extensible for Policy {
    const NAME: &str = "pvmem_energy_policy";
    const FIRST_SIZE: usize = 80;
}

impl Policy {
    pub fn for_engine(&self) -> Result<energy::Policy> {
        let mut costs = Costs::default();
        costs.cpu_watts = self.cpu_watts;
        costs.byte_joules = self.byte_joules;
        costs.line_joules = self.line_joules;
        costs.barrier_joules = self.barrier_joules;
        let mut policy = energy::Policy::new(decode(&METERS, self.meter, "PVMEM_METER_")?)
            .allow_relaxed(self.allow_relaxed != 0)
            .large_bytes(self.large_bytes)
            .battery(self.battery_low, self.battery_critical)
            .costs(costs);
        if let Some(watts) = budget(self.budget_watts) {
            policy = policy.budget_watts(watts);
        }
        if self.sysfs.or_null().is_some() {
            policy = policy.sysfs(self.sysfs.path("sysfs")?);
        }
        Ok(policy)
    }
}

#[derive(Default)]
#[repr(C)]
struct Status {
    struct_size: usize,
    level: u32,
    meter: u32,
    reason: u64,
    switches: u64,
    epochs: u64,
    watts: f64,
    joules: f64,
    cpu_ns: u64,
    bytes: u64,
    lines: u64,
    barriers: u64,
    /// 128 bytes, in a shape that has a default.
    why: [[u8; 32]; 4],
}

// SAFETY: see the definition.
unsafe impl Extensible for Status {
    const NAME: &str = "pvmem_energy_status";
    const FIRST_SIZE: usize = 216;
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_energy(store: StoreHandle, out: Versioned<Status>) -> c_int {
    with_store(store, |store| {
        out.fill(|| {
            let status = store.engine.energy()?;
            let mut why = [[0; 32]; 4];
            let room = &mut why.as_flattened_mut()[..127];
            room.iter_mut()
                .zip(status.reason.to_string().bytes())
                .for_each(|(to, byte)| *to = byte);
            Ok(Status {
                struct_size: size_of::<Status>(),
                level: encode(&LEVELS, Some(status.level)),
                meter: encode(&METERS, status.meter),
                reason: match status.reason {
                    Reason::Opened => 1,
                    Reason::Stated => 2,
                    Reason::OverBudget { .. } => 3,
                    Reason::UnderBudget { .. } => 4,
                    Reason::Battery { .. } => 5,
                    Reason::NoShortage => 6,
                    Reason::NoSaving => 7,
                    _ => 0,
                },
                switches: status.switches,
                epochs: status.epochs,
                watts: status.watts.unwrap_or(-1.0),
                joules: status.joules,
                cpu_ns: status.usage.cpu.as_nanos() as u64,
                bytes: status.usage.bytes,
                lines: status.usage.lines,
                barriers: status.usage.barriers,
                why,
            })
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_set_energy_level(store: StoreHandle, level: c_uint) -> c_int {
    with_store(store, |store| {
        Ok(store.engine.set_energy_level(decode(&LEVELS, level, "PVMEM_LEVEL_")?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_set_energy_budget(store: StoreHandle, watts: f64) -> c_int {
    with_store(store, |store| Ok(store.engine.set_energy_budget(budget(watts))?))
}
