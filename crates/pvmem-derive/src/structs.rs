//! The body of `Persist` for a struct: each item defers to the fields.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DataStruct, DeriveInput, Result};

use crate::attributes::Repr;
use crate::fields::Fields;

pub fn items(input: &DeriveInput, repr: &Repr, data: &DataStruct) -> Result<TokenStream> {
    let fields = Fields::new(&data.fields)?;
    let Fields { members, types, .. } = &fields;
    let layout = match repr.is_ordered {
        true => in_place(input, &fields),
        false => quote!(
            type Layout = ::pvmem::layout::ByValue;
        ),
    };
    let (align, form, describe) = (repr.align.unwrap_or(1), fields.form(), fields.describe());
    let (encode, decode) = (fields.encode(quote!(Self), quote!()), fields.decode(quote!(Self)));
    let initialize = fields.initialize(quote!());

    Ok(quote! {
        #layout
        const FORM: ::pvmem::__derive::Form = ::pvmem::__derive::Form::empty(#align) #form.padded();

        fn describe(__types: &mut ::pvmem::__derive::Describer) -> ::pvmem::__derive::Kind {
            let mut __at = ::pvmem::__derive::Cursor(0);
            ::pvmem::__derive::Kind::Struct(#describe)
        }

        #[inline]
        fn write_fields(&self, mut __to: ::pvmem::__derive::Writer<'_>) {
            match self { #encode }
        }

        #[inline]
        fn read_fields(mut __from: ::pvmem::__derive::Reader<'_>) -> ::core::option::Option<Self> {
            #decode
        }

        #initialize

        #[inline]
        fn locate(__search: &mut ::pvmem::__derive::Search) {
            #(__search.field::<#types>(::core::mem::offset_of!(Self, #members));)*
        }
    })
}

/// The layout of a struct whose fields the compiler keeps in order.
fn in_place(input: &DeriveInput, Fields { members, types, .. }: &Fields<'_>) -> TokenStream {
    let name = &input.ident;
    // No type can depend on the padding of a generic struct, so each instance is checked as it is lent.
    let layout = match input.generics.params.is_empty() {
        true => quote! {
            ::pvmem::__derive::LayoutIf<{ <#name as ::pvmem::Persist>::PLAIN.is_some() }>
        },
        false => quote!(::pvmem::layout::InPlace),
    };
    // `Plain::of_struct` asks for every field, and for a test of each at its own offset.
    quote! {
        type Layout = #layout;
        const PLAIN: ::core::option::Option<::pvmem::__derive::Plain<Self>> = unsafe {
            ::pvmem::__derive::Plain::of_struct(
                &[#(::pvmem::__derive::Plain::<#types>::FIELD),*],
                |__bytes| true #(&& ::pvmem::__derive::Plain::<#types>::is_at(
                    __bytes,
                    ::core::mem::offset_of!(Self, #members),
                ))*,
            )
        };
    }
}
