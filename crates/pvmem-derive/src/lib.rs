//! `#[derive(Persist)]`. Use it through the `pvmem` crate, which documents it.

mod attributes;
mod enums;
mod fields;
mod structs;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Result, parse_macro_input, parse_quote};

/// Implements `Persist` for a struct or an enum whose fields all do.
///
/// `#[persist(name = "old")]` on a renamed field or variant keeps the type's fingerprint.
#[proc_macro_derive(Persist, attributes(persist))]
pub fn derive_persist(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    if let Some(lifetime) = input.generics.lifetimes().next() {
        return Err(Error::new_spanned(lifetime, "a stored type cannot borrow: use `pvmem::Ref`"));
    }
    if let Some(attribute) = input.attrs.iter().find(|a| a.path().is_ident("persist")) {
        return Err(Error::new_spanned(attribute, "`persist` belongs on a field or a variant"));
    }
    let repr = attributes::repr(&input.attrs)?;
    let items = match &input.data {
        Data::Struct(data) => structs::items(&input, &repr, data)?,
        Data::Enum(data) => enums::items(name, &repr, data)?,
        Data::Union(_) => return Err(Error::new_spanned(name, "a union cannot be stored")),
    };

    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::pvmem::Persist));
    }
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::pvmem::Persist for #name #arguments #bounds { #items }
        #[automatically_derived]
        impl #parameters ::pvmem::__derive::NotTuple for #name #arguments #bounds {}
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_names_its_cause() {
        let cases = [
            ("#[repr(C, align(32))] struct A { x: u8 }", "at most 16"),
            ("#[repr(C, packed)] struct A { x: u8 }", "packed"),
            ("#[repr(C, packed(2))] struct A { x: u8 }", "packed"),
            ("#[repr(C)] struct A<'a> { x: &'a u8 }", "cannot borrow"),
            ("#[repr(C)] union A { x: u8 }", "union"),
            ("#[repr(u8)] enum A {}", "needs a variant"),
            ("#[repr(C)] struct A { #[persist(skip)] x: u8 }", "expected `name"),
            ("#[repr(C)] #[persist(name = \"B\")] struct A { x: u8 }", "on a field"),
        ];
        for (source, cause) in cases {
            let error = expand(syn::parse_str(source).unwrap()).unwrap_err().to_string();
            assert!(error.contains(cause), "{source}: {error}");
        }
    }
}
