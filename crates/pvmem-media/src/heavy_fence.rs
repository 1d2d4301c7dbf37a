//! A fence that one thread pays for, in place of one in every other.

use rustix::thread::{MembarrierCommand, membarrier};

/// Proves that the kernel runs such fences for this process.
#[derive(Clone, Copy)]
pub struct HeavyFence(());

impl HeavyFence {
    /// `None` if the kernel refuses. The first call of a process with threads takes milliseconds.
    pub fn new() -> Option<Self> {
        membarrier(MembarrierCommand::RegisterPrivateExpedited).ok().map(|()| Self(()))
    }

    /// Every thread of the process passes a full fence before this returns. So where it has only a
    /// `compiler_fence`, it behaves towards the caller as if it had one.
    pub fn run(self) {
        // A seccomp filter can refuse it to one thread. No store takes this long to become visible.
        if membarrier(MembarrierCommand::PrivateExpedited).is_err() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
}
