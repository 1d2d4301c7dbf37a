//! Energy-aware persistence: a store that is short of energy logs more cheaply, and then, if the
//! application allows it, less often. At no [`Level`] can a crash leave it inconsistent.
//!
//! Once an epoch a governor reads a [`Meter`], compares it with the [`Policy`] and chooses the
//! level. The application can also state the level itself.
//!
//! ```
//! use pvmem::energy::{Level, Meter, Policy};
//!
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().join("sensor.pvm");
//! let policy = Policy::new(Meter::Model).budget_watts(0.5).allow_relaxed(true);
//! let store = pvmem::Options::new().energy(policy).open(path)?;
//! store.write(|tx| tx.put("reading", "21.5"))?;
//!
//! store.set_energy_level(Some(Level::EapAcid))?;
//! let status = store.energy()?;
//! assert_eq!(format!("{}: {}", status.level, status.reason), "EAP-ACID: the application said so");
//! # Ok::<(), pvmem::Error>(())
//! ```
//!
//! # What EAP-ACID does
//!
//! | Step | Medium | Price |
//! |---|---|---|
//! | Changed cache lines wait to be written back until they lie in 65,536 pages, and not 4,096. | direct | 1 MiB of DRAM for each committing thread |
//! | The log doubles each time it fills, up to 8 MiB, so checkpoints are rarer. | direct; a file always does this | space, and a longer recovery |
//! | An edit of 64 KiB or more is made in place (UNDO), with no private copy, unless freed pages are waiting or space is short. | direct | checkpoints wait for that transaction |
//! | Slots move between a thread and the heap in batches 16 times larger. | all | space that other threads cannot use |
//! | Freed extents and empty slabs wait for 16 times as many before they are merged and returned, or for the store to be full. | all | space |
//!
//! # The governor
//!
//! | At the end of an epoch | The level |
//! |---|---|
//! | the battery has discharged to its [low threshold](Policy::battery) | is at least `EapAcid` |
//! | the battery has discharged to its critical threshold | is the greatest allowed |
//! | something was committed, and the power was over the budget | rises by one |
//! | four epochs in a row were at least 20% under the budget, or showed no shortage | falls by one |
//!
//! A level that relaxes commits is on trial for its first three epochs with commits. Unless a commit then
//! takes at least 5% less energy than in the last epochs that relaxed none, the store takes the next level
//! below, and does not try again for 1,024 epochs. With nothing to compare with, it first returns to
//! `EapAcid` to measure that. A level that the application has stated is not judged.
//!
//! A battery has left a threshold once it is 3 points above it, or stops discharging.
//!
//! A level that works takes the power under the budget, and leaving it takes the power back over.
//! So a fall that is undone within 32 epochs makes the next wait four times as long, up to 1,024
//! epochs. One that the very next epoch undoes is not tried for 1,024, unless the power drops by a
//! fifth or the budget is raised.

mod battery;
mod control;
mod governor;
mod meter;
mod model;
mod policy;
mod rapl;
mod status;
mod sysfs;
mod worth;

pub(crate) use control::Control;
pub use meter::Meter;
pub use model::{Costs, Usage};
pub use policy::Policy;
pub use status::{Level, Reason, Status};
