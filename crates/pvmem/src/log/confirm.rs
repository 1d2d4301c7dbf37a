//! Lanes vouch for each other.
//!
//! A record's header confirms those before it in its own lane. That leaves the last record of an
//! idle lane, however much of the log follows it, and damage to it would pass for a torn end. So
//! now and then a record also says how far the other lanes are durable.

use super::{LANES, Lane, Log};
use crate::format::record::{Op, Prefix, Record};
use crate::sync::atomic::Ordering::Relaxed;

/// A lane's first record confirms the others, and then one in this many.
const INTERVAL: u32 = 32;

/// The most that confirming adds to a record.
pub(super) const ROOM: u64 = 16 * LANES as u64;

impl Log {
    /// Adds to `record`, the next of `lane`, if that is due and the lane has room.
    #[inline]
    pub(crate) fn confirm_others(&self, lane: &mut Lane, record: &mut Record) {
        if lane.index >= lane.confirms_at && lane.room.len >= record.padded_len() + ROOM {
            self.confirm_now(lane, record);
        }
    }

    /// Only a direct medium has other lanes, and there a lane that is not locked is durable. One
    /// that is locked is about to confirm its own records.
    #[cold]
    fn confirm_now(&self, lane: &mut Lane, record: &mut Record) {
        lane.confirms_at = lane.index.saturating_add(INTERVAL);
        lane.inherited.drain(..).for_each(|prefix| record.push(Op::Confirm(prefix)));
        let others = self.in_use.load(Relaxed) & !(1 << (lane.id as usize % self.lanes.len()));
        let others = (0..self.lanes.len()).filter(|other| others >> other & 1 == 1);
        for mut other in others.filter_map(|other| self.lanes[other].try_lock()) {
            if other.confirmed_elsewhere < other.index {
                other.confirmed_elsewhere = other.index;
                record.push(Op::Confirm(Prefix { lane: other.id, count: other.index }));
            }
        }
    }
}
