//! x86-64 with AVX-512 and `VPCLMULQDQ`: the remainder of up to 8 KiB, a line at a time.
//!
//! Each word is multiplied by the power of x for its distance from the end, so no step waits for
//! another. The library chains its steps, and takes longer to join the chains than a commit has bytes.

use std::arch::x86_64::*;
use std::sync::LazyLock;

use super::{POLYNOMIAL, multiply, x86_64};

const LINE: usize = 64;
const MOST: usize = 8192;

/// For each word of a message of [`MOST`] bytes that d bits follow, x^(d − 33). The product and the
/// reduction multiply by the rest.
static KEYS: [u32; MOST / 8] = {
    let (mut keys, mut key, mut step) = ([0; MOST / 8], 1u32 << 31, 0);
    while step < 33 {
        (key, step) = (((key ^ (POLYNOMIAL * (key >> 31))) << 1) | (key >> 31), step + 1);
    }
    let (x_to_the_64, mut word) = (multiply(POLYNOMIAL, POLYNOMIAL), keys.len());
    while word > 0 {
        word -= 1;
        (keys[word], key) = (key, multiply(key, x_to_the_64));
    }
    keys
};

/// Whether this processor can, and this way is the quickest for `len` bytes.
#[inline(always)]
pub(super) fn takes(len: usize) -> bool {
    static BELOW: LazyLock<usize> = LazyLock::new(|| {
        let is_wide =
            is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("vpclmulqdq");
        usize::from(is_wide && x86_64::is_present()) * (MOST + 1 - LINE)
    });
    len.wrapping_sub(LINE) < *BELOW
}

/// The remainder of `len` bytes, of which `line` gives those at an offset.
#[inline]
#[target_feature(enable = "avx512vbmi2,vpclmulqdq,sse4.2,pclmulqdq")]
fn remainder(len: usize, line: impl Fn(usize) -> __m512i) -> u32 {
    let lines = len.div_ceil(LINE);
    let keys = &KEYS.as_chunks::<{ LINE / 8 }>().0[MOST / LINE - lines..];
    let add = |sum, words, keys: &[u32; LINE / 8]| {
        let keys = _mm512_cvtepu32_epi64(bytemuck::cast(*keys));
        let low = _mm512_clmulepi64_epi128::<0x00>(words, keys);
        _mm512_ternarylogic_epi64::<0x96>(sum, low, _mm512_clmulepi64_epi128::<0x11>(words, keys))
    };
    // Zeros before a message change nothing, so the first line is the partial one.
    let zeros = lines * LINE - len;
    let first = _mm512_maskz_expand_epi8(u64::MAX << zeros, line(0));
    let (mut sum, mut at) = (add(_mm512_setzero_si512(), first, &keys[0]), LINE - zeros);
    for keys in &keys[1..] {
        (sum, at) = (add(sum, line(at), keys), at + LINE);
    }
    let half = _mm256_xor_si256(_mm512_castsi512_si256(sum), _mm512_extracti64x4_epi64::<1>(sum));
    let sum = _mm_xor_si128(_mm256_castsi256_si128(half), _mm256_extracti128_si256::<1>(half));
    let first = _mm_crc32_u64(0, _mm_cvtsi128_si64(sum) as u64);
    _mm_crc32_u64(first, _mm_extract_epi64::<1>(sum) as u64) as u32
}

/// # Safety
/// `bytes` has a line from `at` on.
#[inline(always)]
unsafe fn line(bytes: &[u8], at: usize) -> __m512i {
    // SAFETY: the caller's promise.
    unsafe { bytes.as_ptr().add(at).cast::<__m512i>().read_unaligned() }
}

/// As [`super::crc`].
///
/// # Safety
/// This [takes] the length.
#[target_feature(enable = "avx512vbmi2,vpclmulqdq,sse4.2,pclmulqdq")]
pub(super) unsafe fn crc(bytes: &[u8]) -> u32 {
    // SAFETY: `remainder` asks only for lines below the length, which is at least one.
    let own = remainder(bytes.len(), |at| unsafe { line(bytes, at) });
    !(own ^ x86_64::advance(u32::MAX, bytes.len() as u64))
}

/// As [`super::difference`].
///
/// # Safety
/// Both have one length, which this [takes].
#[target_feature(enable = "avx512vbmi2,vpclmulqdq,sse4.2,pclmulqdq")]
pub(super) unsafe fn difference(old: &[u8], new: &[u8], tail: u64) -> u32 {
    // SAFETY: as above.
    let both = |at| unsafe { _mm512_xor_si512(line(old, at), line(new, at)) };
    let remainder = remainder(old.len(), both);
    if tail == 0 { remainder } else { x86_64::advance(remainder, tail) }
}
