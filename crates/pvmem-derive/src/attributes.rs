//! Reads `#[repr]` and `#[persist]`.

use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Ident, LitInt, LitStr, Meta, Result, Token};

const INTEGERS: [&str; 8] = ["u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"];

/// What a type's `#[repr(..)]` say.
#[derive(Default)]
pub struct Repr {
    /// `C` or `transparent`: the compiler keeps the fields in order.
    pub is_ordered: bool,
    pub integer: Option<Ident>,
    pub align: Option<usize>,
}

pub fn repr(attributes: &[Attribute]) -> Result<Repr> {
    let mut repr = Repr::default();
    for attribute in attributes.iter().filter(|a| a.path().is_ident("repr")) {
        for meta in attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)? {
            let Some(word) = meta.path().get_ident() else { continue };
            if word == "packed" {
                return Err(Error::new_spanned(word, "a packed struct cannot be stored"));
            } else if word == "align" {
                let align: usize = meta.require_list()?.parse_args::<LitInt>()?.base10_parse()?;
                if align > 16 {
                    return Err(Error::new_spanned(meta, "a store aligns to at most 16 bytes"));
                }
                repr.align = repr.align.max(Some(align));
            } else if INTEGERS.iter().any(|integer| word == integer) {
                repr.integer = Some(word.clone());
            }
            repr.is_ordered |= word == "C" || word == "transparent";
        }
    }
    Ok(repr)
}

/// The name under which a field or variant is stored.
pub fn stored_name(attributes: &[Attribute], mut name: String) -> Result<String> {
    for attribute in attributes.iter().filter(|a| a.path().is_ident("persist")) {
        attribute.parse_nested_meta(|meta| {
            if !meta.path.is_ident("name") {
                return Err(meta.error("expected `name = \"...\"`"));
            }
            name = meta.value()?.parse::<LitStr>()?.value();
            Ok(())
        })?;
    }
    Ok(name)
}
