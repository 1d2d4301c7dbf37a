//! Every place where the engine asks for a flush or a barrier. On a direct medium a streamed write
//! is its own flush. The crash tests leave each out in turn, and must then find a violation.

use pvmem_media::Site;

macro_rules! sites {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        $($(#[$doc])* pub(crate) const $name: Site = Site(stringify!($name));)*

        /// All of them.
        #[cfg(feature = "crash-testing")]
        pub const SITES: &[Site] = &[$($name),*];
    };
}

sites! {
    /// The word that says "being created", and later the magic number in its place.
    CREATE_MARK,
    /// The word is durable before the file grows, and the magic number before the store is used.
    CREATE_MARK_BARRIER,
    /// The first structures.
    CREATE_WRITE,
    /// They are durable before the magic number.
    CREATE_BARRIER,
    /// So is the file's length,
    CREATE_SIZE,
    /// and its name.
    CREATE_NAME,
    /// Directory words for new chunks.
    GROW_WRITE,
    /// They and the new length are durable before the superblock names it.
    GROW_SIZE,
    /// The record that gave a chunk its table is durable before the superblock names log space there.
    SEGMENT_BARRIER,
    /// One step of rewriting a superblock.
    SUPERBLOCK_WRITE,
    /// It is durable before the next.
    SUPERBLOCK_BARRIER,
    /// A large new object, written once to its home.
    UNLOGGED_WRITE,
    /// The slabs of a large transaction, filled at their home.
    BULK_WRITE,
    /// Bytes edited in place.
    IN_PLACE_FLUSH,
    /// All these are durable before the record that relies on them.
    HOME_BARRIER,
    /// A log record.
    RECORD_WRITE,
    /// The commit point.
    COMMIT_BARRIER,
    /// An old image is durable before its bytes are edited in place.
    UNDO_BARRIER,
    /// The record of an epoch is durable before its versions go home.
    EPOCH_BARRIER,
    /// Buffered and relaxed commits become durable on request.
    SYNC_BARRIER,
    /// A lane writes its applied bytes back early, so that checkpoints stay short.
    EARLY_FLUSH,
    /// Buffered records are durable before a checkpoint writes their bytes home.
    CHECKPOINT_LOG_BARRIER,
    /// Applied bytes, on their way home.
    CHECKPOINT_FLUSH,
    /// They are durable before their records are retired.
    CHECKPOINT_BARRIER,
    /// Holes are durable before a closed store says that it needs no sweep. No fence covers them.
    CLOSE_HOLES,
    /// Recovery writes again what it read, which may never have become durable.
    RECOVERY_WRITE,
    /// That is durable before recovery acts on it.
    RECOVERY_BARRIER,
}

/// Zeros over new log space only make later syncs cheaper, so no promise rests on them.
pub(crate) const LOG_ZEROS: Site = Site("LOG_ZEROS");

/// A follower makes the last record that it has read durable. That matters only while its writer is
/// between the record and its own fence, which no single thread can arrange.
pub(crate) const FOLLOWED_RECORD: Site = Site("FOLLOWED_RECORD");

/// Zeros over bytes that nothing uses, so no recovery depends on them.
pub(crate) const ERASE: Site = Site("ERASE");
