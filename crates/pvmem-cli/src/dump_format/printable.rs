//! The printable form: ASCII as it is, and any other byte as a backslash and two hex digits.
//!
//! LMDB has two dialects, and a dump does not say which it is in. Until 0.9.24, `mdb_dump` wrote a
//! backslash as it is, and `mdb_load` misread a doubled one that followed another escape. Since 0.9.25
//! a backslash is doubled. Every version reads `\5c` correctly, so that is what is written here.

/// How a printable dump holds a backslash.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Backslash {
    /// As it is, as mdb_dump 0.9.24 and earlier write it
    Single,
    /// Twice, as mdb_dump 0.9.25 and later write it
    Doubled,
}

fn is_printable(byte: u8) -> bool {
    matches!(byte, b' '..=b'~')
}

/// Adds `bytes` to `text`. A last space is escaped too, since editors remove it.
pub fn encode(bytes: &[u8], text: &mut Vec<u8>) {
    for (index, &byte) in bytes.iter().enumerate() {
        if is_printable(byte) && byte != b'\\' && (byte != b' ' || index + 1 < bytes.len()) {
            text.push(byte);
        } else {
            let mut escape = [b'\\'; 3];
            hex::encode_to_slice([byte], &mut escape[1..]).expect("a byte is two digits");
            text.extend(escape);
        }
    }
}

/// Adds what `text` stands for to `bytes`, and fails at a backslash that `dialect` does not allow.
/// With no dialect, it allows only what `mdb_dump` writes in both.
pub fn decode(mut text: &[u8], dialect: Option<Backslash>, bytes: &mut Vec<u8>) -> Option<()> {
    while let Some(at) = text.iter().position(|&byte| byte == b'\\') {
        bytes.extend_from_slice(&text[..at]);
        let rest = &text[at + 1..];
        let digits = rest.get(..2).unwrap_or_default();
        let escaped = <[u8; 1] as hex::FromHex>::from_hex(digits).ok().map(|[byte]| byte);
        let is_upper = digits.iter().any(u8::is_ascii_uppercase);
        let (byte, len) = match (dialect, escaped) {
            (Some(Backslash::Doubled), Some(byte)) => (byte, 2),
            (Some(Backslash::Doubled), None) if rest.starts_with(b"\\") => (b'\\', 1),
            (Some(Backslash::Single), Some(byte)) if !is_printable(byte) && !is_upper => (byte, 2),
            (Some(Backslash::Single), _) => (b'\\', 0),
            (None, Some(byte)) if !is_printable(byte) => (byte, 2),
            _ => return None,
        };
        bytes.push(byte);
        text = &rest[len..];
    }
    bytes.extend_from_slice(text);
    Some(())
}
