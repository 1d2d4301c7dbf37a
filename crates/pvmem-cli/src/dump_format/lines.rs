//! The numbered lines of a dump.

use std::fmt::Display;
use std::io::{BufRead, Read};

use pvmem::{Error, ErrorKind, Result};

use crate::report::Context;

/// Only a value's line can be longer than this.
pub const SHORT: u64 = 64 << 10;

/// Lines that end in LF or CRLF, one at a time.
pub struct Lines<R> {
    input: R,
    /// What messages call the input.
    pub label: String,
    /// Of the present line, from 1.
    pub number: u64,
    /// The present line, without its end.
    pub text: Vec<u8>,
    /// Whether it had an end.
    pub is_whole: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R, label: String) -> Self {
        Self { input, label, number: 0, text: Vec::new(), is_whole: true }
    }

    /// Moves to the next line, which must be shorter than `limit`. Says whether there is one.
    pub fn advance(&mut self, limit: u64) -> Result<bool> {
        self.text.clear();
        let read = (&mut self.input).take(limit).read_until(b'\n', &mut self.text);
        let len = read.cannot("read", &self.label)? as u64;
        self.number += u64::from(len > 0);
        self.is_whole = self.text.pop_if(|last| *last == b'\n').is_some();
        if len == limit && !self.is_whole {
            return Err(self.error("the line is too long for a header or a key"));
        }
        while self.text.pop_if(|last| *last == b'\r').is_some() {}
        Ok(len > 0)
    }

    /// Whether the present line is `word`, but for case and the spaces after it.
    pub fn is(&self, word: &str) -> bool {
        self.text.trim_ascii_end().eq_ignore_ascii_case(word.as_bytes())
    }

    /// `message`, about the line `number`.
    pub fn at(&self, number: u64, message: impl Display) -> String {
        format!("{}, line {number}: {message}", self.label)
    }

    /// An error in the present line.
    pub fn error(&self, cause: impl Display) -> Error {
        Error::new(ErrorKind::InvalidInput, self.at(self.number, cause))
    }

    /// The error for an input that ends too soon.
    pub fn truncated(&self, missing: &str) -> Error {
        self.error(format_args!("the dump is truncated: it ends before {missing}"))
            .with_help("see whether the command that wrote it failed")
    }
}
