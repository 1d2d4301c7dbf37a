//! The body of `Persist` for an enum: a tag, and then the fields of the variant that it names.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{DataEnum, Error, Ident, Result};

use crate::attributes::{Repr, stored_name};
use crate::fields::Fields;

pub fn items(name: &Ident, repr: &Repr, data: &DataEnum) -> Result<TokenStream> {
    let variants = Vec::from_iter(&data.variants);
    if variants.is_empty() {
        return Err(Error::new_spanned(name, "a stored enum needs a variant"));
    }
    let marked = variants.iter().position(|v| v.attrs.iter().any(|a| a.path().is_ident("default")));
    let fields = variants.iter().map(|v| Fields::new(&v.fields)).collect::<Result<Vec<_>>>()?;
    let labels = (variants.iter().map(|v| stored_name(&v.attrs, v.ident.unraw().to_string())))
        .collect::<Result<Vec<_>>>()?;
    let paths = Vec::from_iter(variants.iter().map(|v| &v.ident).map(|name| quote!(Self::#name)));
    let (integer, tags) = tags(repr, data);

    // Even `A()` is not in place: `A as u8` would be its constructor's address.
    let is_in_place = repr.integer.is_some()
        && repr.align.is_none()
        && variants.iter().all(|v| matches!(v.fields, syn::Fields::Unit));
    let layout = match is_in_place {
        // `Plain::new` asks for a type with no padding, and for a test that only its values pass.
        true => quote! {
            type Layout = ::pvmem::layout::InPlace;
            const PLAIN: ::core::option::Option<::pvmem::__derive::Plain<Self>> = unsafe {
                ::pvmem::__derive::Plain::new(|__bytes| {
                    #(*__bytes == (#paths as #integer).to_ne_bytes())||*
                })
            };
        },
        false => quote!(
            type Layout = ::pvmem::layout::ByValue;
        ),
    };
    let (forms, members) = (fields.iter().map(Fields::form), fields.iter().map(Fields::describe));
    let cases = || fields.iter().zip(&paths).zip(&tags);
    let encode = cases().map(|((it, path), tag)| it.encode(path.clone(), quote!(__to.put(&#tag);)));
    let decode = cases().map(|((it, path), _)| it.decode(path.clone()));
    let first = &tags[marked.unwrap_or(0)];
    let initialize = fields[marked.unwrap_or(0)].initialize(quote! {
        ::pvmem::__derive::overwrite(__tx, __object, __at.pass::<#integer>(), &#first)?;
    });

    Ok(quote! {
        #layout
        const FORM: ::pvmem::__derive::Form = ::pvmem::__derive::Form::of_variants(&[
            #(<#integer as ::pvmem::Persist>::FORM #forms),*
        ]);

        fn describe(__types: &mut ::pvmem::__derive::Describer) -> ::pvmem::__derive::Kind {
            ::pvmem::__derive::Kind::Enum(__types.id::<#integer>(), ::std::vec![#({
                let mut __at = ::pvmem::__derive::Cursor(::core::mem::size_of::<#integer>());
                ::pvmem::__derive::Variant::new(#labels, #tags as u64, #members)
            }),*])
        }

        #[inline]
        fn write_fields(&self, mut __to: ::pvmem::__derive::Writer<'_>) {
            match self { #(#encode)* }
        }

        #[inline]
        fn read_fields(mut __from: ::pvmem::__derive::Reader<'_>) -> ::core::option::Option<Self> {
            let __tag: #integer = __from.take()?;
            #(if __tag == #tags { return #decode; })*
            ::core::option::Option::None
        }

        #initialize
    })
}

/// The type of the tag, and each variant's: its discriminant if the `repr` gives that a width, and
/// otherwise its place in the list.
fn tags(repr: &Repr, data: &DataEnum) -> (TokenStream, Vec<TokenStream>) {
    let integer = repr.integer.clone().unwrap_or_else(|| match data.variants.len() {
        ..=0x100 => format_ident!("u8"),
        0x101..=0x1_0000 => format_ident!("u16"),
        _ => format_ident!("u32"),
    });
    let integer = quote!(::core::primitive::#integer);
    let (mut base, mut base_at) = (quote!(0), 0);
    let tags = data.variants.iter().enumerate().map(|(index, variant)| {
        if let (Some((_, value)), Some(_)) = (&variant.discriminant, &repr.integer) {
            (base, base_at) = (quote!(#value), index);
        }
        let step = index - base_at;
        quote!((const { #integer::wrapping_add(#base, #step as #integer) }))
    });
    let tags = tags.collect();
    (integer, tags)
}
