//! x86-64: `CRC32` and `PCLMULQDQ`.

use std::arch::x86_64::{
    _mm_clmulepi64_si128, _mm_crc32_u8, _mm_crc32_u32, _mm_crc32_u64, _mm_cvtsi32_si128,
    _mm_cvtsi128_si64,
};
use std::sync::LazyLock;

#[inline]
pub(super) fn is_present() -> bool {
    static IS_PRESENT: LazyLock<bool> = LazyLock::new(|| {
        is_x86_feature_detected!("sse4.2") && is_x86_feature_detected!("pclmulqdq")
    });
    *IS_PRESENT
}

#[inline]
#[target_feature(enable = "sse4.2,pclmulqdq")]
pub(super) fn advance(remainder: u32, bytes: u64) -> u32 {
    let multiply = |left: u32, right: u32| {
        let [left, right] = [_mm_cvtsi32_si128(left as i32), _mm_cvtsi32_si128(right as i32)];
        let product = (_mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(left, right)) as u64) << 1;
        _mm_crc32_u32(0, product as u32) ^ (product >> 32) as u32
    };
    super::advance_with(multiply, remainder, bytes)
}

#[target_feature(enable = "sse4.2,pclmulqdq")]
pub(super) fn difference(old: &[u8], new: &[u8], tail: u64) -> u32 {
    let add_word = |sum: u32, word| _mm_crc32_u64(sum.into(), word) as u32;
    let remainder =
        super::remainder_with((add_word, |sum, byte| _mm_crc32_u8(sum, byte)), old, new);
    if tail == 0 { remainder } else { advance(remainder, tail) }
}
