//! Gives this allocator to a plug-in that is opened with `RTLD_DEEPBIND`.
//!
//! Such a plug-in looks in its own libraries first, and so finds glibc's `free`, which it then calls
//! on blocks from here. Dropping the flag would change what else it finds. So in this process the
//! entries of glibc's table of symbols are made to lead here.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{ptr, slice};

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};

// The tags of the dynamic section.
const STRINGS: u64 = 5;
const SYMBOLS: u64 = 6;
const GNU_HASH: u64 = 0x6fff_fef5;

/// There is one thread.
pub fn redirect_glibc() {
    // SAFETY: the callback takes no data.
    unsafe { libc::dl_iterate_phdr(Some(if_glibc), ptr::null_mut()) };
}

unsafe extern "C" fn if_glibc(info: *mut dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
    // SAFETY: the loader describes a library, with its name and its segments.
    unsafe {
        let info = &*info;
        let is_glibc = CStr::from_ptr(info.dlpi_name).to_bytes().ends_with(b"/libc.so.6");
        if is_glibc {
            redirect(info.dlpi_addr, slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()));
        }
        is_glibc.into()
    }
}

/// # Safety
/// A library with these segments is loaded at `base`.
unsafe fn redirect(base: u64, segments: &[Elf64_Phdr]) -> Option<()> {
    let at = |address: u64| ptr::with_exposed_provenance_mut::<c_void>(address as usize);
    let dynamic = segments.iter().find(|it| it.p_type == libc::PT_DYNAMIC)?;
    // SAFETY: the tables are the loader's own, and it has made their addresses absolute. Each new
    // value is a function with the signature of the old.
    unsafe {
        let entries = at(base + dynamic.p_vaddr).cast::<[u64; 2]>();
        let entries = slice::from_raw_parts(entries, dynamic.p_memsz as usize / 16);
        let table =
            |tag| entries.iter().find(|it| it[0] == tag && it[1] >= base).map(|it| at(it[1]));
        let (names, symbols) = (table(STRINGS)?.cast::<c_char>(), table(SYMBOLS)?);
        let count = count_symbols(table(GNU_HASH)?.cast());

        let offset = symbols.addr() as u64 - base;
        let holds_them = |it: &&Elf64_Phdr| {
            it.p_type == libc::PT_LOAD && offset.wrapping_sub(it.p_vaddr) < it.p_memsz
        };
        let flags = segments.iter().find(holds_them)?.p_flags;
        let allows = |flag, access| if flags & flag != 0 { access } else { 0 };
        let usual = libc::PROT_READ
            | allows(libc::PF_W, libc::PROT_WRITE)
            | allows(libc::PF_X, libc::PROT_EXEC);
        let before = symbols.addr() % crate::page_size();
        let (pages, len) = (symbols.byte_sub(before), before + count * size_of::<Elf64_Sym>());

        (libc::mprotect(pages, len, usual | libc::PROT_WRITE) == 0).then_some(())?;
        for symbol in (0..count).map(|index| symbols.cast::<Elf64_Sym>().add(index)) {
            let name = CStr::from_ptr(names.add((*symbol).st_name as usize));
            if let Some(ours) = own(name.to_bytes()) {
                (*symbol).st_value = (ours.addr() as u64).wrapping_sub(base);
            }
        }
        libc::mprotect(pages, len, usual);
    }
    Some(())
}

/// This library's function of that name.
fn own(name: &[u8]) -> Option<*const ()> {
    Some(match name {
        b"malloc" => crate::malloc as _,
        b"calloc" => crate::calloc as _,
        b"realloc" => crate::realloc as _,
        b"free" => crate::free as _,
        b"malloc_usable_size" => crate::malloc_usable_size as _,
        b"aligned_alloc" => crate::aligned_alloc as _,
        b"memalign" => crate::memalign as _,
        b"posix_memalign" => crate::posix_memalign as _,
        b"valloc" => crate::valloc as _,
        b"pvalloc" => crate::pvalloc as _,
        _ => return None,
    })
}

/// The table of symbols has no stated length, but ends with the last chain of its hash table.
///
/// # Safety
/// `table` is a GNU hash table.
unsafe fn count_symbols(table: *const u32) -> usize {
    // SAFETY: its header gives the lengths of its filter and its buckets, and each chain has an end.
    unsafe {
        let [buckets, first, filter] = [0, 1, 2].map(|field| *table.add(field) as usize);
        let buckets = slice::from_raw_parts(table.add(4 + 2 * filter), buckets);
        let (chains, mut last) = (buckets.as_ptr_range().end, first);
        last = buckets.iter().map(|&start| start as usize).fold(last, usize::max);
        while *chains.add(last - first) & 1 == 0 {
            last += 1;
        }
        last + 1
    }
}
