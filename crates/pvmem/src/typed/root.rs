//! Named roots that remember their type.

use std::any::type_name;

use super::description::{Description, Id};
use super::{Persist, Ref, fingerprint, form};
use crate::error::quoted;
use crate::names::roots::{self, Root};
use crate::{Error, ErrorKind, ReadTx, Result, Tx};

/// Why a `T` cannot read `root`, if it cannot.
#[inline]
fn difference<T: Persist>(root: Root<'_>) -> Option<String> {
    let wanted = fingerprint::<T>();
    if root.fingerprint == wanted {
        return None;
    }
    match Description::parse(root.description) {
        Some(stored) => Description::of::<T>().difference_from(&stored),
        None => Some(format!(
            "it has no description, and the fingerprint {:016x} in place of {wanted:016x}",
            root.fingerprint
        )),
    }
}

impl ReadTx<'_> {
    /// The root called `name`, if there is one. `WrongType` if it was stored as another type, with a
    /// message that says what differs. Variants that were appended to an enum are no difference, if
    /// its stored size is the same.
    pub fn get_root<T: Persist>(&self, name: impl AsRef<[u8]>) -> Result<Option<Ref<T>>> {
        Ok(self.root_of::<T>(name.as_ref())?.map(|root| Ref::from_raw(root.object)))
    }

    fn root_of<T: Persist>(&self, name: &[u8]) -> Result<Option<Root<'_>>> {
        let root = roots::get(self, name)?;
        let Some(difference) = root.and_then(difference::<T>) else { return Ok(root) };
        let (name, wanted) = (quoted(name), &Description::of::<T>()[Id::ROOT].name);
        let message = format!("the root {name} is not a `{wanted}`: {difference}");
        Err(Error::new(ErrorKind::WrongType, message)
            .with_help("if the type has changed, convert the root with `Tx::migrate_root`"))
    }
}

impl Tx<'_> {
    /// The root called `name`, as from [`get_root`](ReadTx::get_root). It also stores the description
    /// of `T`, if the root has none or one with fewer variants.
    ///
    /// On first use it is created empty: numbers are zero, references null, options `None`, collections
    /// new, and an enum is its `#[default]` or else its first variant. A struct's `Default` is not consulted;
    /// [`root_with`](Tx::root_with) starts from any value.
    ///
    /// The description covers what the [`fingerprint`](crate::fingerprint) does. To rename a field
    /// or a variant, keep its stored name with `#[persist(name = "old")]`. A variant can be
    /// appended to an enum with no migration, as long as the enum keeps its stored size and no
    /// field around it moves. Once this call has stored the new description, a program that lacks
    /// the variant is refused. A root of release 1 has no description, so run the program once
    /// before you append a variant.
    pub fn root<T: Persist>(&mut self, name: impl AsRef<[u8]>) -> Result<Ref<T>> {
        self.find_or_add_root(name.as_ref(), |tx| {
            let object = tx.alloc(T::FORM.size)?;
            T::initialize(tx, object, 0)?;
            Ok(Ref::from_raw(object))
        })
    }

    /// As [`root`](Tx::root), but `first` makes the value on first use.
    pub fn root_with<T: Persist>(
        &mut self,
        name: impl AsRef<[u8]>,
        first: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Ref<T>> {
        self.find_or_add_root(name.as_ref(), |tx| {
            let value = first(tx)?;
            tx.create(value)
        })
    }

    /// Makes `object` the root called `name`, whatever that was before. Frees nothing.
    pub fn set_root<T: Persist>(&mut self, name: impl AsRef<[u8]>, object: Ref<T>) -> Result<()> {
        self.read(object)?;
        self.describe_root(name.as_ref(), object)
    }

    /// If the root called `name` is an `Old`, replaces it with `convert`'s result and returns true.
    /// Otherwise does nothing, so a program can run its migrations in order at every start. A root
    /// that lacks some of the last variants of `Old` counts as one, unless it can be read as a `New`.
    ///
    /// The old object is freed, so references to it go stale. Its collections pass to `convert`,
    /// which keeps or frees them.
    ///
    /// No layout may come twice in a program's list of migrations. A crash leaves the old root or
    /// the new one. For more data than one transaction should hold, create a second root and move a
    /// batch at a time.
    ///
    /// A change to a type anywhere below a root changes the root's type too, and `convert` then
    /// builds the new collection. Take each value out of the old one, so that freeing it spares
    /// what has moved:
    ///
    /// ```
    /// use pvmem::{Persist, collections::{BTreeMap, String}};
    /// #[derive(Clone, Copy, Persist)]
    /// struct UserV1 { name: String }
    /// #[derive(Clone, Copy, Persist)]
    /// struct User { name: String, logins: u64 }
    /// # pvmem::Store::in_memory()?.write(|tx| {
    /// # tx.root::<BTreeMap<u64, UserV1>>("users")?;
    /// let migrated = tx.migrate_root("users", |tx, old: BTreeMap<u64, UserV1>| {
    ///     let new = BTreeMap::<u64, User>::new(tx)?;
    ///     while let Some((id, UserV1 { name })) = old.pop_first(tx)? {
    ///         new.insert(tx, id, User { name, logins: 0 })?;
    ///     }
    ///     old.free(tx)?;
    ///     Ok(new)
    /// })?;
    /// # assert!(migrated);
    /// # Ok(())
    /// # })?;
    /// # Ok::<(), pvmem::Error>(())
    /// ```
    pub fn migrate_root<Old: Persist, New: Persist>(
        &mut self,
        name: impl AsRef<[u8]>,
        convert: impl FnOnce(&mut Self, Old) -> Result<New>,
    ) -> Result<bool> {
        let name = name.as_ref();
        if fingerprint::<Old>() == fingerprint::<New>() {
            let (old, new) = (type_name::<Old>(), type_name::<New>());
            let message = format!("`{old}` and `{new}` have the same fingerprint");
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_help("rename a field, or the migration would run at every start"));
        }
        let is_old = |root: &Root<'_>| {
            root.fingerprint == fingerprint::<Old>()
                || (difference::<Old>(*root).is_none() && difference::<New>(*root).is_some())
        };
        let Some(old) = roots::get(self, name)?.filter(is_old) else { return Ok(false) };
        let old = Ref::<Old>::from_raw(old.object);
        self.atomic(|tx| {
            let value = form::decode(tx.bytes_of(old.into())?)?;
            let value = convert(tx, value)?;
            let new = tx.create(value)?;
            tx.set_root(name, new)?;
            tx.free(old.raw())?;
            Ok(true)
        })
    }

    fn find_or_add_root<T: Persist>(
        &mut self,
        name: &[u8],
        create: impl FnOnce(&mut Self) -> Result<Ref<T>>,
    ) -> Result<Ref<T>> {
        let Some(root) = self.root_of::<T>(name)? else {
            return self.atomic(|tx| {
                let root = create(tx)?;
                tx.set_root(name, root).map(|()| root)
            });
        };
        let object = Ref::from_raw(root.object);
        let is_current = root.fingerprint == fingerprint::<T>() && !root.description.is_empty();
        if is_current || self.is_read_only() {
            return Ok(object);
        }
        match self.describe_root(name, object) {
            // A program must be able to reach its data in order to make room.
            Err(error) if error.kind() == ErrorKind::Full => Ok(object),
            outcome => outcome.map(|()| object),
        }
    }

    fn describe_root<T: Persist>(&mut self, name: &[u8], object: Ref<T>) -> Result<()> {
        let description = &Description::of::<T>().to_bytes();
        roots::put(
            self,
            name,
            Root { object: object.raw(), fingerprint: fingerprint::<T>(), description },
        )
    }
}
