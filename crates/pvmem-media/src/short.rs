//! Copying a few bytes. A commit copies each edit three times, and most edits are so short that
//! calling `memcpy` costs more than the copy.

/// Returns `value`, and keeps it in `last`. If it is the same again, the processor goes on with it while
/// it is still on its way from memory.
#[inline(always)]
pub fn foresee(last: &mut u64, value: u64) -> u64 {
    if *last != value {
        // SAFETY: it is a reference. A plain store would be made without the branch.
        unsafe { std::ptr::from_mut(last).write_volatile(value) };
    }
    // SAFETY: as above. A plain read would be replaced with the value.
    unsafe { std::ptr::from_ref(last).read_volatile() }
}

/// As [`std::ptr::copy_nonoverlapping`].
///
/// # Safety
/// As that.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    /// The first and the last `N` bytes, which are all of them.
    #[inline(always)]
    unsafe fn ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: `len` is at least `N`.
        unsafe {
            to.copy_from_nonoverlapping(from, N);
            to.add(len - N).copy_from_nonoverlapping(from.add(len - N), N);
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            8..16 => ends::<8>(from, to, len),
            16..32 => ends::<16>(from, to, len),
            32..=64 => ends::<32>(from, to, len),
            4 => to.copy_from_nonoverlapping(from, 4),
            _ => to.copy_from_nonoverlapping(from, len),
        }
    }
}

/// As [`Vec::extend_from_slice`] of each of `fields`, whose lengths are constants, and then of `bytes`.
#[inline(always)]
pub fn extend_after<const N: usize>(to: &mut Vec<u8>, fields: [&[u8]; N], bytes: &[u8]) {
    let len = fields.iter().map(|field| field.len()).sum::<usize>() + bytes.len();
    to.reserve(len);
    // SAFETY: the bytes fill the room that was just reserved, before anything can read them.
    unsafe {
        let mut next = to.as_mut_ptr().add(to.len());
        for field in fields {
            next.copy_from_nonoverlapping(field.as_ptr(), field.len());
            next = next.add(field.len());
        }
        to.set_len(to.len() + len);
        copy(bytes.as_ptr(), next, bytes.len());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_copies_its_bytes_and_no_others() {
        let from: Vec<u8> = (1..=100).collect();
        for len in 0..from.len() {
            let mut to = [0; 100];
            // SAFETY: both have more than `len` bytes.
            unsafe { super::copy(from.as_ptr(), to.as_mut_ptr(), len) };
            assert_eq!(to.to_vec(), [&from[..len], &[0; 100][len..]].concat());
        }
    }
}
