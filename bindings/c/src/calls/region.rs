//! Regions of the module's pools.

use std::ffi::{c_int, c_uint, c_void};
use std::io::{self, ErrorKind};
use std::os::fd::IntoRawFd;

use pvmem::RegionOptions;

use crate::args::{self, Out, Text};
use crate::boundary::boundary;
use crate::error::{Code, Error, Result};
use crate::flags::{CREATE_NEW, NO_CREATE, READ_ONLY};

const PERSIST: c_uint = 0x1000;
const NOPERSIST: c_uint = 0x2000;
const RESERVE: c_uint = 0x4000;

fn options(vmaid: u64, flags: c_uint) -> Result<RegionOptions> {
    let has = |flag| flags & flag != 0;
    let options = match flags & !(READ_ONLY | NO_CREATE | CREATE_NEW | RESERVE) {
        _ if has(NO_CREATE) && has(CREATE_NEW) => None,
        PERSIST => Some(RegionOptions::persist(vmaid)),
        NOPERSIST if vmaid == 0 && !has(NO_CREATE) => Some(RegionOptions::nopersist()),
        _ => None,
    };
    let options = options.ok_or_else(|| {
        Code::Invalid.because(format!(
            "the flags {flags:#x} name no region: give PVMEM_PERSIST, or PVMEM_NOPERSIST with a \
             vmaid of 0, and no flag that is unknown or contradicts another"
        ))
    })?;
    let options = options.read_only(has(READ_ONLY)).reserve(has(RESERVE));
    Ok(options.create(!has(NO_CREATE)).create_new(has(CREATE_NEW)))
}

fn convert(error: io::Error) -> Error {
    let code = match error.kind() {
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::AlreadyExists => Code::Exists,
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Code::Full,
        ErrorKind::InvalidInput => Code::Invalid,
        ErrorKind::InvalidData => Code::Damaged,
        ErrorKind::Unsupported => Code::Unsupported,
        ErrorKind::FileTooLarge => Code::TooLarge,
        ErrorKind::OutOfMemory => Code::NoMemory,
        _ => Code::Io,
    };
    code.because(error.to_string())
}

#[unsafe(no_mangle)]
extern "C" fn nvmmap(
    path: Text,
    vmaid: u64,
    len: usize,
    flags: c_uint,
    mapped: Out<usize>,
) -> *mut c_void {
    let mut start = std::ptr::null_mut();
    boundary(|| {
        let region = pvmem::nvmmap(path.path("path")?, len, options(vmaid, flags)?);
        let region = region.map_err(convert)?;
        if let Some(mapped) = mapped.or_null() {
            mapped.set(region.len());
        }
        start = region.into_raw().cast();
        Ok(())
    });
    start
}

#[unsafe(no_mangle)]
extern "C" fn nvmopen(path: Text, vmaid: u64, len: usize, flags: c_uint, fd: Out<c_int>) -> c_int {
    boundary(|| {
        let fd = fd.get("fd")?;
        let file = options(vmaid, flags)?.open(path.path("path")?, len).map_err(convert)?;
        fd.set(file.into_raw_fd());
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmsync(start: *const c_void, len: usize) -> c_int {
    boundary(|| {
        if start.is_null() && len > 0 {
            return Err(args::null("start"));
        }
        // SAFETY: the header asks for mapped bytes.
        unsafe { pvmem::nvmsync(start.cast(), len) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmunlink(path: Text, vmaid: u64) -> c_int {
    boundary(|| pvmem::nvmunlink(path.path("path")?, vmaid).map_err(convert))
}
