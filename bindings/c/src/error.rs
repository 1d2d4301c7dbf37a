//! Error codes and messages.

use std::any::Any;
use std::ffi::{CStr, CString, c_int};

pub use pvmem::__shared::quoted;
use pvmem::ErrorKind;

macro_rules! codes {
    ($($variant:ident = $value:literal $name:literal,)*) => {
        /// The `PVMEM_E*` codes. Their values never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($variant = $value,)* }

        /// The name of a code in the header.
        pub fn name_of(code: c_int) -> &'static CStr {
            match code {
                0 => c"PVMEM_OK",
                $($value => $name,)*
                _ => c"PVMEM_EUNKNOWN",
            }
        }
    };
}

codes! {
    NotFound = -1 c"PVMEM_ENOTFOUND",
    Exists = -2 c"PVMEM_EEXIST",
    NotAStore = -3 c"PVMEM_ENOTSTORE",
    Truncated = -4 c"PVMEM_ETRUNCATED",
    Newer = -5 c"PVMEM_ENEWER",
    Damaged = -6 c"PVMEM_EDAMAGED",
    InUse = -7 c"PVMEM_EINUSE",
    Full = -8 c"PVMEM_EFULL",
    Conflict = -9 c"PVMEM_ECONFLICT",
    BadRef = -10 c"PVMEM_EBADREF",
    Range = -11 c"PVMEM_ERANGE",
    Type = -12 c"PVMEM_ETYPE",
    Invalid = -13 c"PVMEM_EINVAL",
    TooLarge = -14 c"PVMEM_ETOOLARGE",
    ReadOnly = -15 c"PVMEM_EREADONLY",
    Protected = -16 c"PVMEM_EPROTECTED",
    Nested = -17 c"PVMEM_ENESTED",
    Forked = -18 c"PVMEM_EFORKED",
    Unsupported = -19 c"PVMEM_EUNSUPPORTED",
    Io = -20 c"PVMEM_EIO",
    Failed = -21 c"PVMEM_EFAILED",
    Handle = -22 c"PVMEM_EHANDLE",
    Thread = -23 c"PVMEM_ETHREAD",
    Busy = -24 c"PVMEM_EBUSY",
    NoMemory = -25 c"PVMEM_ENOMEM",
    Stray = -26 c"PVMEM_ESTRAY",
    Internal = -27 c"PVMEM_EINTERNAL",
    Stale = -28 c"PVMEM_ESTALE",
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A code and its message, boxed so that a result fits in registers.
#[derive(Debug)]
pub struct Error(Box<(Code, CString)>);

impl Code {
    #[cold]
    pub fn because(self, message: impl Into<String>) -> Error {
        Error(Box::new((self, c_string(message.into()))))
    }
}

impl Error {
    pub fn code(&self) -> Code {
        self.0.0
    }

    pub fn with_code(mut self, code: Code) -> Self {
        self.0.0 = code;
        self
    }

    pub fn message(&self) -> &CStr {
        &self.0.1
    }

    pub fn no_object(name: &[u8]) -> Self {
        Code::NotFound.because(format!("there is no object named {}", quoted(name)))
    }

    pub fn inherited() -> Self {
        Code::Forked
            .because("the handle was made before a fork; a child must open the store itself")
    }

    #[cold]
    pub fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Code::Internal.because(format!("a bug in libpvmem: {text}"))
    }
}

impl From<pvmem::Error> for Error {
    #[cold]
    fn from(error: pvmem::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::NotFound => Code::NotFound,
            ErrorKind::Exists => Code::Exists,
            ErrorKind::NotAStore => Code::NotAStore,
            ErrorKind::Truncated => Code::Truncated,
            ErrorKind::NewerFormat => Code::Newer,
            ErrorKind::Damaged => Code::Damaged,
            ErrorKind::InUse => Code::InUse,
            ErrorKind::Full => Code::Full,
            ErrorKind::Conflict => Code::Conflict,
            ErrorKind::BadRef => Code::BadRef,
            ErrorKind::OutOfRange => Code::Range,
            ErrorKind::WrongType => Code::Type,
            ErrorKind::InvalidInput => Code::Invalid,
            ErrorKind::TooLarge => Code::TooLarge,
            ErrorKind::ReadOnly => Code::ReadOnly,
            ErrorKind::Protected => Code::Protected,
            ErrorKind::Nested => Code::Nested,
            ErrorKind::Forked => Code::Forked,
            ErrorKind::Unsupported => Code::Unsupported,
            ErrorKind::Io => Code::Io,
            ErrorKind::Failed => Code::Failed,
            _ => Code::Internal,
        };
        code.because(match error.help() {
            Some(help) => format!("{error}; {help}"),
            None => error.to_string(),
        })
    }
}

/// `text` for C, without any NUL that a damaged store put in it.
pub fn c_string(text: impl Into<Vec<u8>>) -> CString {
    let mut text = text.into();
    text.retain(|&byte| byte != 0);
    CString::new(text).unwrap_or_default()
}
