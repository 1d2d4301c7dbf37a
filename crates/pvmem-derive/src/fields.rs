//! The fields of a struct or of a variant, which are stored one after another.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Member, Result, Type};

use crate::attributes::stored_name;

pub struct Fields<'a> {
    pub members: Vec<Member>,
    pub types: Vec<&'a Type>,
    labels: Vec<String>,
}

impl<'a> Fields<'a> {
    pub fn new(fields: &'a syn::Fields) -> Result<Self> {
        let members: Vec<_> = fields.members().collect();
        let labels = fields.iter().zip(&members).map(|(field, member)| match member {
            Member::Named(ident) => stored_name(&field.attrs, ident.unraw().to_string()),
            Member::Unnamed(index) => stored_name(&field.attrs, index.index.to_string()),
        });
        let labels = labels.collect::<Result<_>>()?;
        Ok(Self { members, types: fields.iter().map(|field| &field.ty).collect(), labels })
    }

    /// The calls that add the fields to a `Form`.
    pub fn form(&self) -> TokenStream {
        let form = |ty: &&Type| quote_spanned!(ty.span()=> <#ty as ::pvmem::Persist>::FORM);
        let forms = self.types.iter().map(form);
        quote!(#(.then(#forms))*)
    }

    /// Their list for a description, from `__types` and the cursor `__at`.
    pub fn describe(&self) -> TokenStream {
        let Self { types, labels, .. } = self;
        quote!(::std::vec![#(__types.member::<#types>(#labels, &mut __at)),*])
    }

    /// The arm of a `match self` that runs `first`, and then writes the fields of `path` to `__to`.
    pub fn encode(&self, path: TokenStream, first: TokenStream) -> TokenStream {
        let Self { members, types, .. } = self;
        let names: Vec<_> = (0..members.len()).map(|n| format_ident!("__field{n}")).collect();
        quote!(#path { #(#members: #names),* } => { #first #(__to.put::<#types>(#names);)* })
    }

    /// A `path` whose fields come from `__from`.
    pub fn decode(&self, path: TokenStream) -> TokenStream {
        let members = &self.members;
        quote!(::core::option::Option::Some(#path { #(#members: __from.take()?),* }))
    }

    /// The method `initialize`, which runs `first` and then initializes the fields.
    pub fn initialize(&self, first: TokenStream) -> TokenStream {
        let types = &self.types;
        quote! {
            fn initialize(
                __tx: &mut ::pvmem::Tx<'_>,
                __object: ::pvmem::RawRef,
                __offset: usize,
            ) -> ::pvmem::Result<()> {
                let mut __at = ::pvmem::__derive::Cursor(__offset);
                #first
                #(<#types as ::pvmem::Persist>::initialize(__tx, __object, __at.pass::<#types>())?;)*
                ::core::result::Result::Ok(())
            }
        }
    }
}
