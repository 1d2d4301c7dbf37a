//! `pvmem show`.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;

use pvmem::__shared::{Event, walk_root};
use pvmem::{ErrorKind, Result};

use crate::output::{self, STDOUT};
use crate::report::Context;
use crate::store::StoreArgs;

/// Print a root, and all that it leads to, as one line of JSON
///
/// It streams, so the data can be larger than memory. An object that several references lead to is
/// printed once, with an "$id", and after that as a "$ref".
///
/// A root with no description of its type is refused. If the command meets damage, it stops there
/// and fails.
///
/// Numbers and bools are themselves, or "NaN", "inf" or "-inf". A String, a char and a Uuid are
/// strings. An array, a Vec, a tuple and a key of bytes are arrays. A struct is an object, but one
/// with a single unnamed field is that field. An enum is "Variant" or {"Variant": FIELDS}. An
/// Option is null or its value, and a type that has no bytes is null. A map is an object if its
/// keys are str, and otherwise an array of [KEY, VALUE].
///
/// A Ref is null, or {"$id": ID, "$value": VALUE} the first time and {"$ref": ID} after that. The
/// root's ID is "root". A collection of collections that was shown before is {"$ref": ID} too. A
/// reference or a collection that was freed is {"$stale": ID}, and a RawRef is {"$raw": ID}.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The root's name
    root: OsString,
}

pub fn run(Args { store, root }: &Args) -> Result<()> {
    let mut json = Json { out: BufWriter::new(output::stdout(&store.path)?), needs_comma: false };
    store.read(|_, tx| {
        let mut emit = |event: Event<'_>| json.write(event).cannot("write to", STDOUT);
        walk_root(tx, root.as_bytes(), &mut emit).map_err(|error| match error.kind() {
            ErrorKind::NotFound => error.with_help("`pvmem roots` lists its roots"),
            _ => error,
        })
    })?;
    json.out.write_all(b"\n").and_then(|()| json.out.flush()).cannot("write to", STDOUT)
}

struct Json<W> {
    out: W,
    needs_comma: bool,
}

impl<W: Write> Json<W> {
    fn write(&mut self, event: Event<'_>) -> io::Result<()> {
        let is_end = matches!(event, Event::EndArray | Event::EndObject);
        let is_start = matches!(event, Event::StartArray | Event::StartObject | Event::Key(_));
        if std::mem::replace(&mut self.needs_comma, !is_start) && !is_end {
            self.out.write_all(b",")?;
        }
        let out = &mut self.out;
        match event {
            Event::Null => out.write_all(b"null"),
            Event::Bool(value) => write!(out, "{value}"),
            Event::Unsigned(number) => write!(out, "{number}"),
            Event::Signed(number) => write!(out, "{number}"),
            Event::F32(number) if number.is_finite() => write!(out, "{number:?}"),
            Event::F64(number) if number.is_finite() => write!(out, "{number:?}"),
            Event::F32(number) => write!(out, "\"{number}\""),
            Event::F64(number) => write!(out, "\"{number}\""),
            Event::Text(text) => string(out, text),
            Event::Key(text) => string(out, text).and_then(|()| out.write_all(b":")),
            Event::StartArray => out.write_all(b"["),
            Event::EndArray => out.write_all(b"]"),
            Event::StartObject => out.write_all(b"{"),
            Event::EndObject => out.write_all(b"}"),
        }
    }
}

fn string(out: &mut impl Write, text: &str) -> io::Result<()> {
    // JSON lets the control characters above ASCII's through, and a terminal would obey them.
    serde_json::to_string(text)?.split_inclusive(char::is_control).try_for_each(|piece| {
        let plain = piece.trim_end_matches(char::is_control);
        out.write_all(plain.as_bytes())?;
        piece[plain.len()..].chars().try_for_each(|c| write!(out, "\\u{:04x}", u32::from(c)))
    })
}
