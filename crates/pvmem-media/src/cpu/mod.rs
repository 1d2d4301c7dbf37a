//! The instructions that move bytes out of the CPU's caches.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;

pub use arch::prefetch;
pub(crate) use arch::{Cpu, fence};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_streamed_copy_is_exact_at_every_alignment_with_every_instruction() {
        let source: Vec<u8> = (1..=255).collect();
        for cpu in Cpu::supported() {
            for start in 0..130 {
                for len in [0, 1, 8, 63, 64, 65, 128, 255] {
                    let mut actual = [0u8; 512];
                    // SAFETY: `start + len` is at most 384, inside `actual`.
                    unsafe { cpu.stream(actual.as_mut_ptr().add(start), &source[..len]) };
                    fence();
                    let mut expected = [0u8; 512];
                    expected[start..start + len].copy_from_slice(&source[..len]);
                    assert_eq!(actual, expected, "{cpu:?}, {len} bytes at {start}");
                }
            }
        }
    }
}
