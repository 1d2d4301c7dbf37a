//! A tuple or an array as text: one flat JSON array of its parts.

use pvmem::__shared::Shape;
use serde_json::Value;

use super::form::{Kind, Part};

/// The stored bytes of `text`. Only a prefix may lack its last parts.
pub fn parse(part: Part, shape: &Shape, text: &[u8], is_prefix: bool) -> Option<Vec<u8>> {
    let (given, wanted) = (serde_json::from_slice::<Vec<Value>>(text).ok()?, shape.parts().len());
    (given.len() == wanted || (is_prefix && given.len() < wanted)).then_some(())?;
    let bytes = |(value, name): (Value, &str)| match (Kind::of(part, name), value) {
        (Kind::Bytes, Value::String(digits)) => hex::decode(digits).ok(),
        (Kind::Str, Value::String(text)) => Some(text.into()),
        (Kind::Scalar(parse, _), Value::String(text)) => parse(&text),
        (Kind::Scalar(parse, _), value) => parse(&value.to_string()),
        _ => None,
    };
    shape.join(&given.into_iter().zip(shape.parts()).map(bytes).collect::<Option<Vec<_>>>()?).ok()
}

/// The text of the stored `bytes`.
pub fn show(part: Part, shape: &Shape, bytes: &[u8]) -> Option<String> {
    let mut parts = Vec::new();
    shape.split(bytes, |bytes| parts.push(bytes)).then_some(())?;
    let text = |(bytes, name): (&[u8], &str)| {
        let text = match Kind::of(part, name) {
            Kind::Scalar(_, show) => show(bytes)?,
            Kind::Str => return Some(Value::from(str::from_utf8(bytes).ok()?).to_string()),
            _ => return Some(format!("\"{}\"", hex::encode(bytes))),
        };
        // JSON has no NaN and no unit, and its readers round what needs more than 64 bits.
        let is_plain = !name.ends_with("128") && serde_json::from_str::<Value>(&text).is_ok();
        Some(if is_plain { text } else { format!("\"{text}\"") })
    };
    let texts = parts.into_iter().zip(shape.parts()).map(text).collect::<Option<Vec<_>>>()?;
    Some(format!("[{}]", texts.join(",")))
}
