//! The body of `Persist` for a struct: each item defers to the fields.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{DataStruct, Error, Ident, Member, Result};

use crate::attributes::stored_name;

pub fn items(name: &Ident, reprs: &[Ident], data: &DataStruct) -> Result<TokenStream> {
    if let Some(packed) = reprs.iter().find(|repr| *repr == "packed") {
        return Err(Error::new_spanned(packed, "a packed struct cannot be stored"));
    }
    if !reprs.iter().any(|repr| repr == "C" || repr == "transparent") {
        let message = "a stored struct needs `#[repr(C)]`, so that no compiler reorders its fields";
        return Err(Error::new_spanned(name, message));
    }

    let members: Vec<_> = data.fields.members().collect();
    let types: Vec<_> = data.fields.iter().map(|field| &field.ty).collect();
    let persist: Vec<_> =
        types.iter().map(|ty| quote_spanned!(ty.span()=> <#ty as ::pvmem::Persist>)).collect();
    let offsets: Vec<_> =
        members.iter().map(|member| quote!(::core::mem::offset_of!(Self, #member))).collect();
    let (mut labels, mut gaps) = (Vec::new(), Vec::new());
    for (field, member) in data.fields.iter().zip(&members) {
        let label = match member {
            Member::Named(ident) => ident.unraw().to_string(),
            Member::Unnamed(index) => index.index.to_string(),
        };
        gaps.push(format!(
            "`{name}` has padding before `{label}`: reorder the fields, or fill the gap with a \
             `[u8; N]` field"
        ));
        labels.push(stored_name(&field.attrs, label)?);
    }
    let tail = format!("`{name}` has padding at its end: fill it with a `[u8; N]` field");
    let aligned = format!("`{name}` is aligned to more than the 16 bytes that a store provides");
    let count = members.len() as u64;

    Ok(quote! {
        const LAYOUT: () = {
            ::core::assert!(::core::mem::align_of::<Self>() <= 16, #aligned);
            let __end = 0;
            #(
                let () = #persist::LAYOUT;
                ::core::assert!(::core::mem::size_of::<#types>() == 0 || #offsets == __end, #gaps);
                let __end = __end + ::core::mem::size_of::<#types>();
            )*
            ::core::assert!(::core::mem::size_of::<Self>() == __end, #tail);
        };
        const ANY_BITS: bool = true #(&& #persist::ANY_BITS)*;
        const OWNS: bool = false #(|| #persist::OWNS)*;
        const REFERS: bool = false #(|| #persist::REFERS)*;

        fn describe(__shape: &mut ::pvmem::__derive::Shape) {
            __shape.name("struct").number(#count);
            #(#persist::describe(__shape.name(#labels));)*
        }

        #[inline]
        fn is_valid(__bytes: &[u8]) -> bool {
            true #(&& #persist::is_valid(&__bytes[#offsets..][..::core::mem::size_of::<#types>()]))*
        }

        fn initialize(
            __tx: &mut ::pvmem::Tx<'_>,
            __object: ::pvmem::RawRef,
            __offset: usize,
        ) -> ::pvmem::Result<()> {
            #(#persist::initialize(__tx, __object, __offset + #offsets)?;)*
            ::core::result::Result::Ok(())
        }

        fn disown(&self, __garbage: &mut ::pvmem::__derive::Garbage) {
            #(#persist::disown(&self.#members, __garbage);)*
        }
    })
}
