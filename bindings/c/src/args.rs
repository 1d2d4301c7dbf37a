//! The pointers that C passes.
//!
//! Rust cannot construct these types, except as null, so each value came with the arguments of an
//! exported function, and the header's contract holds for it: it is null or valid, for the length of
//! the call.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use crate::error::{Code, Error, Result};

#[cold]
pub fn null(argument: &str) -> Error {
    Code::Invalid.because(format!("the argument `{argument}` is NULL"))
}

/// `off..off + len`.
#[inline]
pub fn range(off: usize, len: usize) -> Result<Range<usize>> {
    #[cold]
    fn overflow(off: usize, len: usize) -> Error {
        Code::Range.because(format!("{len} bytes at offset {off} are past the end of any object"))
    }
    Ok(off..off.checked_add(len).ok_or_else(|| overflow(off, len))?)
}

/// A `const char *`.
#[derive(Default)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    #[inline]
    pub fn or_null(&self) -> Option<&[u8]> {
        // SAFETY: a string that is not null ends with a NUL.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    #[inline]
    pub fn get(&self, argument: &str) -> Result<&[u8]> {
        self.or_null().ok_or_else(|| null(argument))
    }

    pub fn path(&self, argument: &str) -> Result<&Path> {
        Ok(OsStr::from_bytes(self.get(argument)?).as_ref())
    }
}

/// A `const void *` whose length is another argument.
#[repr(transparent)]
pub struct Data(*const c_void);

impl Data {
    /// # Safety
    /// `len` is the length that C passed with this pointer.
    #[inline]
    pub unsafe fn get(&self, len: usize) -> Result<&[u8]> {
        // SAFETY: the caller's promise.
        unsafe { self.named("data", len) }
    }

    /// As [`Data::get`], for an argument with another name than `data`.
    ///
    /// # Safety
    /// The same.
    #[inline]
    pub unsafe fn named(&self, argument: &str, len: usize) -> Result<&[u8]> {
        if len == 0 {
            Ok(&[])
        } else if self.0.is_null() {
            Err(null(argument))
        } else if len as u64 > pvmem::MAX_OBJECT_SIZE {
            Err(too_large(len))
        } else {
            // SAFETY: the caller's promise.
            Ok(unsafe { std::slice::from_raw_parts(self.0.cast(), len) })
        }
    }
}

#[cold]
pub fn too_large(len: usize) -> Error {
    let most = pvmem::MAX_OBJECT_SIZE;
    Code::TooLarge.because(format!("{len} bytes is too large: an object holds at most {most}"))
}

/// A `T *` for a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

/// An [`Out`] that is not null. Taking it before the work means that a null changes nothing.
pub struct Place<T>(NonNull<T>);

impl<T> Out<T> {
    #[inline]
    pub fn or_null(&self) -> Option<Place<T>> {
        NonNull::new(self.0).map(Place)
    }

    #[inline]
    pub fn get(&self, argument: &str) -> Result<Place<T>> {
        self.or_null().ok_or_else(|| null(argument))
    }
}

impl<T> Place<T> {
    #[inline]
    pub fn set(&self, value: T) {
        // SAFETY: the pointer is valid. It may be to a field of a packed struct.
        unsafe { self.0.write_unaligned(value) }
    }
}

impl Place<c_char> {
    /// Copies `text` and a NUL.
    ///
    /// # Safety
    /// `capacity` is the length that C passed with this pointer.
    pub unsafe fn set_text(&self, text: &[u8], capacity: usize) -> Result<()> {
        if text.len() >= capacity {
            let needed = text.len() + 1;
            return Err(Code::Range
                .because(format!("the name needs {needed} bytes, and the buffer has {capacity}")));
        }
        // SAFETY: the buffer has room for both.
        unsafe {
            self.0.as_ptr().copy_from(text.as_ptr().cast(), text.len());
            self.0.add(text.len()).write(0);
        }
        Ok(())
    }
}

/// A struct that starts with its size, and gains fields at its end.
///
/// # Safety
/// It is `repr(C)`, starts with a `usize`, and holds only numbers and this module's pointers, with
/// no padding.
pub unsafe trait Extensible: Default {
    /// Its name in the header.
    const NAME: &str;
    /// Its size in the first release that had it.
    const FIRST_SIZE: usize;
}

/// A pointer to a [`Extensible`] struct from any version of the header.
#[derive(Default)]
#[repr(transparent)]
pub struct Versioned<T>(*mut T);

impl<T: Extensible> Versioned<T> {
    /// No struct will grow this far, so a larger size was never initialized.
    const LARGEST: usize = 4096;

    fn size(&self) -> Result<usize> {
        // SAFETY: every version starts with its size.
        let size = *unsafe { self.0.cast::<usize>().as_ref() }.ok_or_else(|| null("out"))?;
        if !(T::FIRST_SIZE..=Self::LARGEST).contains(&size) {
            let (name, init) = (T::NAME, T::NAME.to_uppercase());
            return Err(Code::Invalid
                .because(format!("{size} is not the size of a {name}; start from {init}_INIT")));
        }
        Ok(size)
    }

    pub fn or_null(&self) -> Option<&Self> {
        (!self.0.is_null()).then_some(self)
    }

    /// The caller's fields, with zeros for those that it lacks, or for all if it is null.
    pub fn read(&self) -> Result<T> {
        let mut value = T::default();
        if self.0.is_null() {
            return Ok(value);
        }
        // SAFETY: the caller's struct is as long as it says.
        let bytes = unsafe { std::slice::from_raw_parts(self.0.cast::<u8>(), self.size()?) };
        let (known, newer) = bytes.split_at(bytes.len().min(size_of::<T>()));
        if newer.iter().any(|&byte| byte != 0) {
            let (name, version) = (T::NAME, env!("CARGO_PKG_VERSION"));
            return Err(Code::Unsupported
                .because(format!("the {name} sets a field that libpvmem {version} lacks")));
        }
        // SAFETY: `known` is no longer than a `T`, for which any bytes are valid.
        unsafe { (&raw mut value).cast::<u8>().copy_from(known.as_ptr(), known.len()) };
        Ok(value)
    }

    /// Fills the fields that the caller has, with zeros for those that this version lacks.
    pub fn fill(&self, make: impl FnOnce() -> Result<T>) -> Result<()> {
        let (size, to) = (self.size()?, self.0.cast::<u8>());
        let value = make()?;
        // SAFETY: the caller's struct is as long as it says, and a `T` has no padding.
        unsafe {
            to.write_bytes(0, size);
            to.copy_from((&raw const value).cast(), size.min(size_of::<T>()));
            to.cast::<usize>().write(size);
        }
        Ok(())
    }
}
