//! Calls libpvmem in any order, with stale and mistaken handles, bad names and wild numbers. Each
//! call must succeed or explain itself, each pointer must be usable, and the store must end sound.

#![no_main]

use std::ffi::{CString, c_int};
use std::os::unix::ffi::OsStringExt;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use arbitrary::Arbitrary;
use pvmem_fuzz::c::*;
use pvmem_fuzz::input::{Name, Size, rest};
use pvmem_fuzz::{Scratch, options};

#[derive(Arbitrary, Debug)]
struct Input {
    direct: bool,
    #[arbitrary(with = rest)]
    calls: Vec<Call>,
}

/// Mostly the newest of its kind, and else an older one or none.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Pick(u8);

/// Mostly a size, and else one that would overflow a sum.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Number(Size, u8);

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Call {
    Open(u16),
    Close(Pick),
    Store(Pick, StoreCall),
    Tx(Pick, TxCall),
    Copy(Pick, Pick, CopyCall),
    Unpin(Pick),
    Table(Pick, Name, TableCall),
    Cursor(Pick, CursorCall),
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum StoreCall {
    Begin(u8),
    SetDefaults(u8),
    Sync,
    Checkpoint,
    Stat(u8),
    Check,
    NvMalloc(Name, Number),
    NvRead(Name),
    NvFollow(Pick),
    Compact,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum TxCall {
    Commit,
    Abort,
    Put(Name, Size),
    Append(Name, Size),
    WriteAt(Name, Number, Size),
    /// Writes bytes that are in the store to the store.
    Duplicate(Name, Name, Option<Size>),
    Metadata(Name, u8),
    Delete(Name),
    Rename(Name, Name),
    List(Name, Name, Size),
    Pin(Name),
    Range(Name, Number, Number),
    Alloc(Number),
    Load(Pick, Number, Number),
    Edit(Pick, Number, Number),
    Free(Pick),
    SetRoot(Name, bool, Pick),
    GetRoot(Name, bool),
    DeleteRoot(Name),
    Protect(Name, bool),
    KeepVersions(Name, u8),
    Restore(Name, u8),
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum CopyCall {
    Link,
    Commit,
    CommitRange(Number, Number),
    Revert,
    Rename(Name),
    Delete,
    Release,
}

/// A [`Name`] here is a key, except in `Rename` and `UseTypes`.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum TableCall {
    Put(Name, Size),
    /// Gives the second key the value of the first, from where it lies.
    Duplicate(Name, Name),
    Remove(Name),
    RemoveRange(Name, Option<Name>),
    RemovePrefix(Name),
    Len,
    Create,
    Rename(Name),
    Drop,
    UseTypes(Name),
    Describe(u8),
    List(u8),
    Open,
    OpenRange(Name, Option<Name>),
    OpenPrefix(Name),
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum CursorCall {
    First,
    Last,
    Next,
    Prev,
    Seek(Name),
    Set(Size),
    Remove,
    Close,
}

impl Pick {
    fn among<T: Copy + Default>(self, all: &[T]) -> T {
        let age = usize::from(self.0.saturating_sub(192)) % (all.len() + 1);
        all.iter().rev().nth(age).copied().unwrap_or_default()
    }
}

impl Number {
    fn get(self) -> usize {
        if self.1 == 255 { usize::MAX - self.0.get() } else { self.0.get() }
    }
}

/// One of a few names, or one that is null, empty or too long.
fn text(Name(n): Name) -> Text {
    static NAMES: LazyLock<Vec<CString>> = LazyLock::new(|| {
        let names = (0..13).map(|n| Name(n).bytes()).chain([vec![], vec![b'x'; 4097]]);
        names.map(|name| CString::new(name).unwrap()).collect()
    });
    NAMES.get(usize::from(n % 16)).map_or(null(), |name| name.as_ptr())
}

/// Whether `code` is a success. A failure must have left its code and its cause.
fn ok(code: c_int) -> bool {
    // SAFETY: both calls take nothing, and the message is a C string.
    let (last, first_byte) = unsafe { (pvmem_errcode(), *pvmem_errmsg()) };
    assert!(code == 0 || (code == last && (EINTERNAL + 1..0).contains(&code) && first_byte != 0));
    code == 0
}

/// Everything that the library has handed out, live or not.
#[derive(Default)]
struct Program {
    stores: Vec<Handle>,
    txs: Vec<Handle>,
    cursors: Vec<Handle>,
    copies: Vec<Handle>,
    objects: Vec<u64>,
    pin_handles: Vec<Handle>,
    /// The pins that are live, with their bytes and a copy of those.
    pins: Vec<(Handle, *mut u8, Vec<u8>)>,
}

/// Safety: the library has just returned this pointer and length.
unsafe fn bytes<'a>(data: *mut u8, len: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, len) } }
}

// Each block below keeps to the header's rules for pointers. Handles need not be valid.
impl Program {
    fn call(&mut self, path: Text, call: Call) {
        // SAFETY: see above.
        unsafe {
            match call {
                Call::Open(flags) => _ = ok(self.open(path, flags.into())),
                Call::Close(store) => _ = ok(pvmem_close(store.among(&self.stores))),
                Call::Store(Pick(255), call) => self.on_store(Pick(0).among(&self.txs), call),
                Call::Store(store, call) => self.on_store(store.among(&self.stores), call),
                Call::Tx(Pick(255), call) => self.on_tx(Pick(0).among(&self.stores), call),
                Call::Tx(tx, call) => self.on_tx(tx.among(&self.txs), call),
                Call::Copy(store, copy, call) => {
                    self.on_copy(store.among(&self.stores), copy.among(&self.copies), call)
                }
                Call::Unpin(pin) => self.unpin(pin.among(&self.pin_handles)),
                Call::Table(tx, name, call) => self.on_table(tx.among(&self.txs), text(name), call),
                Call::Cursor(Pick(255), call) => on_cursor(Pick(0).among(&self.txs), call),
                Call::Cursor(cursor, call) => on_cursor(cursor.among(&self.cursors), call),
            }
        }
    }

    fn open(&mut self, path: Text, flags: u32) -> c_int {
        let (size, mut store) = (size_of::<Options>(), null_mut());
        let options = Options {
            size,
            flags,
            wait_ms: 0,
            max_size: 2 << 20,
            address_space: 1 << 30,
            epoch_ms: 0,
            energy: std::ptr::null(),
        };
        // SAFETY: see above.
        let code = unsafe { pvmem_open(path, &options, &mut store) };
        self.stores.extend((code == 0).then_some(store));
        code
    }

    fn unpin(&mut self, pin: Handle) {
        let live = self.pins.extract_if(.., |(handle, ..)| *handle == pin).next();
        // SAFETY: see above.
        unsafe {
            assert!(live.as_ref().is_none_or(|(_, data, was)| bytes(*data, was.len()) == was));
            assert_eq!(ok(pvmem_unpin(pin)), live.is_some());
        }
    }

    fn on_store(&mut self, store: Handle, call: StoreCall) {
        let (mut tx, mut len) = (null_mut(), 0);
        // SAFETY: see above.
        unsafe {
            let mut scribble = |copy: Handle, len: usize| {
                if copy.is_null() {
                    return pvmem_errcode();
                }
                self.copies.push(copy);
                copy.cast::<u8>().add(len / 2).write_bytes(self.copies.len() as u8, len - len / 2);
                0
            };
            ok(match call {
                StoreCall::Begin(flags) => pvmem_begin(store, flags.into(), &mut tx),
                StoreCall::SetDefaults(flags) => pvmem_set_defaults(store, flags.into()),
                StoreCall::Sync => pvmem_sync(store),
                StoreCall::Checkpoint => pvmem_checkpoint(store),
                StoreCall::Compact => pvmem_compact(store),
                StoreCall::Stat(size) => pvmem_stat(store, sized(size).as_mut_ptr()),
                StoreCall::Check => pvmem_check(store, null(), null_mut()),
                StoreCall::NvMalloc(name, len) => {
                    scribble(nvmalloc(store, text(name), len.get()), len.get())
                }
                StoreCall::NvRead(name) => scribble(nvread(store, text(name), &mut len), len),
                StoreCall::NvFollow(link) => {
                    scribble(nvfollow(store, link.among(&self.objects), &mut len), len)
                }
            });
        }
        self.txs.extend((!tx.is_null()).then_some(tx));
    }

    fn on_tx(&mut self, tx: Handle, call: TxCall) {
        let (mut data, mut len, mut object, mut pin) = (null_mut(), 0, 0, null_mut());
        let pick = |object: Pick| object.among(&self.objects);
        // SAFETY: see above.
        unsafe {
            let holds = |name, expected: &[u8]| {
                let (mut data, mut len) = (null_mut(), 0);
                pvmem_get(tx, text(name), &mut data, &mut len) == 0 && bytes(data, len) == expected
            };
            match call {
                TxCall::Commit => _ = ok(pvmem_commit(tx)),
                TxCall::Abort => pvmem_abort(tx),
                TxCall::Put(name, size) => {
                    let put = ok(pvmem_put(tx, text(name), size.bytes().as_ptr(), size.get()));
                    assert!(!put || holds(name, &size.bytes()));
                }
                TxCall::Append(name, size) => {
                    ok(pvmem_append(tx, text(name), size.bytes().as_ptr(), size.get()));
                }
                TxCall::WriteAt(name, off, size) => {
                    let (off, new) = (off.get() as u64, size.bytes());
                    ok(pvmem_write_at(tx, text(name), off, new.as_ptr(), new.len()));
                }
                TxCall::Duplicate(from, to, off) => {
                    if !ok(pvmem_get(tx, text(from), &mut data, &mut len)) {
                        return;
                    }
                    let source = bytes(data, len).to_vec();
                    match off.map(|off| off.get() as u64) {
                        Some(off) => _ = ok(pvmem_write_at(tx, text(to), off, data, len)),
                        None => {
                            assert!(!ok(pvmem_put(tx, text(to), data, len)) || holds(to, &source))
                        }
                    }
                }
                TxCall::Metadata(name, size) => {
                    ok(pvmem_get_metadata(tx, text(name), sized(size).as_mut_ptr()));
                }
                TxCall::Delete(name) => _ = ok(pvmem_delete(tx, text(name))),
                TxCall::Rename(from, to) => _ = ok(pvmem_rename(tx, text(from), text(to))),
                TxCall::List(prefix, after, room) => {
                    let mut name = vec![1; room.get()];
                    let code =
                        pvmem_list(tx, text(prefix), text(after), name.as_mut_ptr(), name.len());
                    assert!(!ok(code) || name.contains(&0));
                }
                TxCall::Pin(name) => {
                    if ok(pvmem_pin(tx, text(name), &mut pin, &mut data, &mut len)) {
                        self.pin_handles.push(pin);
                        self.pins.push((pin, data, bytes(data, len).to_vec()));
                    }
                }
                TxCall::Range(name, off, part) => {
                    let (off, part) = (off.get(), part.get());
                    let read = ok(pvmem_get_range(tx, text(name), off, part, &mut data));
                    let read = read.then(|| bytes(data, part).to_vec());
                    if ok(pvmem_pin_lazily(tx, text(name), &mut pin, &mut len)) {
                        let pinned = ok(pvmem_pinned_range(pin, off, part, &mut data));
                        assert!(pinned.then(|| bytes(data, part)) == read.as_deref());
                        assert!(ok(pvmem_unpin(pin)));
                    }
                }
                TxCall::Alloc(len) => {
                    if ok(pvmem_alloc(tx, len.get(), &mut object, &mut data)) {
                        assert!(bytes(data, len.get()) == vec![0; len.get()]);
                        data.write_bytes(1, len.get());
                        self.objects.push(object);
                    }
                }
                TxCall::Load(object, off, len) => {
                    if ok(pvmem_load(tx, pick(object), off.get(), len.get(), &mut data)) {
                        std::hint::black_box(bytes(data, len.get()).to_vec());
                    }
                }
                TxCall::Edit(object, off, len) => {
                    let (object, off, len) = (pick(object), off.get(), len.get());
                    if ok(pvmem_edit(tx, object, off, len, &mut data)) {
                        data.write_bytes(off as u8, len);
                        assert!(ok(pvmem_load(tx, object, off, len, &mut data)));
                        assert!(bytes(data, len) == vec![off as u8; len]);
                    }
                }
                TxCall::Free(object) => _ = ok(pvmem_free(tx, pick(object))),
                TxCall::SetRoot(name, kind, object) => {
                    ok(pvmem_set_root(tx, text(name), kind.into(), pick(object)));
                }
                TxCall::GetRoot(name, kind) => {
                    let found = ok(pvmem_get_root(tx, text(name), kind.into(), &mut object));
                    assert!(!found || self.objects.contains(&object));
                }
                TxCall::Protect(name, on) => _ = ok(pvmem_set_protected(tx, text(name), on.into())),
                TxCall::KeepVersions(name, n) => {
                    _ = ok(pvmem_keep_versions(tx, text(name), (n % 4).into()))
                }
                TxCall::Restore(name, n) => _ = ok(pvmem_restore(tx, text(name), (n % 4).into())),
                TxCall::DeleteRoot(name) => _ = ok(pvmem_delete_root(tx, text(name))),
            }
        }
    }

    fn on_table(&mut self, tx: Handle, table: Text, call: TableCall) {
        let (mut value, mut len, mut count, mut cursor) = (null_mut(), 0, 0, null_mut());
        let (key, end) = match call {
            TableCall::RemoveRange(key, end) | TableCall::OpenRange(key, end) => (key, end),
            TableCall::Duplicate(key, other) => (key, Some(other)),
            TableCall::Put(key, _)
            | TableCall::Remove(key)
            | TableCall::RemovePrefix(key)
            | TableCall::OpenPrefix(key) => (key, None),
            _ => (Name(0), None),
        };
        let (key, end) = (key.bytes(), end.map(Name::bytes));
        let (key, key_len) = (key.as_ptr(), key.len());
        let (end, end_len) =
            end.as_ref().map_or((null(), usize::MAX), |it| (it.as_ptr(), it.len()));
        // SAFETY: see above.
        unsafe {
            let put = |key, key_len, from: *const u8, len| {
                let (expected, mut value, mut got) =
                    (bytes(from.cast_mut(), len).to_vec(), null_mut(), 0);
                let code = pvmem_table_put(tx, table, key, key_len, from, len);
                if code == 0 {
                    assert!(ok(pvmem_table_get(tx, table, key, key_len, &mut value, &mut got)));
                    assert!(bytes(value, got) == expected);
                }
                code
            };
            ok(match call {
                TableCall::Put(_, size) => put(key, key_len, size.bytes().as_ptr(), size.get()),
                TableCall::Duplicate(..) => {
                    match pvmem_table_get(tx, table, key, key_len, &mut value, &mut len) {
                        0 => put(end, end_len, value, len),
                        code => code,
                    }
                }
                TableCall::Remove(_) => pvmem_table_remove(tx, table, key, key_len),
                TableCall::RemoveRange(..) => {
                    pvmem_table_remove_range(tx, table, key, key_len, end, end_len, &mut count)
                }
                TableCall::RemovePrefix(_) => {
                    pvmem_table_remove_prefix(tx, table, key, key_len / 2, null_mut())
                }
                TableCall::Len => pvmem_table_len(tx, table, &mut count),
                TableCall::Create => pvmem_table_create(tx, table),
                TableCall::Rename(to) => pvmem_table_rename(tx, table, text(to)),
                TableCall::Drop => pvmem_table_drop(tx, table),
                TableCall::UseTypes(it) => pvmem_table_use_types(tx, table, text(it), text(it)),
                TableCall::Describe(size) => {
                    pvmem_table_describe(tx, table, sized(size).as_mut_ptr())
                }
                TableCall::List(size) => pvmem_list_tables(tx, table, sized(size).as_mut_ptr()),
                TableCall::Open => pvmem_cursor_open(tx, table, &mut cursor),
                TableCall::OpenRange(..) => {
                    pvmem_cursor_open_range(tx, table, key, key_len, end, end_len, &mut cursor)
                }
                TableCall::OpenPrefix(_) => {
                    pvmem_cursor_open_prefix(tx, table, key, key_len / 2, &mut cursor)
                }
            });
        }
        self.cursors.extend((!cursor.is_null()).then_some(cursor));
    }

    fn on_copy(&mut self, store: Handle, copy: Handle, call: CopyCall) {
        // SAFETY: see above.
        unsafe {
            ok(match call {
                CopyCall::Link => return self.objects.push(nvlink(store, copy)),
                CopyCall::Commit => nvcommit(store, copy),
                CopyCall::CommitRange(off, len) => {
                    nvcommit_range(store, copy, off.get(), len.get())
                }
                CopyCall::Revert => nvrevert(store, copy),
                CopyCall::Rename(name) => nvrename(store, copy, text(name)),
                CopyCall::Delete => nvdelete(store, copy),
                CopyCall::Release => nvrelease(store, copy),
            });
        }
    }

    fn exit(mut self) {
        std::mem::take(&mut self.pin_handles).into_iter().for_each(|pin| self.unpin(pin));
        // SAFETY: see above.
        unsafe {
            self.txs.iter().for_each(|&tx| pvmem_abort(tx));
            self.stores.iter().for_each(|&store| _ = ok(pvmem_close(store)));
        }
    }
}

fn on_cursor(cursor: Handle, call: CursorCall) {
    let mut pair = Pair::default();
    // SAFETY: each call keeps to the header's rules for pointers. The handle need not be valid.
    unsafe {
        ok(match call {
            CursorCall::First => pvmem_cursor_first(cursor, &mut pair),
            CursorCall::Last => pvmem_cursor_last(cursor, &mut pair),
            CursorCall::Next => pvmem_cursor_next(cursor, &mut pair),
            CursorCall::Prev => pvmem_cursor_prev(cursor, &mut pair),
            CursorCall::Seek(key) => {
                let key = key.bytes();
                let code = pvmem_cursor_seek(cursor, key.as_ptr(), key.len(), &mut pair);
                assert!(code != 0 || bytes(pair.key, pair.key_len) >= &key[..]);
                code
            }
            CursorCall::Set(size) => pvmem_cursor_set(cursor, size.bytes().as_ptr(), size.get()),
            CursorCall::Remove => pvmem_cursor_remove(cursor),
            CursorCall::Close => pvmem_cursor_close(cursor),
        });
        let parts = [bytes(pair.key, pair.key_len), bytes(pair.value, pair.value_len)];
        std::hint::black_box(parts.concat());
    }
}

/// A struct that says that it has `size` bytes, and has no word more.
fn sized(size: u8) -> Vec<u64> {
    let mut words = vec![0; usize::from(size).div_ceil(8).max(1)];
    words[0] = size.into();
    words
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let (Input { direct, calls }, scratch) = (input, Scratch::default());
    let path = CString::new(scratch.path("store").into_os_string().into_vec()).unwrap();
    let mut program = Program::default();
    assert!(ok(program.open(path.as_ptr(), if direct { FORCE_PMEM } else { 0 })));
    program.on_store(program.stores[0], StoreCall::Begin(0));
    calls.into_iter().for_each(|call| program.call(path.as_ptr(), call));
    program.exit();
    assert_eq!(options(direct).open(scratch.path("store")).unwrap().check().unwrap().problems, []);
});
