//! Whether a program's type can read what was stored as another, and if not, what differs.

use std::collections::{HashSet, VecDeque};

use super::{Description, Id, Kind, MapKey, Member, Type};

impl Description {
    /// Why this type cannot read a `stored` one, unless they differ only in variants that were added
    /// at the end of its enums, and nothing has moved.
    pub fn difference_from(&self, stored: &Self) -> Option<String> {
        let mut walk = Walk::default();
        walk.add((Id::ROOT, Id::ROOT), self[Id::ROOT].name.clone(), false);
        while let Some(((old, new), path, is_key)) = walk.pending.pop_front() {
            let (old, new) = (&stored[old], &self[new]);
            if let Err(difference) = walk.compare(old, new, &path) {
                return Some(difference);
            }
            // A key's alignment decides where a map puts it.
            if old.form.size != new.form.size || (is_key && old.form.align != new.form.align) {
                walk.note_move(&path);
            }
        }
        walk.moved.map(|moved| walk.grown.unwrap_or(moved))
    }
}

#[derive(Default)]
struct Walk {
    /// The stored type and the program's, the way to them, and whether they are a map's key.
    pending: VecDeque<((Id, Id), String, bool)>,
    seen: HashSet<((Id, Id), bool)>,
    /// Something has moved. Any other difference says more, since it is the likely cause.
    moved: Option<String>,
    /// A new variant has changed the size or the alignment of its enum.
    grown: Option<String>,
}

impl Walk {
    fn add(&mut self, ids: (Id, Id), path: String, is_key: bool) {
        if self.seen.insert((ids, is_key)) {
            self.pending.push_back((ids, path, is_key));
        }
    }

    fn note_move(&mut self, path: &str) {
        self.moved = Some(format!("`{path}` has another size or alignment"));
    }

    /// Compares what the two are made of, and adds the types inside them.
    fn compare(&mut self, old: &Type, new: &Type, path: &str) -> Result<(), String> {
        match (&old.kind, &new.kind) {
            (Kind::Scalar(was), Kind::Scalar(is)) if was == is => {}
            (Kind::String, Kind::String) => {}
            (&Kind::Ref(was), &Kind::Ref(is)) => self.add((was, is), path.into(), false),
            (&Kind::Vec(was), &Kind::Vec(is)) => self.add((was, is), format!("{path}[]"), false),
            (&Kind::Array(was, len), &Kind::Array(is, same)) if len == same => {
                self.add((was, is), format!("{path}[]"), false);
            }
            (Kind::Map(was), Kind::Map(is))
                if was.is_ordered == is.is_ordered && was.key.word() == is.key.word() =>
            {
                if let (MapKey::Fixed(was), MapKey::Fixed(is)) = (was.key, is.key) {
                    self.add((was, is), format!("{path}.keys()"), true);
                }
                self.add((was.value, is.value), format!("{path}[]"), false);
            }
            (Kind::Struct(was), Kind::Struct(is)) => self.members(was, is, path)?,
            (Kind::Enum(old_tag, was), Kind::Enum(new_tag, is)) => {
                let [olds, news] =
                    [was, is].map(|all| Vec::from_iter(all.iter().map(|it| &*it.name)));
                if !news.starts_with(&olds) {
                    same_names(&olds, &news, "variant", &format!("{path}::"))?;
                }
                self.add((*old_tag, *new_tag), format!("{path}'s tag"), false);
                for (was, is) in was.iter().zip(is) {
                    let path = format!("{path}::{}", is.name);
                    if was.tag != is.tag {
                        return Err(format!("the variant `{path}` has another value in the store"));
                    }
                    self.members(&was.members, &is.members, &path)?;
                }
                let [was, is] = [old, new].map(|it| (it.form.size, it.form.align));
                if olds.len() < news.len() && was != is {
                    let [was, is] =
                        [was, is].map(|(size, to)| format!("{size} bytes aligned to {to}"));
                    self.grown = Some(format!("new variants take `{path}` from {was}, to {is}"));
                }
            }
            _ => {
                let (was, is) = (old.name.escape_debug(), &new.name);
                let (was, is) = match old.name == new.name {
                    true => (
                        format!("{} `{was}`", old.kind.word()),
                        format!("{} `{is}`", new.kind.word()),
                    ),
                    false => (format!("`{was}`"), format!("`{is}`")),
                };
                return Err(format!("`{path}` is {was} in the store, and {is} in the program"));
            }
        }
        Ok(())
    }

    fn members(&mut self, was: &[Member], is: &[Member], path: &str) -> Result<(), String> {
        let [olds, news] = [was, is].map(|all| Vec::from_iter(all.iter().map(|it| &*it.name)));
        same_names(&olds, &news, "field", &format!("{path}."))?;
        for (was, is) in was.iter().zip(is) {
            if was.offset != is.offset {
                self.note_move(path);
            }
            self.add((was.ty, is.ty), format!("{path}.{}", is.name), false);
        }
        Ok(())
    }
}

/// Names the first field or variant that the two lists do not share.
fn same_names(old: &[&str], new: &[&str], noun: &str, prefix: &str) -> Result<(), String> {
    let same = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let said = |name: &str| format!("the {noun} `{prefix}{}`", name.escape_debug());
    let gone = old.get(same).filter(|name| !new.contains(name));
    Err(match (gone, new.get(same).filter(|name| !old.contains(name))) {
        (Some(was), Some(is)) => {
            format!("the store has {} where the program has `{is}`", said(was))
        }
        (Some(was), None) => format!("the store has {}, and the program does not", said(was)),
        (None, Some(is)) => format!("the program has {}, and the store does not", said(is)),
        (None, None) => match old.get(same).or(new.get(same)) {
            Some(name) => format!("{} is in another place in the store", said(name)),
            None => return Ok(()),
        },
    })
}
