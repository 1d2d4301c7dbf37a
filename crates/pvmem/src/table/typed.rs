//! A table with the types of its keys and values.

use std::any::TypeId;
use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::ops::Bound::Included;

use super::types::Types;
use super::{Cursor, Key, KeyRange, Pairs, RawTable, Value, catalog, key, migrate, value};
use crate::btree::prefix_end;
use crate::format::table::hash;
use crate::{ReadTx, Result, Tx};

/// An ordered map from keys of type `K` to values of type `V`, under a name of its own in a store.
///
/// This is only its name and its types, so it can be a constant, and serves any store. A table that
/// does not exist yet reads as empty. One that was made with other types is a
/// [`WrongType`](crate::ErrorKind::WrongType) error. [The module](crate::table) has an example.
///
/// Transactions that change keys far enough apart run in parallel.
pub struct Table<K: ?Sized, V: ?Sized> {
    name: Cow<'static, str>,
    types: PhantomData<fn(&K, &V)>,
}

type Pair<'t, K, V> = Result<Option<(<K as Key>::Ref<'t>, <V as Value>::Out<'t>)>>;

impl<K: Key + ?Sized, V: Value + ?Sized> Table<K, V> {
    pub(super) const TYPES: Types<'static> =
        Types::Of { names: names::<K, V>, hash: hash_of::<K, V> };

    /// The table `name`, which has 1 to [`MAX_NAME_LEN`](crate::MAX_NAME_LEN) bytes and no NUL.
    pub const fn new(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), types: PhantomData }
    }

    /// As [`new`](Table::new), for a name that is only known at run time.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Cow::Owned(name.into()), types: PhantomData }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same table as bytes. Its types are still checked.
    #[inline]
    pub fn raw(&self) -> RawTable<'_> {
        RawTable { name: self.name.as_bytes(), types: Self::TYPES }
    }

    /// The value of `key`.
    #[inline]
    pub fn get<'t>(&self, tx: &'t ReadTx<'_>, key: K::Ref<'_>) -> Result<Option<V::Out<'t>>> {
        let value = self.raw().get(tx, &key::encode::<K>(key))?.map(value::decode::<V>);
        value.transpose().map_err(|error| catalog::misread(self.name.as_bytes(), error))
    }

    /// Whether `key` has a value.
    pub fn contains(&self, tx: &ReadTx<'_>, key: K::Ref<'_>) -> Result<bool> {
        self.raw().contains(tx, &key::encode::<K>(key))
    }

    /// How many pairs it has. The time does not depend on that. In a transaction that writes, this
    /// conflicts with every other that adds or removes a key.
    pub fn len(&self, tx: &ReadTx<'_>) -> Result<u64> {
        self.raw().len(tx)
    }

    /// Whether it has no pair.
    pub fn is_empty(&self, tx: &ReadTx<'_>) -> Result<bool> {
        self.raw().is_empty(tx)
    }

    /// Whether it has been made.
    pub fn exists(&self, tx: &ReadTx<'_>) -> Result<bool> {
        self.raw().exists(tx)
    }

    /// The pair with the least key.
    pub fn first<'t>(&self, tx: &'t ReadTx<'_>) -> Pair<'t, K, V> {
        self.iter(tx)?.next().transpose()
    }

    /// The pair with the greatest key.
    pub fn last<'t>(&self, tx: &'t ReadTx<'_>) -> Pair<'t, K, V> {
        self.iter(tx)?.next_back().transpose()
    }

    /// All its pairs.
    pub fn iter<'t>(&self, tx: &'t ReadTx<'_>) -> Result<Pairs<'t, K, V>> {
        self.range(tx, ..)
    }

    /// The pairs whose keys are in `range`. One that ends before it starts is empty.
    #[inline]
    pub fn range<'t>(
        &self,
        tx: &'t ReadTx<'_>,
        range: impl KeyRange<K>,
    ) -> Result<Pairs<'t, K, V>> {
        self.raw().pairs(tx, range.encode())
    }

    /// The pairs whose keys start with `prefix`. That of a tuple is its whole first part, which
    /// can be a tuple itself.
    pub fn prefix<'t>(&self, tx: &'t ReadTx<'_>, prefix: K::Prefix<'_>) -> Result<Pairs<'t, K, V>> {
        let mut start = Vec::new();
        K::write_prefix(prefix, &mut start);
        let end = prefix_end(&start);
        self.raw().pairs(tx, (Included(start), end))
    }

    /// Gives `key` the value `value`, in place of any that it had. The first insert makes the table.
    #[inline]
    pub fn insert(&self, tx: &mut Tx<'_>, key: K::Ref<'_>, value: V::In<'_>) -> Result<()> {
        self.raw().insert(tx, &key::encode::<K>(key), &value::encode::<V>(&value)?)
    }

    /// Removes `key`, and says whether it was there. It works in a full store.
    #[inline]
    pub fn remove(&self, tx: &mut Tx<'_>, key: K::Ref<'_>) -> Result<bool> {
        self.raw().remove(tx, &key::encode::<K>(key))
    }

    /// Removes the pairs whose keys are in `range`, and returns how many those were.
    pub fn remove_range(&self, tx: &mut Tx<'_>, range: impl KeyRange<K>) -> Result<u64> {
        self.raw().remove_in(tx, range.encode())
    }

    /// Removes the pairs for which `keep` says no, in the order of their keys.
    pub fn retain(
        &self,
        tx: &mut Tx<'_>,
        mut keep: impl FnMut(K::Ref<'_>, V::Out<'_>) -> bool,
    ) -> Result<()> {
        self.raw().try_retain(tx, |key, value| {
            Ok(keep(key::decode::<K>(key)?, value::decode::<V>(value)?))
        })
    }

    /// A cursor that is at no pair yet.
    pub fn cursor<'c, 's>(&self, tx: &'c mut Tx<'s>) -> Cursor<'c, 's, K, V> {
        Cursor::new(self.name.as_bytes(), Self::TYPES, tx)
    }

    /// Makes it, with no pair, unless it exists. Says whether it did.
    pub fn create(&self, tx: &mut Tx<'_>) -> Result<bool> {
        self.raw().create(tx)
    }

    /// If the table of this name has the types `OldK` and `OldV`, replaces it by an empty one with this
    /// handle's types, and calls `convert` for each old pair in order. That inserts whatever is to take
    /// the pair's place. Says whether it did; otherwise it does nothing, so a program can run its
    /// migrations in order at every start. If `convert` fails, the old table stays as it was.
    ///
    /// The store needs room for both tables. No pair of types may come twice in a table's migrations.
    ///
    /// ```
    /// use pvmem::Table;
    ///
    /// const PRICES: Table<str, (u64, bool)> = Table::new("prices");
    ///
    /// # pvmem::Store::in_memory()?.write(|tx| {
    /// # Table::<str, u32>::new("prices").insert(tx, "pear", 80)?;
    /// PRICES.migrate::<str, u32>(tx, |tx, item, old| PRICES.insert(tx, item, (old.into(), false)))?;
    /// assert_eq!(PRICES.get(tx, "pear")?, Some((80, false)));
    /// # Ok(())
    /// # })?;
    /// # Ok::<(), pvmem::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the old types are the same as the new, as all
    /// serde types are.
    pub fn migrate<OldK: Key + ?Sized, OldV: Value + ?Sized>(
        &self,
        tx: &mut Tx<'_>,
        convert: impl FnMut(&mut Tx<'_>, OldK::Ref<'_>, OldV::Out<'_>) -> Result<()>,
    ) -> Result<bool> {
        migrate::migrate::<OldK, OldV>(tx, self.raw(), convert)
    }

    /// Gives it the name `to`, which no table has. This handle then finds no table.
    pub fn rename(&self, tx: &mut Tx<'_>, to: impl AsRef<[u8]>) -> Result<()> {
        self.raw().rename(tx, to)
    }

    /// Drops it with all its pairs, and says whether it existed. It works in a full store.
    pub fn delete(&self, tx: &mut Tx<'_>) -> Result<bool> {
        self.raw().delete(tx)
    }
}

fn names<K: Key + ?Sized, V: Value + ?Sized>() -> [String; 2] {
    [K::name(), V::name()]
}

/// Every call checks it, so each thread remembers the last few.
fn hash_of<K: Key + ?Sized, V: Value + ?Sized>() -> u64 {
    const REMEMBERED: usize = 64;
    thread_local!(static KNOWN: [Cell<Option<(TypeId, u64)>>; REMEMBERED] = const { [const { Cell::new(None) }; REMEMBERED] });
    let id = TypeId::of::<Table<K, V>>();
    KNOWN.with(|known| {
        let place = &known[rustc_hash::FxBuildHasher.hash_one(id) as usize % REMEMBERED];
        place.get().filter(|known| known.0 == id).map(|known| known.1).unwrap_or_else(|| {
            let hash = hash(names::<K, V>().each_ref().map(String::as_str));
            place.set(Some((id, hash)));
            hash
        })
    })
}

impl<K: ?Sized, V: ?Sized> Clone for Table<K, V> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), types: PhantomData }
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.name).finish()
    }
}
