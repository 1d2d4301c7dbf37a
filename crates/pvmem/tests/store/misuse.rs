//! Bad input and limits: each is a clear error, and the transaction goes on.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pvmem::{
    ErrorKind, Logging, MAX_NAME_LEN, MAX_OBJECT_SIZE, MAX_TRANSACTION_SIZE, RawRef, Result,
    TxOptions,
};

use crate::support::{Place, assert_sound, media};

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, mentions: &str) {
    let Err(error) = outcome else { panic!("it succeeded") };
    assert!(error.kind() == kind && error.to_string().contains(mentions), "{error:?}");
}

#[test]
fn a_null_stale_foreign_or_forged_reference_reaches_nothing() {
    let (place, elsewhere) = (Place::miniature(true, 1), Place::miniature(true, 2));
    let store = place.open();
    let foreign = elsewhere.open().write(|tx| tx.alloc(64)).unwrap();
    for len in [64, 20_000] {
        let stale = store.write(|tx| tx.put("name", "value").and_then(|()| tx.alloc(len))).unwrap();
        store.write(|tx| tx.free(stale)).unwrap();
        store.checkpoint().unwrap();
        let live = store.write(|tx| tx.alloc(len)).unwrap();
        let mut tx = store.begin(TxOptions::new()).unwrap();
        assert_fails(tx.load(RawRef::NULL, ..), ErrorKind::BadRef, "null");
        for bad in [stale, foreign, RawRef::from_bits(u64::MAX)] {
            assert_fails(tx.edit(bad, ..), ErrorKind::BadRef, "leads to no object");
            assert_fails(tx.free(bad), ErrorKind::BadRef, "leads to no object");
        }
        // With the right generation, no other offset leads anywhere: not into it, not to an index.
        let generation = live.to_bits() >> 48 << 48;
        let forged = (0..2 << 20).step_by(8).map(|at| RawRef::from_bits(generation | at));
        assert_eq!(forged.filter(|&guess| tx.size_of(guess).is_ok()).collect::<Vec<_>>(), [live]);
        assert_fails(tx.load(live, 1..len + 1), ErrorKind::OutOfRange, "outside the object");
        assert_fails(tx.edit(live, usize::MAX..=usize::MAX), ErrorKind::OutOfRange, "outside");
        tx.free(live).unwrap();
        tx.commit().unwrap();
    }
    assert_sound(&store);
}

#[test]
fn each_limit_is_refused_with_its_number() {
    let place = Place::any();
    let store = place.open();
    let mut tx = store.begin(TxOptions::new()).unwrap();
    tx.put([b'n'; MAX_NAME_LEN], "fits").unwrap();
    assert_fails(tx.put([b'n'; MAX_NAME_LEN + 1], ""), ErrorKind::TooLarge, "limit of 4096");
    assert_fails(tx.put("", ""), ErrorKind::InvalidInput, "empty");
    assert_fails(tx.get("a\0b"), ErrorKind::InvalidInput, "NUL");
    assert_fails(tx.alloc(MAX_OBJECT_SIZE as usize + 1), ErrorKind::TooLarge, "8.0 TiB");
    assert_fails(tx.alloc(usize::MAX), ErrorKind::TooLarge, "8.0 TiB");
    assert_fails(tx.write_at([b'n'; MAX_NAME_LEN], u64::MAX, "x"), ErrorKind::TooLarge, "8.0 TiB");
    let bound = if place.is_elastic() { "address space" } else { "free in one piece" };
    assert_fails(tx.alloc(2 << 40), ErrorKind::Full, bound);
    assert_fails(tx.write_at("absent", 0, "x"), ErrorKind::NotFound, "\"absent\"");
    assert_fails(tx.rename("absent", "x"), ErrorKind::NotFound, "\"absent\"");
    tx.put("taken", "").unwrap();
    assert_fails(tx.rename_new([b'n'; MAX_NAME_LEN], "taken"), ErrorKind::Exists, "\"taken\"");
    let huge = tx.alloc(MAX_TRANSACTION_SIZE as usize + 1).unwrap();
    tx.commit().unwrap();
    assert_fails(
        store.write(|tx| tx.edit(huge, ..).map(drop)),
        ErrorKind::TooLarge,
        "limit is 1.0 GiB",
    );
    assert_fails(
        place.options.clone().max_size(1000).open(&place.path),
        ErrorKind::InvalidInput,
        "1.0 MiB",
    );
    assert_sound(&store);
}

#[test]
fn a_nested_transaction_and_a_write_in_a_read_only_one_are_errors() {
    let place = Place::any();
    let store = place.open();
    let outer = store.write(|tx| {
        assert_fails(store.write(|_| Ok(())), ErrorKind::Nested, "already has a transaction");
        assert_fails(store.compact(), ErrorKind::Nested, "already has a transaction");
        tx.put("outer", "goes on")
    });
    outer.unwrap();
    let mut tx = store.begin(TxOptions::new().read_only(true)).unwrap();
    assert_fails(tx.delete("outer"), ErrorKind::ReadOnly, "read-only");
    assert_eq!(tx.get("outer").unwrap(), Some(&b"goes on"[..]));
}

#[test]
fn a_panic_aborts_even_edits_in_place() {
    for direct in media() {
        let place = Place::new(direct);
        let store = place.options.clone().logging(Logging::Undo).open(&place.path).unwrap();
        let object = store.write(|tx| tx.alloc_from(b"before")).unwrap();
        let panicked = catch_unwind(AssertUnwindSafe(|| {
            store.write(|tx| -> Result<()> {
                tx.edit(object, ..)?.copy_from_slice(b"during");
                tx.put("large", vec![1; 1 << 20])?;
                std::panic::resume_unwind(Box::new(()))
            })
        }));
        assert!(panicked.is_err());
        let after = store.read(|tx| Ok((tx.load(object, ..)?.to_vec(), tx.list("").count())));
        assert_eq!(after.unwrap(), (b"before".to_vec(), 0));
        assert_sound(&store);
    }
}

#[test]
fn a_forked_child_can_neither_commit_nor_disturb_its_parents_handle() {
    for direct in media() {
        let place = Place::new(direct);
        let store = place.options.clone().logging(Logging::Undo).open(&place.path).unwrap();
        let object = store.write(|tx| tx.alloc_from(b"old")).unwrap();
        let mut tx = store.begin(TxOptions::new()).unwrap();
        tx.edit(object, ..).unwrap().copy_from_slice(b"new");
        // SAFETY: the child takes no lock but the allocator's, which the C library hands over.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let errors = [
                tx.put("a", "b"),
                tx.commit(),
                store.sync(),
                store.write(|_| Ok(())),
                store.close(),
            ];
            let refused = errors
                .iter()
                .all(|outcome| outcome.as_ref().is_err_and(|e| e.kind() == ErrorKind::Forked));
            // SAFETY: it ends the child without running the test harness's exit code.
            unsafe { libc::_exit(i32::from(!refused)) };
        }
        let mut status = -1;
        // SAFETY: `status` outlives the call.
        assert_eq!((unsafe { libc::waitpid(child, &raw mut status, 0) }, status), (child, 0));
        tx.commit().unwrap();
        assert_eq!(place.options.open(&place.path).unwrap_err().kind(), ErrorKind::InUse);
        drop(store);
        assert_eq!(place.open().read(|tx| Ok(tx.load(object, ..)?.to_vec())).unwrap(), b"new");
    }
}

#[test]
fn a_transaction_does_not_wait_for_itself_to_release_the_log() {
    let place = Place::miniature(true, 1);
    let store = place.open();
    let object = store.write(|tx| tx.alloc(8 << 20)).unwrap();
    let mut tx = store.begin(TxOptions::new().logging(Logging::Undo)).unwrap();
    let mut pages = (0..8 << 20).step_by(4096);
    let own = pages.try_for_each(|at| tx.edit(object, at..at + 4096).map(|it| it.fill(1)));
    let put = || store.write(|tx| tx.put("other", [1; 8000]));
    let other = std::thread::scope(|scope| scope.spawn(put).join().unwrap());
    for (outcome, holder) in [(own, "while this thread's UNDO"), (other, "while an UNDO")] {
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::Full && error.to_string().contains(holder), "{error}");
    }
    drop(tx);
    put().unwrap();
    assert_eq!(store.read(|tx| Ok(tx.load(object, ..1)?[0])).unwrap(), 0);
}
