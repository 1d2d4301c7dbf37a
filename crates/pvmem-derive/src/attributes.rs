//! Reads `#[repr]` and `#[persist]`.

use syn::punctuated::Punctuated;
use syn::{Attribute, Ident, LitStr, Meta, Result, Token};

/// The words inside every `#[repr(..)]`, without their arguments.
pub fn reprs(attributes: &[Attribute]) -> Result<Vec<Ident>> {
    let mut words = Vec::new();
    for attribute in attributes.iter().filter(|a| a.path().is_ident("repr")) {
        let list = attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?;
        words.extend(list.iter().filter_map(|meta| meta.path().get_ident().cloned()));
    }
    Ok(words)
}

/// The name under which a field or variant enters the fingerprint.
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
