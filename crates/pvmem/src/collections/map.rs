//! What the two maps have in common.

/// Defines a map's shared methods on top of its own `new`, `iter`, `remove`, `find` and
/// `place`. `$iterator` is the trait that its iterators have.
macro_rules! map {
    ($name:ident, $is_ordered:literal, $iterator:ident) => {
        handle!($name [K: ?Sized, V] [K, V]);

        impl<K: Key + ?Sized, V: Persist> Persist for $name<K, V> {
            persist_handle!(header);

            fn describe(types: &mut $crate::typed::derive::Describer) -> $crate::typed::derive::Kind {
                $crate::typed::derive::Kind::Map($crate::typed::description::Map {
                    is_ordered: $is_ordered,
                    key: K::describe_key(types),
                    value: types.id::<V>(),
                })
            }
        }

        impl<K: Key + ?Sized, V: Persist> $name<K, V> {
            /// The number of keys. The transaction then conflicts with any that adds or removes one.
            pub fn len(self, tx: &ReadTx<'_>) -> Result<usize> {
                tx.read(self.header)?.count.total(tx)
            }

            /// Whether there are no keys.
            pub fn is_empty(self, tx: &ReadTx<'_>) -> Result<bool> {
                Ok(self.len(tx)? == 0)
            }

            /// Whether `key` is present.
            pub fn contains_key(self, tx: &ReadTx<'_>, key: &K) -> Result<bool> {
                Ok(self.find(tx, key)?.is_some())
            }

            /// Borrows the value of `key`.
            #[inline]
            pub fn get<'t>(self, tx: &'t ReadTx<'_>, key: &K) -> Result<Option<Read<'t, V>>> {
                self.find(tx, key)?.map(|record| record.value()).transpose()
            }

            /// Borrows the stored key and its value.
            pub fn get_key_value<'t>(
                self,
                tx: &'t ReadTx<'_>,
                key: &K,
            ) -> Result<Option<(K::Read<'t>, Read<'t, V>)>> {
                self.find(tx, key)?.map(|record| record.pair()).transpose()
            }

            /// Borrows the value of `key` to change it. Only that value is locked for writing.
            pub fn get_mut<'t>(
                self,
                tx: &'t mut Tx<'_>,
                key: &K,
            ) -> Result<Option<$crate::layout::Write<'t, V>>> {
                let record = self.find(tx, key)?.map(|record| record.id);
                record.map(|record| Record::<K, V>::value_mut(tx, record)).transpose()
            }

            /// Sets the value of `key`, and says whether it replaced one. It frees the collections of
            /// that one, except those that `value` holds too, at any depth.
            pub fn assign(self, tx: &mut Tx<'_>, key: K::Arg<'_>, value: V) -> Result<bool> {
                let placed = self.place(tx, std::borrow::Borrow::borrow(&key), &value)?;
                let Placed::Found(record) = placed else { return Ok(false) };
                super::garbage::assign(tx, &value, |tx| tx.edit(record, ..V::FORM.size))?;
                Ok(true)
            }

            /// Removes `key`, frees its value's collections, and says whether it was present.
            pub fn delete(self, tx: &mut Tx<'_>, key: &K) -> Result<bool> {
                tx.operation(|tx| match self.remove(tx, key)? {
                    Some(value) => tx.dispose(value).map(|()| true),
                    None => Ok(false),
                })
            }

            /// Sets the value of `key`, and returns the one that it replaces. The collections in that
            /// are then yours; [`assign`](Self::assign) frees them.
            pub fn insert(self, tx: &mut Tx<'_>, key: K::Arg<'_>, value: V) -> Result<Option<V>> {
                match self.place(tx, std::borrow::Borrow::borrow(&key), &value)? {
                    Placed::Inserted(_) => Ok(None),
                    Placed::Found(record) => {
                        let mut present = Record::<K, V>::value_mut(tx, record)?;
                        Ok(Some(std::mem::replace(&mut *present, value)))
                    }
                }
            }

            /// The place of `key`, to fill in or change: `*map.entry(tx, key)?.or_insert(0)? += 1`.
            pub fn entry<'t, 's, 'k>(
                self,
                tx: &'t mut Tx<'s>,
                key: K::Arg<'k>,
            ) -> Result<super::Entry<'t, 's, 'k, K, V>> {
                let record = self.find(tx, std::borrow::Borrow::borrow(&key))?;
                Ok(super::Entry {
                    record: record.map(|record| record.id),
                    tx,
                    key,
                    header: self.header.raw(),
                    place: |header, tx, key, value| Self::from_header(header).place(tx, key, value),
                })
            }

            /// The keys, in the order of [`iter`](Self::iter).
            pub fn keys<'t>(
                self,
                tx: &'t ReadTx<'_>,
            ) -> Result<impl $iterator<Item = Result<K::Read<'t>>>> {
                Ok(self.iter(tx)?.map(|pair| Ok(pair?.0)))
            }

            /// The values, in the order of [`iter`](Self::iter).
            pub fn values<'t>(
                self,
                tx: &'t ReadTx<'_>,
            ) -> Result<impl $iterator<Item = Result<Read<'t, V>>>> {
                Ok(self.iter(tx)?.map(|pair| Ok(pair?.1)))
            }

            /// Calls `change` on every value, in the order of [`iter`](Self::iter). It stands in
            /// for `iter_mut`, as a transaction lends one object for writing at a time.
            pub fn for_each_mut(
                self,
                tx: &mut Tx<'_>,
                mut change: impl FnMut(&K, &mut V),
            ) -> Result<()> {
                let mut records = self.iter(tx)?;
                let records = std::iter::from_fn(|| records.next_record().transpose());
                let records = crate::memory::collect(records.map(|record| Ok(record?.id)))?;
                tx.operation(|tx| {
                    for record in records {
                        let (key, mut value) = Record::<K, V>::pair_mut(tx, record)?;
                        change(&key, &mut value);
                    }
                    Ok(())
                })
            }

            /// Removes the keys that `keep` rejects, and frees their values' collections.
            pub fn retain(
                self,
                tx: &mut Tx<'_>,
                mut keep: impl FnMut(&K, &V) -> bool,
            ) -> Result<()> {
                let (mut rejected, mut meter) = (Vec::new(), crate::memory::Meter::default());
                for pair in self.iter(tx)? {
                    let (key, value) = pair?;
                    let key: &K = &key;
                    if !keep(key, &value) {
                        meter.add(size_of_val(key) + 32)?;
                        crate::memory::push(&mut rejected, key.to_owned())?;
                    }
                }
                let mut keys = rejected.iter().map(std::borrow::Borrow::borrow);
                tx.operation(|tx| keys.try_for_each(|key| self.delete(tx, key).map(drop)))
            }

            /// Removes every key, frees the values' collections, and gives the map's space back.
            pub fn clear(self, tx: &mut Tx<'_>) -> Result<()> {
                let empty = tx.read(self.header)?.emptied();
                tx.operation(|tx| {
                    super::garbage::Garbage::of(&self)?.free(tx, self.header.raw())?;
                    tx.set(self.header, empty)
                })
            }

            /// Rebuilds the map, and the collections in its values, in as little space as it can.
            /// [`Store::compact`](crate::Store::compact) then returns what they leave.
            ///
            /// This handle stays valid. Those in the values change, so copies of them go stale. The
            /// transaction holds a copy of all that is rebuilt.
            pub fn repack(self, tx: &mut Tx<'_>) -> Result<()> {
                super::repack::repack(tx, self)
            }

            /// Frees the map, and the collections in its values.
            pub fn free(self, tx: &mut Tx<'_>) -> Result<()> {
                tx.dispose(self)
            }

            fn from_header(header: RawRef) -> Self {
                Self { header: Ref::from_raw(header), marker: PhantomData }
            }
        }
    };
}
