//! Errors as programs handle them.

use std::error::Error as _;
use std::io;

use pvmem::{Error, ErrorKind, Result, Store};

fn source(error: &Error) -> Option<&io::Error> {
    error.source()?.downcast_ref()
}

#[test]
fn the_source_of_a_failed_system_call_is_its_io_error() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let error = Store::open(file.path().join("store")).unwrap_err();
    assert_eq!(source(&error.clone()).unwrap().raw_os_error(), Some(libc::ENOTDIR));

    let store = Store::in_memory()?;
    let directory = std::fs::File::open(file.path().parent().unwrap())?;
    let error = store.exclusive(|tx| tx.put_stream("name", &directory, None)).unwrap_err();
    assert_eq!(source(&error).unwrap().kind(), io::ErrorKind::IsADirectory);

    let error = store.write(|_| Ok(std::fs::read(file.path().join("absent"))?)).unwrap_err();
    assert_eq!(source(&error).unwrap().kind(), io::ErrorKind::NotADirectory);
    assert!(store.write(|tx| tx.put("", "")).unwrap_err().source().is_none());
    Ok(())
}

#[test]
fn a_read_returns_the_programs_own_error() -> Result<()> {
    #[derive(Debug, PartialEq)]
    enum Own {
        Absent,
        Store(ErrorKind),
    }
    impl From<Error> for Own {
        fn from(error: Error) -> Self {
            Self::Store(error.kind())
        }
    }
    let store = Store::in_memory()?;
    store.write(|tx| tx.put("name", "value"))?;
    let len = |name| store.read_with(|tx| tx.get(name)?.map(<[u8]>::len).ok_or(Own::Absent));
    let refused = Err(Own::Store(ErrorKind::InvalidInput));
    assert_eq!(["name", "other", ""].map(len), [Ok(5), Err(Own::Absent), refused]);
    Ok(())
}
