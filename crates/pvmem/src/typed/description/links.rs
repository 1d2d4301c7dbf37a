//! Finds the references and the collections in a value's bytes.

use super::{Description, Id, Kind, Member, Scalar, Variant};
use crate::typed::cast;
use crate::typed::form::Form;
use crate::{RawRef, Result};

/// A reference or a collection's handle, in some bytes.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub ty: Id,
    pub offset: usize,
    pub target: RawRef,
}

impl Link {
    /// The one of type `ty` that is all of `bytes`.
    pub fn new(ty: Id, bytes: &[u8]) -> Self {
        Self { ty, offset: 0, target: RawRef::from_bits(bytemuck::pod_read_unaligned(bytes)) }
    }
}

impl Description {
    /// Shows `visit` the links in `bytes`, which are any number of values of type `id`. It looks only
    /// into the types that are `wanted`.
    pub fn links(
        &self,
        (id, bytes): (Id, &[u8]),
        wanted: fn(Form) -> bool,
        visit: &mut dyn FnMut(Link) -> Result<()>,
    ) -> Result<()> {
        self.links_at((id, bytes), 0, wanted, visit)
    }

    fn links_at(
        &self,
        (id, bytes): (Id, &[u8]),
        start: usize,
        wanted: fn(Form) -> bool,
        visit: &mut dyn FnMut(Link) -> Result<()>,
    ) -> Result<()> {
        let form = self[id].form;
        if form.size == 0 || !wanted(form) {
            return Ok(());
        }
        for (offset, value) in (start..).step_by(form.size).zip(bytes.chunks_exact(form.size)) {
            let members = match self[id].kind {
                Kind::Array(element, _) => {
                    self.links_at((element, value), offset, wanted, visit)?;
                    continue;
                }
                Kind::Struct(ref members) => members,
                Kind::Enum(..) => &self.variant(id, value)?.members,
                Kind::Scalar(scalar) if scalar != Scalar::Raw => continue,
                _ => {
                    visit(Link { offset, ..Link::new(id, value) })?;
                    continue;
                }
            };
            for member in members {
                self.links_at(self.member(member, value), offset + member.offset, wanted, visit)?;
            }
        }
        Ok(())
    }

    /// The type and the bytes of `member`, within those of its struct or enum.
    pub fn member<'b>(&self, member: &Member, whole: &'b [u8]) -> (Id, &'b [u8]) {
        (member.ty, &whole[member.offset..][..self[member.ty].form.size])
    }

    /// The variant that `value` is, of the enum `id`.
    pub fn variant(&self, id: Id, value: &[u8]) -> Result<&Variant> {
        let found = match &self[id].kind {
            Kind::Enum(tag, variants) => {
                let tag = &value[..self[*tag].form.size];
                variants.iter().find(|variant| variant.tag.to_le_bytes().starts_with(tag))
            }
            _ => None,
        };
        found.ok_or_else(|| {
            cast::invalid(&self[id].name.escape_debug().to_string())
                .with_help("if it has gained a variant, have the program call `Tx::root` once")
        })
    }
}
