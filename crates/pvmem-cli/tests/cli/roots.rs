//! Typed data, seen without its program.

use std::time::Duration;

use pvmem::collections::{self, BTreeMap, HashMap};
use pvmem::{Options, Persist, Ref, Tx};
use serde_json::{Value, json};

use crate::support::Sandbox;

on_both_media! {
    roots_are_listed_with_their_types,
    a_root_is_shown_as_json,
    a_long_cycle_is_shown_once,
    leaks_are_counted_and_swept_only_if_they_are_certain,
}

#[derive(Clone, Copy, Persist)]
struct Link {
    next: Ref<Link>,
}

fn write<T>(s: &Sandbox, change: impl FnMut(&mut Tx) -> pvmem::Result<T>) -> T {
    s.open(Options::new()).write(change).unwrap()
}

fn roots_are_listed_with_their_types(s: &Sandbox) {
    write(s, |tx| {
        tx.root::<HashMap<str, Link>>("links")?;
        tx.alloc(8).and_then(|object| tx.set_raw_root("from\nC", object, 0))
    });
    assert_eq!(
        s.ok("pvmem roots S"),
        format!("{:18}  \"from\\nC\"\nHashMap<str, Link>  links\n", "-")
    );
    let listed: Value = serde_json::from_str(&s.ok("pvmem roots S --json")).unwrap();
    assert_eq!([&listed[0]["type"], &listed[1]["name"]], [&Value::Null, &json!("links")]);
    s.refuses("pvmem show S $'from\\nC'", "has no description");
    s.refuses("pvmem show S absent", "has no root named \"absent\"");
}

fn a_root_is_shown_as_json(s: &Sandbox) {
    #[derive(Clone, Copy, Persist)]
    enum State {
        Idle,
        Waiting(Duration),
        Moved { to: (i8, f32) },
    }
    #[derive(Clone, Copy, Persist)]
    struct App {
        title: collections::String,
        states: BTreeMap<str, State>,
        limits: BTreeMap<i32, Option<[f64; 2]>>,
        flags: HashMap<[u8], collections::Vec<bool>>,
        links: [Ref<char>; 4],
        this: Ref<App>,
    }
    let [shared, stale] = write(s, |tx| {
        let root = tx.root::<App>("app")?;
        let App { title, states, limits, flags, .. } = *tx.read(root)?;
        title.push_str(tx, "\"é\"\n\u{9b}")?;
        states.insert(tx, "b", State::Waiting(Duration::new(1, 2)))?;
        states.insert(tx, "c", State::Moved { to: (-3, 0.1) })?;
        states.insert(tx, "a", State::Idle)?;
        limits.insert(tx, 5, None)?;
        limits.insert(tx, -5, Some([1e300, f64::NAN]))?;
        flags.entry(tx, &[1, 255])?.or_insert_with(collections::Vec::new)?.push(tx, true)?;
        let (shared, stale) = (tx.create('x')?, tx.create('y')?);
        tx.destroy(stale)?;
        let mut app = tx.write(root)?;
        (app.links, app.this) = ([shared, shared, stale, Ref::NULL], root);
        Ok([shared, stale].map(|it| format!("{:#x}", it.raw().to_bits())))
    });
    let shown = s.ok("pvmem show S app");
    assert!(shown.starts_with(r#"{"title":"\"é\"\n\u009b","states":{"a":"#), "{shown}");
    let expected = json!({
        "title": "\"é\"\n\u{9b}",
        "states": {
            "a": "Idle",
            "b": { "Waiting": { "secs": 1, "nanos": 2 } },
            "c": { "Moved": { "to": [-3, 0.1] } },
        },
        "limits": [[-5, [1e300, "NaN"]], [5, null]],
        "flags": [[[1, 255], [true]]],
        "links": [{ "$id": shared, "$value": "x" }, { "$ref": shared }, { "$stale": stale }, null],
        "this": { "$ref": "root" },
    });
    assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), expected);
}

fn a_long_cycle_is_shown_once(s: &Sandbox) {
    const LINKS: usize = 50_000;
    #[derive(Clone, Copy, Persist)]
    struct Folder(collections::Vec<Folder>);

    write(s, |tx| {
        let last = tx.create(Link { next: Ref::NULL })?;
        let next = (1..LINKS).try_fold(last, |next, _| tx.create(Link { next }))?;
        tx.set(last, Link { next })?;
        tx.root_with("ring", |_| Ok(next))?;
        let root = tx.root::<Folder>("folder")?;
        let folder = *tx.read(root)?;
        folder.0.push(tx, folder)
    });
    let shown = s.ok("pvmem show S ring");
    assert_eq!(["$id", "$ref", "}"].map(|it| shown.matches(it).count()), [LINKS, 1, 2 * LINKS + 1]);
    assert!(s.ok("pvmem show S folder").starts_with("[{\"$ref\":"));
}

fn leaks_are_counted_and_swept_only_if_they_are_certain(s: &Sandbox) {
    write(s, |tx| {
        tx.root::<collections::String>("kept")?;
        tx.alloc(100)?;
        tx.alloc(8).and_then(|object| tx.set_raw_root("raw", object, 0))
    });
    let said = "nothing seems to lead to 1 unnamed object (100 B), but only its program can read the root \"raw\"\n";
    assert_eq!(s.ok("pvmem check S | sed 1d"), said);
    s.fails("pvmem sweep S", "the root \"raw\" leads to bytes that no description covers");

    write(s, |tx| tx.delete_root("raw"));
    let said = "nothing leads to 2 unnamed objects (108 B), which `pvmem sweep` would free\n";
    assert_eq!(s.ok("pvmem check S | sed 1d"), said);
    let said = "freed 2 unnamed objects\nS is sound: 0 named objects, 2 unnamed\n\"\"\n";
    assert_eq!(s.ok("pvmem sweep S; pvmem check S; pvmem show S kept"), said);

    write(s, |tx| tx.root::<collections::String>("kept").and_then(|it| tx.free(it.raw())));
    assert!(
        s.ok("pvmem check S").ends_with("\"kept\", or a collection under it, was freed or lost\n")
    );
}
