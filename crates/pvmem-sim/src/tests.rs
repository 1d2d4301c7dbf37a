use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use pvmem_media::{Config, Error, Medium, Site};

const A: Site = Site("a");
const B: Site = Site("b");
const LEN: u64 = 16384;
const KINDS: [Kind; 2] = [Kind::File, Kind::Direct];

struct Rig {
    medium: Medium,
    recorder: Arc<Recorder>,
    dir: TempDir,
}

fn scratch() -> (TempDir, PathBuf) {
    let dir = tempfile::tempdir_in("/dev/shm").unwrap();
    let path = dir.path().join("medium");
    (dir, path)
}

fn open(dir: &TempDir, kind: Kind, probe: Arc<dyn Probe>) -> Medium {
    let force_direct = kind == Kind::Direct;
    let config = Config { force_direct, probe: Some(probe), ..Config::default() };
    Medium::open(&dir.path().join("medium"), &config).unwrap()
}

impl Rig {
    fn on(dir: TempDir, kind: Kind, recorder: Recorder) -> Self {
        let recorder = Arc::new(recorder);
        Self { medium: open(&dir, kind, recorder.clone()), recorder, dir }
    }

    /// A medium of `LEN` durable zeros.
    fn zeroed(kind: Kind, omitted: Option<Site>) -> Self {
        let (dir, path) = scratch();
        File::create(path).unwrap().set_len(LEN).unwrap();
        Self::on(dir, kind, Recorder::new().omit(omitted))
    }

    fn killed(self) -> Self {
        let (dir, path) = scratch();
        Self::on(dir, self.medium.kind(), self.now().resume(&path).unwrap())
    }

    fn write(&self, at: u64, bytes: &[u8]) {
        // SAFETY: the tests write inside the medium, and borrow none of it.
        unsafe { self.medium.write(A, at, bytes).unwrap() };
    }

    fn store(&self, at: usize, byte: u8) {
        // SAFETY: as above.
        unsafe { self.medium.base().add(at).write_volatile(byte) };
    }

    fn resize(&self, len: u64) {
        // SAFETY: as above.
        unsafe { self.medium.resize(len).unwrap() };
    }

    fn barrier(&self) {
        self.medium.barrier(B).unwrap();
    }

    fn now(&self) -> Cut {
        self.recorder.take_cuts().pop().unwrap()
    }

    fn files(&self, cut: &Cut) -> Vec<Option<Vec<u8>>> {
        let path = self.dir.path().join("image");
        let images = (0..8).flat_map(|seed| cut.images(seed).take(64));
        images
            .map(|image| image.write_to(&path).map(|()| std::fs::read(&path).ok()).unwrap())
            .collect()
    }

    /// Each combination of the bytes at `offsets` that a power cut could leave now.
    fn outcomes<const N: usize>(&self, offsets: [usize; N]) -> Vec<[u8; N]> {
        let files = self.files(&self.now()).into_iter().flatten();
        Vec::from_iter(files.map(|file| offsets.map(|at| file[at])).collect::<BTreeSet<_>>())
    }

    fn lengths(&self) -> Vec<Option<u64>> {
        let files = self.files(&self.now()).into_iter();
        Vec::from_iter(files.map(|file| Some(file?.len() as u64)).collect::<BTreeSet<_>>())
    }
}

#[test]
fn writes_land_in_any_order_until_a_barrier() {
    for kind in KINDS {
        let rig = Rig::zeroed(kind, None);
        rig.write(0, &[1]);
        rig.write(8192, &[2]);
        assert_eq!(rig.outcomes([0, 8192]), [[0, 0], [0, 2], [1, 0], [1, 2]]);
        rig.barrier();
        assert_eq!(rig.outcomes([0, 8192]), [[1, 2]]);
        assert_eq!(rig.now().images(0).count(), 1);
    }
}

#[test]
fn a_write_tears_to_words_on_direct_and_to_sectors_on_a_file() {
    for (kind, atom) in [(Kind::Direct, 8), (Kind::File, 512)] {
        let rig = Rig::zeroed(kind, None);
        rig.write(0, &vec![1; 2 * atom]);
        assert_eq!(rig.outcomes([0, atom - 1, atom]), [[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 1]]);
    }
}

#[test]
fn a_cut_is_taken_before_its_barrier_takes_effect() {
    for kind in KINDS {
        let rig = Rig::zeroed(kind, None);
        rig.write(0, &[1]);
        rig.barrier();
        rig.recorder.acknowledge();
        let cuts = rig.recorder.take_cuts();
        let seen = cuts.iter().map(|cut| (cut.site(), cut.acknowledged(), cut.images(0).count()));
        assert_eq!(Vec::from_iter(seen), [(Some(B), 0, 2), (None, 1, 1)]);
    }
}

#[test]
fn an_unflushed_line_may_land_in_any_version_that_it_had() {
    let rig = Rig::zeroed(Kind::Direct, None);
    rig.store(100, 1);
    rig.barrier();
    rig.store(100, 2);
    rig.write(100, &[3]);
    assert_eq!(rig.outcomes([100]), [[0], [1], [2], [3]]);
}

#[test]
fn a_fence_completes_the_bytes_as_they_were_flushed() {
    let rig = Rig::zeroed(Kind::Direct, None);
    rig.store(0, 1);
    rig.store(64, 1);
    rig.medium.flush(A, 8..9);
    rig.store(0, 2);
    rig.barrier();
    assert_eq!(rig.outcomes([0, 64]), [[1, 0], [1, 1], [2, 0], [2, 1]]);
}

#[test]
fn a_fence_completes_only_its_own_threads_flushes() {
    let rig = Rig::zeroed(Kind::Direct, None);
    rig.write(0, &[1]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            rig.write(64, &[2]);
            rig.barrier();
        });
    });
    assert_eq!(rig.outcomes([0, 64]), [[0, 2], [1, 2]]);
}

#[test]
fn a_sync_does_not_cover_a_write_that_returned_after_it_began() {
    let rig = Rig::zeroed(Kind::File, None);
    rig.write(0, &[1]);
    rig.recorder.before(&Op::Sync(B)).unwrap();
    rig.write(0, &[2]);
    rig.recorder.after(&Op::Sync(B));
    assert_eq!(rig.outcomes([0]), [[1], [2]]);
}

#[test]
fn a_new_file_needs_its_name_synced_and_a_length_its_file() {
    for kind in KINDS {
        let rig = Rig::on(scratch().0, kind, Recorder::new());
        rig.resize(4096);
        rig.resize(5000);
        assert_eq!(rig.lengths(), [None, Some(0), Some(4096), Some(5000)]);
        rig.medium.sync_size(B).unwrap();
        assert_eq!(rig.lengths(), [None, Some(5000)]);
        rig.medium.sync_name(B).unwrap();
        assert_eq!(rig.lengths(), [Some(5000)]);
    }
}

#[test]
fn a_hole_or_a_truncation_needs_a_sync_and_not_a_fence() {
    for kind in KINDS {
        let rig = Rig::zeroed(kind, None);
        rig.write(0, &[1; LEN as usize]);
        rig.barrier();
        // SAFETY: nothing borrows the view.
        unsafe { rig.medium.punch(0..4096).unwrap() };
        rig.resize(8192);
        rig.resize(LEN);
        if kind == Kind::Direct {
            rig.barrier();
        }
        let whole = rig.files(&rig.now()).into_iter().flatten().filter(|f| f.len() == LEN as usize);
        assert_eq!(whole.map(|file| [file[0], file[8192]]).collect::<BTreeSet<_>>().len(), 4);
        rig.medium.sync_size(B).unwrap();
        assert_eq!(rig.outcomes([0, 4096, 8192]), [[0, 1, 0]]);
    }
}

#[test]
fn after_a_kill_a_write_is_readable_but_not_durable_until_repeated() {
    for kind in KINDS {
        let rig = Rig::zeroed(kind, None);
        rig.write(0, &[1]);
        let rig = rig.killed();
        assert_eq!(std::fs::read(rig.medium.path()).unwrap()[0], 1);
        rig.write(4096, &[2]);
        rig.barrier();
        assert_eq!(rig.outcomes([0, 4096]), [[0, 2], [1, 2]]);
        rig.write(0, &[1]);
        rig.barrier();
        assert_eq!(rig.outcomes([0]), [[1]]);
    }
}

#[test]
fn an_omitted_site_makes_nothing_durable() {
    for (kind, site) in [(Kind::File, B), (Kind::Direct, B), (Kind::Direct, A)] {
        let rig = Rig::zeroed(kind, Some(site));
        rig.write(0, &[1]);
        rig.barrier();
        assert_eq!(rig.outcomes([0]), [[0], [1]]);
    }
}

#[test]
fn an_image_is_sparse_and_follows_from_its_seed() {
    let rig = Rig::zeroed(Kind::File, None);
    rig.resize(1 << 30);
    rig.write(1 << 29, &[1; 8192]);
    let (cut, path) = (rig.now(), rig.dir.path().join("image"));
    let prints = |seed| Vec::from_iter(cut.images(seed).take(9).map(|image| image.fingerprint()));
    assert!(prints(1) == prints(1) && prints(1) != prints(2));
    cut.images(0).nth(1).unwrap().write_to(&path).unwrap();
    let metadata = path.metadata().unwrap();
    assert!(metadata.len() == 1 << 30 && metadata.blocks() * 512 <= 2 << 20);
}

#[test]
fn the_nth_system_call_fails_and_is_not_counted() {
    let (faults, counters) = (Arc::new(Faults::new(1, Fault::Full)), Arc::new(Counters::default()));
    let (dir, _) = scratch();
    let medium = open(&dir, Kind::Direct, Arc::new(Chain(vec![faults.clone(), counters.clone()])));
    // SAFETY: nothing borrows the view, and the write is inside the first size.
    let grown = unsafe {
        medium.resize(4096).unwrap();
        medium.write(A, 0, &[1; 100]).unwrap();
        medium.barrier(B).unwrap();
        medium.resize(8192)
    };
    assert!(matches!(grown, Err(Error::Full { .. })));
    assert_eq!(faults.failed(), Some(Op::SetLen(8192)));
    let counts = counters.take();
    assert_eq!((counts.operations, counts.fences, counts.bytes_written), (3, 1, 100));
    assert_eq!(counts.sites, [A, B].into());
}
