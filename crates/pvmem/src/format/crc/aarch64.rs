//! aarch64: `CRC32C` and `PMULL`.

use std::arch::aarch64::{__crc32cb, __crc32cd, __crc32cw, vmull_p64};
use std::arch::is_aarch64_feature_detected;

#[inline]
pub(super) fn is_present() -> bool {
    is_aarch64_feature_detected!("crc") && is_aarch64_feature_detected!("aes")
}

#[target_feature(enable = "crc,aes")]
pub(super) fn advance(remainder: u32, bytes: u64) -> u32 {
    let multiply = |left: u32, right: u32| {
        let product = (vmull_p64(left.into(), right.into()) as u64) << 1;
        __crc32cw(0, product as u32) ^ (product >> 32) as u32
    };
    super::advance_with(multiply, remainder, bytes)
}

#[target_feature(enable = "crc,aes")]
pub(super) fn difference(old: &[u8], new: &[u8], tail: u64) -> u32 {
    let steps = (|sum, word| __crc32cd(sum, word), |sum, byte| __crc32cb(sum, byte));
    advance(super::remainder_with(steps, old, new), tail)
}
