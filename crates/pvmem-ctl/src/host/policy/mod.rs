//! Who gets how much: a pure function, in bytes.
//!
//! A guest's *target* is its fair share. Its *request* is what its device is set to, which follows
//! the target down as the guest demotes, and up only as far as memory is really free.
//!
//! Memory that nobody demands stays where it is. A guest that is still above its target after
//! `timeout` is shrunk anyway, and its kernel moves whichever pages are in the way.

#[cfg(test)]
mod tests;

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Guest {
    pub min: u64,
    pub max: u64,
    /// The most that it has plugged, or may still plug.
    pub held: u64,
    /// None if it cannot be resized now.
    pub device: Option<Device>,
    /// What it claims to need. Any value may come.
    pub demand: u64,
    /// How far it claims that it can shrink without demoting more. Any value may come.
    pub occupied: u64,
    /// For how long it has held more than its target.
    pub owing: Duration,
}

/// The guest's limits and the request are multiples of the block.
#[derive(Clone, Copy, Debug)]
pub struct Device {
    pub block: u64,
    pub requested: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    pub target: u64,
    pub request: u64,
}

impl Guest {
    /// One that holds this much, and cannot be resized.
    pub fn fixed(held: u64) -> Self {
        Self {
            min: 0,
            max: held,
            held,
            device: None,
            demand: 0,
            occupied: 0,
            owing: Duration::ZERO,
        }
    }

    /// A minimum is never lent out, so that it is there when its guest starts.
    pub fn charge(&self) -> u64 {
        self.held.max(self.min)
    }

    /// It has had one timeout to demote, and another to unplug.
    pub fn is_overdue(&self, timeout: Duration) -> bool {
        self.owing >= 2 * timeout
    }
}

/// Decides for each guest that can be resized. The minimums fit in the budget.
pub fn decide(budget: u64, timeout: Duration, guests: &[Guest]) -> Vec<Option<Decision>> {
    // The others share what an overdue guest leaves, but its own target is as if it would yield.
    let stuck = |index: usize| guests[index].is_overdue(timeout);
    let shares = targets(budget, guests, stuck);
    let mut free = budget.saturating_sub(sum(guests.iter().map(Guest::charge)));
    let decide = |(index, guest): (usize, &Guest)| {
        let Device { block, requested } = guest.device?;
        let target = match stuck(index) {
            true => targets(budget, guests, |other| other != index && stuck(other))[index],
            false => shares[index],
        };
        let request = if target >= requested {
            let granted = target.min(guest.charge().saturating_add(free) / block * block);
            free -= granted.saturating_sub(guest.charge());
            granted
        } else if guest.owing >= timeout {
            target
        } else {
            guest.occupied.clamp(target, requested).next_multiple_of(block)
        };
        Some(Decision { target, request })
    };
    guests.iter().enumerate().map(decide).collect()
}

/// Demands are met first. What is left stays where it is, since taking it would serve nobody.
fn targets(budget: u64, guests: &[Guest], stuck: impl Fn(usize) -> bool) -> Vec<u64> {
    let (mut floors, mut wanted, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for (index, guest) in guests.iter().enumerate() {
        let [floor, want, keep] = match guest.device.filter(|_| !stuck(index)) {
            Some(Device { block, requested }) => {
                let want = guest.demand.clamp(guest.min, guest.max).next_multiple_of(block);
                [guest.min, want, requested.clamp(want, guest.max)]
            }
            None => [guest.charge(); 3],
        };
        floors.push(floor);
        wanted.push(want);
        kept.push(keep);
    }
    fill(budget, guests, &fill(budget, guests, &floors, &wanted), &kept)
}

/// Raises every guest equally far above its minimum, between its floor and its ceiling, until the
/// budget is spent.
fn fill(budget: u64, guests: &[Guest], floors: &[u64], ceilings: &[u64]) -> Vec<u64> {
    let shares = |level: u64| {
        guests.iter().enumerate().map(move |(index, guest)| {
            let block = guest.device.map_or(1, |device| device.block);
            guest.min.saturating_add(level / block * block).clamp(floors[index], ceilings[index])
        })
    };
    let bits = (0..u64::BITS).rev().map(|bit| 1 << bit);
    let raise = |level, bit| if sum(shares(level | bit)) <= budget { level | bit } else { level };
    shares(bits.fold(0, raise)).collect()
}

pub fn sum(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}
