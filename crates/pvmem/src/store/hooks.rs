//! What the layers above transactions do for them.

use std::sync::Arc;

use crate::names::roots;
use crate::tx::{Hooks, Starter};
use crate::upgrade::Upgrade;
use crate::{RawRef, ReadTx};

pub(super) struct Services {
    pub upgrade: Arc<Upgrade>,
}

impl Hooks for Services {
    fn describe(&self, snapshot: &ReadTx<'_>, object: RawRef) -> String {
        roots::describe_one(snapshot, object)
    }

    fn upgrade(&self, starter: Starter<'_>) {
        self.upgrade.step(starter, starter.engine().tuning.upgrade_step);
    }
}
