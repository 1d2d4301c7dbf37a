//! What a program may do to its own process, none of which may cost its store a byte.

use fastrand::Rng;
use pvmem::ErrorKind;
use rustix::mm::{MlockAllFlags, mlock, mlockall, munlock};
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

use crate::child;
use crate::support::{Model, Place, assert_holds, bytes, change};

pub fn limit(resource: Resource, most: u64) {
    setrlimit(resource, Rlimit { current: Some(most), ..getrlimit(resource) }).unwrap();
}

#[test]
fn locking_the_view_of_a_file_hides_no_later_write() {
    for unlocks in [false, true] {
        let (place, mut rng) = (Place::new(false), Rng::with_seed(1));
        let store = place.open();
        let hole = store.write(|tx| Ok([tx.alloc(1 << 20)?, tx.alloc(9000)?])).unwrap()[0];
        let start = store.read(|tx| Ok(tx.load(hole, ..)?.as_ptr().cast_mut().cast())).unwrap();
        store.write(|tx| tx.free(hole)).unwrap();
        store.checkpoint().unwrap();
        // SAFETY: the range is mapped while the store is open, and neither call changes a byte.
        unsafe {
            mlock(start, 1 << 20).unwrap();
            if unlocks {
                munlock(start, 1 << 20).unwrap();
            }
        }

        let mut model = Model::from([(b"large".to_vec(), bytes(&mut rng, 1 << 20))]);
        store.write(|tx| tx.put("large", &model[&b"large"[..]])).unwrap();
        let at = store.read(|tx| Ok(tx.get("large")?.unwrap().as_ptr().addr())).unwrap();
        assert_eq!(at, start.addr(), "the test needs the object in the locked pages");
        change(&store, &mut model, &mut rng, 20);
        store.close().unwrap();
        assert_holds(&place.open(), &model);
    }
}

#[test]
fn a_program_that_locks_all_its_future_memory_opens_and_grows_a_store() {
    child::alone(|| {
        let (place, mut model, mut rng) =
            (Place::miniature(false, 1), Model::new(), Rng::with_seed(2));
        change(&place.open(), &mut model, &mut rng, 30);
        // Root may lock any amount, and others are refused a mapping past their limit.
        for uid in [None, geteuid().is_root().then_some(65534)] {
            if let Some(uid) = uid {
                for path in [&*place.path, place.path.parent().unwrap()] {
                    std::os::unix::fs::chown(path, Some(uid), None).unwrap();
                }
                // SAFETY: it takes no pointer.
                assert_eq!(unsafe { libc::setuid(uid) }, 0);
            }
            mlockall(MlockAllFlags::FUTURE).unwrap();
            let store = place.open();
            rustix::mm::munlockall().unwrap();
            change(&store, &mut model, &mut rng, 100);
            // `qemu-user` cannot `mremap` past that limit, so there the store gets less room.
            let cramped = crate::place::emulator().is_some() && !geteuid().is_root();
            let size = if cramped { 1 << 20 } else { 16 << 20 };
            store.write(|tx| tx.alloc(size).and_then(|large| tx.free(large))).unwrap();
            store.close().unwrap();
            assert_holds(&place.open(), &model);
        }
    });
}

#[test]
fn a_program_that_closed_its_standard_error_does_not_print_into_the_store() {
    child::alone(|| {
        let place = Place::new(false);
        // SAFETY: nothing else in this process opens a file meanwhile, and the text has 8,192 bytes.
        let printed = unsafe {
            let saved = libc::dup(2);
            libc::close(2);
            let store = place.open();
            let printed = libc::write(2, [b'!'; 8192].as_ptr().cast(), 8192);
            drop(store);
            libc::dup2(saved, 2);
            printed
        };
        assert_eq!(printed, -1);
    });
}

#[test]
fn the_limit_on_a_files_size_is_a_full_store_and_no_signal() {
    child::alone(|| {
        let place = Place::new(false);
        let store = place.open();
        limit(Resource::Fsize, 16 << 20);
        let error = store.write(|tx| tx.put("large", vec![1; 32 << 20])).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Full, "{error}");
        store.write(|tx| tx.put("small", "fits")).unwrap();
    });
}
