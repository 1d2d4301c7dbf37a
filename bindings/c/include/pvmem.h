/* SPDX-License-Identifier: MIT OR Apache-2.0 */

/*
 * pVM: a crash-safe store of tables and objects. For C99 and C++. See also pvmem(3), and pvmem.hpp
 * for C++17.
 *
 * Results.   A call that returns int returns 0 or a negative PVMEM_E* code, and pvmem_errmsg() then
 *            gives the cause. A call that fails changes nothing, and its transaction can go on,
 *            unless the code says otherwise.
 * Conflicts. Any call in a transaction that writes may return PVMEM_ECONFLICT. Abort it and run it
 *            again, as pvmem_run() does: a thread that keeps losing waits its turn instead, so it
 *            cannot starve.
 * Pointers.  A pointer into the store dies with its transaction, or at a later overlapping edit,
 *            put or free. Store only through those from pvmem_alloc() and pvmem_edit(). Run with
 *            PVMEM_DEBUG=1 in the environment to have any other store reported.
 * Threads.   Any thread may use a store. A transaction belongs to the thread that began it, and is
 *            aborted if that thread exits. No call is a cancellation point, nor is anything in a
 *            callback.
 * Arguments. No pointer may be NULL unless that is stated, or it points to 0 bytes. A name is 1 to
 *            PVMEM_NAME_MAX bytes.
 * Structs.   Each but pvmem_pair starts with its own size, so that later versions can add fields.
 *            Initialize one with its PVMEM_*_INIT macro.
 */

#ifndef PVMEM_H
#define PVMEM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#else
#include <setjmp.h>
#endif

/* Handles are checked on every call, and are not addresses. */
typedef struct pvmem pvmem;
typedef struct pvmem_tx pvmem_tx;
typedef struct pvmem_pinned pvmem_pinned;
typedef struct pvmem_cursor pvmem_cursor;

/* An unnamed object. It can be stored in any object of the same store. 0 is null. */
typedef uint64_t pvmem_ref;

/* The longest name, in bytes, without its NUL. */
#define PVMEM_NAME_MAX 4096

/* The version of this header, and of the library that is running. */
#define PVMEM_VERSION       "0.1.1"
#define PVMEM_VERSION_MAJOR 0
#define PVMEM_VERSION_MINOR 1
#define PVMEM_VERSION_PATCH 1
const char *pvmem_version(void);

/* ---- Errors ---- */

#define PVMEM_ENOTFOUND    (-1)  /* no such store, name, key or root; the end of a listing */
#define PVMEM_EEXIST       (-2)  /* the store or the name is already there */
#define PVMEM_ENOTSTORE    (-3)  /* the file is not a store */
#define PVMEM_ETRUNCATED   (-4)  /* the file is shorter than its header says */
#define PVMEM_ENEWER       (-5)  /* the store has a newer format */
#define PVMEM_EDAMAGED     (-6)  /* a checksum or a structure is wrong */
#define PVMEM_EINUSE       (-7)  /* another handle has the store */
#define PVMEM_EFULL        (-8)  /* the store, the disk or memory is full; deleting works */
#define PVMEM_ECONFLICT    (-9)  /* abort the transaction and run it again */
#define PVMEM_EBADREF      (-10) /* a null, stale or foreign reference, or a double free */
#define PVMEM_ERANGE       (-11) /* past the end of an object or a buffer */
#define PVMEM_ETYPE        (-12) /* a root or a table was stored with another type */
#define PVMEM_EINVAL       (-13) /* a null pointer, a bad name, bad flags or a bad size */
#define PVMEM_ETOOLARGE    (-14) /* over a limit of the store */
#define PVMEM_EREADONLY    (-15) /* the store or the transaction is read-only */
#define PVMEM_EPROTECTED   (-16) /* the object is write-protected */
#define PVMEM_ENESTED      (-17) /* this thread already writes to this store */
#define PVMEM_EFORKED      (-18) /* the handle belongs to the parent process */
#define PVMEM_EUNSUPPORTED (-19) /* this medium or this version cannot do that */
#define PVMEM_EIO          (-20) /* a system call or a callback failed */
#define PVMEM_EFAILED      (-21) /* an earlier write or sync failed; reopen the store */
#define PVMEM_EHANDLE      (-22) /* the handle was closed, ended or unpinned, or never was one */
#define PVMEM_ETHREAD      (-23) /* the transaction belongs to another thread */
#define PVMEM_EBUSY        (-24) /* the handle is in a transaction or a call that has not ended */
#define PVMEM_ENOMEM       (-25) /* no memory for a working copy */
#define PVMEM_ESTRAY       (-26) /* PVMEM_DEBUG found a store outside a declared range */
#define PVMEM_EINTERNAL    (-27) /* a bug in the library; abort the transaction */
#define PVMEM_ESTALE       (-28) /* a working copy still clashes with another writer; nvrevert() */

/* This thread's last error, or "". The text lasts until the thread's next failing call. */
const char *pvmem_errmsg(void);

/* The code of that error, or 0. A call that succeeds resets neither. */
int pvmem_errcode(void);

/* The name of a code, such as "PVMEM_EFULL"; "PVMEM_OK" for 0; "PVMEM_EUNKNOWN" for any other. */
const char *pvmem_errname(int code);

/* ---- Flags ---- */

/* For pvmem_options and pvmem_begin(). */
#define PVMEM_READ_ONLY 0x001u /* write nothing */

/* For those and pvmem_set_defaults(). A store starts with PVMEM_DURABLE | PVMEM_WAL. */
#define PVMEM_DURABLE  0x002u /* a commit that returned survives a power cut */
#define PVMEM_BUFFERED 0x004u /* it survives the process; a power cut may lose the last ones */
#define PVMEM_RELAXED  0x040u /* it joins an epoch, which a crash keeps or loses whole */
#define PVMEM_WAL      0x008u /* edit private copies, and pay one barrier at commit */
#define PVMEM_UNDO     0x010u /* log the old bytes and edit in place: for large or repeated edits */

/* For pvmem_begin() only. */
#define PVMEM_EXCLUSIVE 0x020u /* win every conflict, and so run once: for side effects */

/* For pvmem_options only. */
#define PVMEM_NO_CREATE  0x100u /* PVMEM_ENOTFOUND if there is no store */
#define PVMEM_CREATE_NEW 0x200u /* PVMEM_EEXIST if there is one */
#define PVMEM_FORCE_PMEM 0x400u /* as PVMEM_FORCE_PMEM=1: tmpfs or any DAX device is NVM */
#define PVMEM_SHARED     0x800u /* write in turn with other handles that give this flag */

/* ---- Stores ---- */

/* As a max_size, removes the limit. */
#define PVMEM_NO_LIMIT UINT64_MAX

/* In every field but struct_size, 0 is the default. */
typedef struct pvmem_options {
    size_t struct_size;
    uint32_t flags;
    uint32_t wait_ms;       /* how long to wait for another handle to close */
    uint64_t max_size;      /* at least 1 MiB; it is stored, and 0 keeps what is stored */
    uint64_t address_space; /* how much to reserve, which bounds this handle's growth */
    uint64_t epoch_ms;      /* how long an epoch of relaxed commits stays open; 450 by default */
    const struct pvmem_energy_policy *energy; /* see Energy; only pvmem_open() reads it */
    uint64_t mode; /* the permissions of a new file, whatever the umask; 0600 by default */
} pvmem_options;

/* clang-format off */
#define PVMEM_OPTIONS_INIT {sizeof(pvmem_options), 0, 0, 0, 0, 0, NULL, 0}
/* clang-format on */

/* Opens a store, creating it if it is absent. After a crash, see the end of pvmem_stats. */
int pvmem_open(const char *path, const pvmem_options *or_null, pvmem **out);

/*
 * Sets how long a PVMEM_SHARED handle waits for its turn to write, before PVMEM_EINUSE. It starts
 * as PVMEM_NO_LIMIT.
 */
int pvmem_set_write_timeout(pvmem *, uint64_t ms);

/*
 * Claims a name for this handle, until it is unclaimed, the store is closed or the process dies. A
 * claim only makes other handles' claims of that name return PVMEM_EINUSE.
 */
int pvmem_claim(pvmem *, const char *name);
int pvmem_unclaim(pvmem *, const char *name);

/*
 * Checkpoints and closes a store, and releases its working copies. If any thread is still in a
 * transaction or a call on it, returns PVMEM_EBUSY and leaves it open. In a forked child it returns
 * PVMEM_EFORKED and does nothing. After any other result the store is closed, though it stays
 * locked until the last pvmem_unpin().
 */
int pvmem_close(pvmem *);

/* Switches the durability, the logging or both, for later transactions that name none. */
int pvmem_set_defaults(pvmem *, unsigned flags);

/* Makes every buffered or relaxed commit durable, which closes the epoch. */
int pvmem_sync(pvmem *);

/*
 * Syncs; then, unless an UNDO transaction is open, returns the freed space that no snapshot can
 * reach.
 */
int pvmem_checkpoint(pvmem *);

#define PVMEM_MEDIUM_FILE   1u
#define PVMEM_MEDIUM_DIRECT 2u
#define PVMEM_MEDIUM_KERNEL 3u /* a path of the form /dev/pvmemN:APP; it commits as direct does */

typedef struct pvmem_stats {
    size_t struct_size;
    uint32_t medium; /* PVMEM_MEDIUM_* */
    uint32_t format_version;
    uint64_t named_objects;
    uint64_t named_bytes;
    uint64_t unnamed_objects;
    uint64_t unnamed_bytes;
    uint64_t used_bytes; /* what max_size counts */
    uint64_t log_bytes;
    uint64_t file_bytes; /* the file's length */
    uint64_t disk_bytes; /* what it occupies */
    uint64_t max_size;   /* or PVMEM_NO_LIMIT */
    /*
     * Partial log records that recovery left out. Each was a commit that a crash cut short, or else
     * one of the last commits, damaged since.
     */
    uint32_t dropped_records; /* by the last recovery that left any out */
    uint32_t dropped_at_open; /* by this handle's open */
    /*
     * 1 if the NVDIMM under the store had reported an unsafe shutdown, which can lose commits that
     * had returned. The open has then checked the store and found it sound. Only
     * PVMEM_MEDIUM_KERNEL can tell.
     */
    uint64_t was_suspect;
    uint64_t unsummed_bytes; /* those of unnamed_bytes that await pvmem_upgrade() */
    uint64_t tables;
    uint64_t table_pairs; /* in all of them */
} pvmem_stats;

/* clang-format off */
#define PVMEM_STATS_INIT {sizeof(pvmem_stats), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}
/* clang-format on */

/* Counts what has been committed to a store. */
int pvmem_stat(pvmem *, pvmem_stats *out);

/* name is the damaged object's, or NULL. Both strings last until the function returns. */
typedef void pvmem_problem_fn(void *context, const char *name, const char *message);

/*
 * Verifies every structure, checksum and byte of space. Returns PVMEM_EDAMAGED, after calling
 * or_null for each problem, unless all is sound. It reads a snapshot.
 */
int pvmem_check(pvmem *, pvmem_problem_fn *or_null, void *context);

/*
 * Copies one moment of a store to a new store, verified and durable, or returns PVMEM_EEXIST if
 * anything but an unfinished copy is at to. References stay valid. It reads a snapshot, so writers
 * go on meanwhile, unless pvmem_alloc_unlogged() has been used: then call it outside a transaction
 * that writes, and writers wait.
 */
int pvmem_backup(pvmem *, const char *to);

/*
 * Copies all that is still whole in a damaged store, which is only read, to a new one. Calls
 * or_null for each loss or problem, and returns 0 once the copy is complete, whatever was lost.
 */
int pvmem_salvage(const char *from, const char *to, pvmem_problem_fn *or_null, void *context);

/*
 * Packs named objects and tables and returns the space; the file gets shorter at pvmem_close(). It
 * erases what was deleted or freed and is not pinned, or returns PVMEM_EINUSE if an older snapshot,
 * in any process, stays open for 10 seconds. References, pins and working copies stay valid, and
 * other threads can go on. Call it outside a transaction.
 */
int pvmem_compact(pvmem *);

/*
 * Gives checksums to all that format 1 stored without them. A store does this by itself, a step at
 * a time. After PVMEM_EFULL, what was done stays done. Call it outside a transaction that writes.
 */
int pvmem_upgrade(pvmem *);

/* ---- Energy: a store that is short of it logs more cheaply, and then less often ---- */

/* A greater level saves more. A transaction that names its durability keeps it at every level. */
#define PVMEM_LEVEL_AUTO         0u /* for pvmem_set_energy_level(): let the governor choose */
#define PVMEM_LEVEL_ACID         1u /* the store as it is with no policy */
#define PVMEM_LEVEL_EAP_ACID     2u /* every promise holds; space is spent to do less work */
#define PVMEM_LEVEL_ACI_RD_LARGE 3u /* and commits that log more than large_bytes are relaxed */
#define PVMEM_LEVEL_ACI_RD       4u /* and all commits are relaxed */

#define PVMEM_METER_NONE    0u /* only the program changes the level */
#define PVMEM_METER_AUTO    1u /* the first of the battery, RAPL and the model that can be read */
#define PVMEM_METER_RAPL    2u /* the processor packages and their memory; usually needs root */
#define PVMEM_METER_BATTERY 3u /* the whole machine, while it runs on its battery */
#define PVMEM_METER_MODEL   4u /* this process's CPU time and this store's writes, at set costs */

/* For pvmem_options. The defaults are the values in PVMEM_ENERGY_POLICY_INIT, and not 0. */
typedef struct pvmem_energy_policy {
    size_t struct_size;
    uint32_t meter;            /* PVMEM_METER_*, which is read once an epoch */
    uint32_t allow_relaxed;    /* unless 0, the level may pass PVMEM_LEVEL_EAP_ACID */
    double budget_watts;       /* what an epoch should stay under, or 0 for no budget */
    uint64_t large_bytes;      /* commits that log more are the first to be relaxed */
    uint32_t battery_low;      /* the percent at which the level is at least EAP-ACID */
    uint32_t battery_critical; /* and at which it is the greatest allowed */
    double cpu_watts;          /* the model's costs: of a busy core, */
    double byte_joules;        /* a byte written to a file, */
    double line_joules;        /* a 64-byte line written to NVM, */
    double barrier_joules;     /* and a fence or a sync */
    const char *sysfs;         /* where sysfs is mounted, or NULL for /sys */
} pvmem_energy_policy;

/* clang-format off */
#define PVMEM_ENERGY_POLICY_INIT \
    {sizeof(pvmem_energy_policy), 0, 0, 0, 1024, 20, 5, 10, 1.3456e-10, 8.61184e-9, 0, NULL}
/* clang-format on */

#define PVMEM_REASON_OPENED       1u /* the store has not switched */
#define PVMEM_REASON_STATED       2u /* pvmem_set_energy_level() */
#define PVMEM_REASON_OVER_BUDGET  3u /* an epoch with commits was over the budget */
#define PVMEM_REASON_UNDER_BUDGET 4u /* several in a row were well under it */
#define PVMEM_REASON_BATTERY      5u /* the battery had discharged to a threshold */
#define PVMEM_REASON_NO_SHORTAGE  6u /* mains power, no budget or no reading, for several epochs */
#define PVMEM_REASON_NO_SAVING    7u /* relaxing commits showed no saving for each of them */

typedef struct pvmem_energy_status {
    size_t struct_size;
    uint32_t level;  /* PVMEM_LEVEL_*, never AUTO */
    uint32_t meter;  /* PVMEM_METER_*, never AUTO */
    uint64_t reason; /* PVMEM_REASON_*: why the store last switched */
    uint64_t switches;
    uint64_t epochs; /* that the governor has seen end */
    double watts;    /* in the last of them, or -1 if the meter gave none */
    double joules;   /* in all of them */
    uint64_t cpu_ns; /* these four are the model's counts since the open, or 0 */
    uint64_t bytes;
    uint64_t lines;
    uint64_t barriers;
    char why[128]; /* the reason in words, with its numbers */
} pvmem_energy_status;

/* clang-format off */
#define PVMEM_ENERGY_STATUS_INIT {sizeof(pvmem_energy_status), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, ""}
/* clang-format on */

/* Reports on any store, with a policy or without. */
int pvmem_energy(pvmem *, pvmem_energy_status *out);

/*
 * Holds a store at a level, whatever its meter reads. One that relaxes commits is PVMEM_EINVAL
 * without allow_relaxed. PVMEM_LEVEL_AUTO lets the governor go on from there, or returns to
 * PVMEM_LEVEL_ACID if there is no meter.
 */
int pvmem_set_energy_level(pvmem *, unsigned level);

/* Replaces the policy's budget. 0 removes it. */
int pvmem_set_energy_budget(pvmem *, double watts);

/* ---- Transactions ---- */

/*
 * Begins a serializable transaction. Flags of 0 mean read-write, with the store's defaults: durable
 * unless the program chose otherwise. With PVMEM_READ_ONLY it is a snapshot: it has every commit
 * that has returned and no later one, never conflicts, and holds up no writer. A thread can have
 * any number of those, beside one transaction that writes.
 */
int pvmem_begin(pvmem *, unsigned flags, pvmem_tx **out);

/* Commits a transaction, whole or not at all, and ends it, whatever the result. */
int pvmem_commit(pvmem_tx *);

/* Undoes and ends a transaction. NULL is ignored; any other bad handle sets pvmem_errmsg(). */
void pvmem_abort(pvmem_tx *);

/*
 * The parts of pvmem_run() below, for wrappers in other languages. The first begins a transaction
 * and remembers a pointer. The second gives that back and undoes the thread's later transactions,
 * nested ones included, or gives NULL if a jump there would leave a callback. The third commits if
 * result is 0 and otherwise aborts, and returns 1 if the transaction lost a conflict and should run
 * again.
 */
int pvmem_run_begin(pvmem *, unsigned flags, void *escape_or_null, pvmem_tx **out);
void *pvmem_run_escape(pvmem_tx *);
int pvmem_run_end(pvmem_tx *, int result);

/*
 * Begin a nested transaction, and end the innermost. If result is not 0, all that was done since
 * the begin is undone, and the transaction goes on, unless it has lost a conflict. A commit keeps
 * any that are open. A begin ends every pointer for editing, and an undo every pointer that the
 * transaction gave.
 */
int pvmem_atomic_begin(pvmem_tx *);
int pvmem_atomic_end(pvmem_tx *, int result);

/*
 * The parts of pvmem_atomic() below, for wrappers in other languages. The first begins a nested
 * transaction that pvmem_atomic_end() refuses to end, gives its number, and remembers a pointer for
 * pvmem_run_escape(). The second ends it, and with the same result any that are open inside it.
 */
int pvmem_atomic_enter(pvmem_tx *, void *escape_or_null, uint64_t *out);
int pvmem_atomic_leave(pvmem_tx *, uint64_t level, int result);

/*
 * ---- Tables: keys and their values, in the order of the keys' bytes ----
 *
 * Tables have their own namespace. One that does not exist reads as empty, and its first put
 * creates it. A key is any 0 to PVMEM_KEY_MAX bytes, and a value may be as large as an object.
 *
 * A pointer to a key or a value has no alignment. It dies with its transaction, or at that one's
 * next call that can change any table, and may be an argument of that call. After PVMEM_EFULL or
 * PVMEM_EDAMAGED from a change, the transaction may only be able to abort.
 */

#define PVMEM_KEY_MAX 4096

/* As a to_len, leaves a range with no upper bound. */
#define PVMEM_NO_END SIZE_MAX

/* Points to the value of a key, with no copy, or returns PVMEM_ENOTFOUND. */
int pvmem_table_get(pvmem_tx *, const char *table, const void *key, size_t key_len,
                    const void **value_or_null, size_t *len_or_null);

/* Gives a key a value, in place of any that it had. */
int pvmem_table_put(pvmem_tx *, const char *table, const void *key, size_t key_len,
                    const void *value, size_t len);

/* Removes a key, or returns PVMEM_ENOTFOUND. */
int pvmem_table_remove(pvmem_tx *, const char *table, const void *key, size_t key_len);

/* Removes the keys that are at least from and less than to, and counts them. */
int pvmem_table_remove_range(pvmem_tx *, const char *table, const void *from, size_t from_len,
                             const void *to, size_t to_len, uint64_t *count_or_null);

/* The same for the keys that start with prefix. An empty prefix empties the table. */
int pvmem_table_remove_prefix(pvmem_tx *, const char *table, const void *prefix, size_t len,
                              uint64_t *count_or_null);

/*
 * Counts the pairs, in constant time. In a transaction that writes, this conflicts with every other
 * that adds or removes a key, and so does describing or listing the table.
 */
int pvmem_table_len(pvmem_tx *, const char *table, uint64_t *out);

/* Creates an empty table, unless it exists. */
int pvmem_table_create(pvmem_tx *, const char *table);

/* Renames a table, or returns PVMEM_EEXIST if another is named to. Its cursors follow it. */
int pvmem_table_rename(pvmem_tx *, const char *from, const char *to);

/* Deletes a table with all its pairs, or returns PVMEM_ENOTFOUND. */
int pvmem_table_drop(pvmem_tx *, const char *table);

/*
 * A table records the types of its keys and values. Those of one that C creates are "bytes", and
 * Rust can make others, such as "str" or "(u32, str)". Any table can be read, but changing,
 * renaming or dropping one of other types is PVMEM_ETYPE until this call names them. It holds for
 * the rest of the transaction, also if that creates the table. A put that cannot be of those types
 * is then PVMEM_EINVAL. An integer is big-endian in a key; pvmem(3) has the rest of the encoding.
 */
int pvmem_table_use_types(pvmem_tx *, const char *table, const char *key_type,
                          const char *value_type);

/* Its strings last until the transaction ends. */
typedef struct pvmem_table_info {
    size_t struct_size;
    const char *name;
    const char *key_type;
    const char *value_type;
    uint64_t len; /* how many pairs it has */
} pvmem_table_info;

/* clang-format off */
#define PVMEM_TABLE_INFO_INIT {sizeof(pvmem_table_info), "", "", "", 0}
/* clang-format on */

/* Describes a table, or returns PVMEM_ENOTFOUND. */
int pvmem_table_describe(pvmem_tx *, const char *table, pvmem_table_info *out);

/*
 * Describes the first table whose name is greater than after, or returns PVMEM_ENOTFOUND:
 *
 *     pvmem_table_info each = PVMEM_TABLE_INFO_INIT;
 *     while ((rc = pvmem_list_tables(tx, each.name, &each)) == 0)
 *         puts(each.name);
 */
int pvmem_list_tables(pvmem_tx *, const char *after, pvmem_table_info *out);

/*
 * ---- Cursors ----
 *
 * A cursor belongs to its transaction, read-only or not, and is closed when that ends. Its position
 * is a key, so it stays valid through any change, even the removal of that key. A move that finds
 * no pair returns PVMEM_ENOTFOUND, and unless it is a seek leaves the cursor where it was. A new
 * cursor is at no key, from where next is first and prev is last:
 *
 *     while ((rc = pvmem_cursor_next(cursor, &pair)) == 0)
 *         show(&pair);
 */

typedef struct pvmem_pair {
    const void *key;
    size_t key_len;
    const void *value;
    size_t value_len;
} pvmem_pair;

/* Opens a cursor on a whole table. */
int pvmem_cursor_open(pvmem_tx *, const char *table, pvmem_cursor **out);

/* Opens one that sees only the keys that are at least from and less than to. */
int pvmem_cursor_open_range(pvmem_tx *, const char *table, const void *from, size_t from_len,
                            const void *to, size_t to_len, pvmem_cursor **out);

/* Opens one that sees only the keys that start with prefix. */
int pvmem_cursor_open_prefix(pvmem_tx *, const char *table, const void *prefix, size_t len,
                             pvmem_cursor **out);

/* Frees a cursor before its transaction ends. Its pointers live on. NULL is ignored. */
int pvmem_cursor_close(pvmem_cursor *);

int pvmem_cursor_first(pvmem_cursor *, pvmem_pair *out);
int pvmem_cursor_last(pvmem_cursor *, pvmem_pair *out);
int pvmem_cursor_next(pvmem_cursor *, pvmem_pair *out);
int pvmem_cursor_prev(pvmem_cursor *, pvmem_pair *out);

/*
 * Moves to the first pair whose key is at least key. If there is none, the cursor is after the last
 * pair, so prev always finds the greatest key below key.
 */
int pvmem_cursor_seek(pvmem_cursor *, const void *key, size_t key_len, pvmem_pair *out);

/*
 * As pvmem_table_put() and pvmem_table_remove(), for the key of the pair that the cursor has moved
 * to. The cursor stays there.
 */
int pvmem_cursor_set(pvmem_cursor *, const void *value, size_t len);
int pvmem_cursor_remove(pvmem_cursor *);

/* ---- Named objects ---- */

/* Creates or replaces an object. */
int pvmem_put(pvmem_tx *, const char *name, const void *data, size_t len);

/* Fills up to len bytes, and returns how many, 0 at the end, or a negative number on failure. */
typedef ptrdiff_t pvmem_read_fn(void *context, void *buffer, size_t len);

/*
 * As pvmem_put(), from a stream, in memory for a thousandth of it. size_hint is the expected size,
 * or 0. The transaction first becomes as if PVMEM_EXCLUSIVE, so that the stream is read once; if
 * another is so, it returns PVMEM_ECONFLICT with nothing read. reader must not use the transaction,
 * nor wait for another that writes.
 */
int pvmem_put_stream(pvmem_tx *, const char *name, pvmem_read_fn *reader, void *context,
                     uint64_t size_hint);

/*
 * As pvmem_put(), with the bytes that one call of fill leaves in a buffer of capacity bytes. On a
 * direct medium a large buffer is the object's own place, so the store needs room for all of it.
 * fill must not use the transaction, but may read through the pointers that it has given.
 */
int pvmem_put_with(pvmem_tx *, const char *name, pvmem_read_fn *fill, void *context,
                   size_t capacity);

/* Adds to the end of an object, creating it if it is absent. */
int pvmem_append(pvmem_tx *, const char *name, const void *data, size_t len);

/*
 * The same, as a transaction of its own with the flags of pvmem_begin. For a log's short records it
 * is several times as quick.
 */
int pvmem_append_now(pvmem *, unsigned flags, const char *name, const void *data, size_t len);

/* Overwrites part of an existing object, extending it if need be. A gap reads as zeros. */
int pvmem_write_at(pvmem_tx *, const char *name, uint64_t off, const void *data, size_t len);

/* Verifies an object and points to it, with no copy. The pointer dies if the object is changed. */
int pvmem_get(pvmem_tx *, const char *name, const void **data, size_t *len);

/* The same for a range. Of an object over 8 KiB it verifies only the blocks that it touches. */
int pvmem_get_range(pvmem_tx *, const char *name, size_t off, size_t len, const void **data);

/* Deletes an object, or returns PVMEM_ENOTFOUND. */
int pvmem_delete(pvmem_tx *, const char *name);

/* Renames an object, replacing any that is named to. */
int pvmem_rename(pvmem_tx *, const char *from, const char *to);

/* Renames an object, or returns PVMEM_EEXIST if another is named to. */
int pvmem_rename_new(pvmem_tx *, const char *from, const char *to);

/*
 * Copies into name the first name, in byte order, that starts with prefix and is greater than
 * after. Returns PVMEM_ENOTFOUND if there is none. name and after may be one buffer, and objects
 * may be changed between calls:
 *
 *     char name[PVMEM_NAME_MAX + 1] = "";
 *     while ((rc = pvmem_list(tx, "photos/", name, name, sizeof name)) == 0)
 *         puts(name);
 */
int pvmem_list(pvmem_tx *, const char *prefix, const char *after, char *name, size_t capacity);

typedef struct pvmem_metadata {
    size_t struct_size;
    uint64_t size;          /* of the object */
    uint64_t version;       /* grows with each change */
    int64_t modified_ns;    /* since 1970 */
    uint64_t checksum;      /* the CRC-32C of its bytes */
    uint32_t is_protected;  /* 1 or 0; see pvmem_set_protected() */
    uint32_t keep_versions; /* see pvmem_keep_versions() */
    int64_t mode;           /* or -1; see pvmem_set_mode() */
} pvmem_metadata;

/* clang-format off */
#define PVMEM_METADATA_INIT {sizeof(pvmem_metadata), 0, 0, 0, 0, 0, 0, 0}
/* clang-format on */

/* Describes an object without reading it. */
int pvmem_get_metadata(pvmem_tx *, const char *name, pvmem_metadata *out);

/* The checksum that an object with these bytes would have. */
uint32_t pvmem_crc32c(const void *data, size_t len);

/*
 * As pvmem_get(), but the bytes outlast the transaction, never change, and hold up no writer. Any
 * thread may read them, until pvmem_unpin().
 */
int pvmem_pin(pvmem_tx *, const char *name, pvmem_pinned **out, const void **data, size_t *len);
int pvmem_unpin(pvmem_pinned *);

/*
 * As pvmem_pin(), but each block of 4 KiB is verified when pvmem_pinned_range() first touches it.
 * So damage costs only its block. The ranges of one pin are parts of one array.
 */
int pvmem_pin_lazily(pvmem_tx *, const char *name, pvmem_pinned **out, size_t *len);
int pvmem_pinned_range(pvmem_pinned *, size_t off, size_t len, const void **data);

/* ---- Protection and history of named objects ---- */

/* While on is not 0, changing, replacing, renaming or deleting the object is PVMEM_EPROTECTED. */
int pvmem_set_protected(pvmem_tx *, const char *name, int on);

/*
 * Records who may read and write a file that `pvmem export` makes of the object: the bits of 0666
 * in mode, or nothing if it is -1. That binds nobody who can open the store.
 */
int pvmem_set_mode(pvmem_tx *, const char *name, int mode);

/*
 * Keeps the last count earlier versions of an object from now on, and deletes any beyond them. They
 * follow a rename and end with a delete. Each is a whole copy, so every change copies the object,
 * and after PVMEM_EFULL from one the transaction may only be able to abort.
 */
int pvmem_keep_versions(pvmem_tx *, const char *name, uint32_t count);

/*
 * Describes the oldest version that is greater than after, or returns PVMEM_ENOTFOUND. The last is
 * the present one, and only it has is_protected and keep_versions:
 *
 *     pvmem_metadata each = PVMEM_METADATA_INIT;
 *     while ((rc = pvmem_list_versions(tx, "notes", each.version, &each)) == 0)
 *         show(&each);
 */
int pvmem_list_versions(pvmem_tx *, const char *name, uint64_t after, pvmem_metadata *out);

/* As pvmem_get(), for one of those versions. */
int pvmem_get_version(pvmem_tx *, const char *name, uint64_t version, const void **data,
                      size_t *len);

/* Puts the bytes of one of those versions, as a new version. */
int pvmem_restore(pvmem_tx *, const char *name, uint64_t version);

/*
 * ---- Unnamed objects ----
 *
 * One is verified when a handle first uses it, by blocks of 4 KiB if it is over 8 KiB. What is
 * damaged gives PVMEM_EDAMAGED, and can still be freed, or overwritten whole.
 */

/* Allocates len zeroed bytes, aligned to 16. Unless zeroed is NULL, also edits all of them. */
int pvmem_alloc(pvmem_tx *, size_t len, pvmem_ref *out, void **zeroed);

/* Points to a range for reading. It shows the transaction's earlier edits. */
int pvmem_load(pvmem_tx *, pvmem_ref, size_t off, size_t len, const void **data);

/* Points to a range for writing. It holds the old bytes. A narrow range logs less. */
int pvmem_edit(pvmem_tx *, pvmem_ref, size_t off, size_t len, void **data);

/* Replaces a range with a copy of data. It reads no object or block that it replaces whole. */
int pvmem_overwrite(pvmem_tx *, pvmem_ref, size_t off, const void *data, size_t len);

/* Hints that a range is about to be used, so that several waits for memory overlap. */
int pvmem_prefetch(pvmem_tx *, pvmem_ref, size_t off, size_t len);

int pvmem_free(pvmem_tx *, pvmem_ref);

/* The length that an object was allocated with. */
int pvmem_size_of(pvmem_tx *, pvmem_ref, size_t *len);

/*
 * For a log of the program's own, where a transaction for each write would cost too much. Allocates
 * at least len zeroed bytes, aligned to 4,096, or returns PVMEM_EUNSUPPORTED on the file medium.
 * Once that is committed, any thread may store through data, outside transactions, until the object
 * is freed or the store is closed. Such stores survive the process, but a power cut keeps any mix
 * of the 8-byte words that were not persisted. Never both store to a byte and edit it. Such an
 * object has no checksum.
 */
int pvmem_alloc_unlogged(pvmem_tx *, size_t len, pvmem_ref *out, void **data);

/* Makes a range of such an object durable. For any other bytes it returns PVMEM_EINVAL. */
int pvmem_persist(pvmem *, const void *data, size_t len);

/* ---- Roots: where a later run finds its unnamed objects. They have their own namespace. ---- */

/* Sets a root. type is any number that stands for the object's layout. */
int pvmem_set_root(pvmem_tx *, const char *name, uint64_t type, pvmem_ref);

/* Finds a root, or returns PVMEM_ETYPE if it was set with another type. */
int pvmem_get_root(pvmem_tx *, const char *name, uint64_t type, pvmem_ref *out);

/* Removes a root, and leaves its object allocated. */
int pvmem_delete_root(pvmem_tx *, const char *name);

/* As pvmem_list(), for roots. */
int pvmem_list_roots(pvmem_tx *, const char *prefix, const char *after, char *name,
                     size_t capacity);

/*
 * ---- Working copies: the model of the pVM paper ----
 *
 * A working copy is ordinary memory, aligned to 16, that stands for one object. It keeps its
 * address until nvrelease(), nvdelete() or pvmem_close(), and an object has one at most. Store to
 * it freely: the store changes only at nvcommit(). Threads that share one must order their own use
 * of it.
 *
 * Each call joins the calling thread's transaction on the store, the one that writes if it has
 * several, or else is a transaction of its own. nvread(), nvfollow() and nvrevert() never join a
 * read-only one: they give the latest bytes. An abort undoes nvmalloc(), nvcommit(), nvrename()
 * and nvdelete(), but not the program's stores to a working copy: nvrevert() does that.
 *
 * A call that returns a pointer returns NULL on failure, and pvmem_errcode() has the code.
 */

/*
 * Makes a zeroed working copy of a new object. A named object is in the store from its first
 * nvcommit(). With a NULL name the object is unnamed and is allocated at once. That needs an open
 * transaction, which should also commit a link to it.
 */
void *nvmalloc(pvmem *, const char *name_or_null, size_t len);

/* The working copy of a named object. A large one's pages are copied only when stored to. */
void *nvread(pvmem *, const char *name, size_t *len_or_null);

/*
 * Writes what the program has changed in a working copy, and keeps what others have changed in its
 * object. If both changed one aligned 8-byte word, it writes nothing and returns PVMEM_ECONFLICT,
 * and from then on PVMEM_ESTALE: call nvrevert(), and make the change again.
 */
int nvcommit(pvmem *, void *object);

/* Commits one range of a working copy, at a cost that follows the range and not the object. */
int nvcommit_range(pvmem *, void *object, size_t off, size_t len);

/* Makes the working copy equal to the object. */
int nvrevert(pvmem *, void *object);

/* The link to an unnamed object, to be stored in other objects; 0 on failure. */
pvmem_ref nvlink(pvmem *, const void *object);

/* The working copy of the object that a link leads to. */
void *nvfollow(pvmem *, pvmem_ref link, size_t *len_or_null);

/* Renames a named object, or returns PVMEM_EEXIST. The working copy stays where it is. */
int nvrename(pvmem *, void *object, const char *name);

/* Deletes the object, and releases its working copy once that is committed. */
int nvdelete(pvmem *, void *object);

/* Releases a working copy, with whatever was not committed. The object stays. */
int nvrelease(pvmem *, void *object);

/*
 * ---- Regions: the memory of a pool of pvmem.ko, with no store in between ----
 *
 * With PVMEM_PERSIST, path is "/dev/pvmemN:APP", and vmaid is any number that names one of that
 * application's regions; its store, if it has one, is region 0. A region is created if it is
 * absent, and grows if it is shorter than len. PVMEM_READ_ONLY, PVMEM_NO_CREATE and
 * PVMEM_CREATE_NEW apply. With PVMEM_NOPERSIST, path is "/dev/pvmemN" and vmaid is 0.
 *
 * Pages start as zeros and are allocated when first written. If the pool is full, writing to one
 * that was not reserved raises SIGBUS.
 */
#define PVMEM_PERSIST   0x1000u /* it survives a reboot */
#define PVMEM_NOPERSIST 0x2000u /* it is new, and ends with its last mapping and descriptor */
#define PVMEM_RESERVE   0x4000u /* allocate all of it now, or return PVMEM_EFULL */

/*
 * Maps len bytes of a region, shared, until munmap(). A len of 0 maps an existing region whole.
 * Returns NULL on failure, and pvmem_errcode() has the code.
 */
void *nvmmap(const char *path, uint64_t vmaid, size_t len, unsigned flags, size_t *len_or_null);

/*
 * Gives a region's close-on-exec descriptor instead. It takes mmap(), ftruncate(), fallocate() to
 * reserve or to punch a hole, locks and read(), as a sparse file does, but not write().
 */
int nvmopen(const char *path, uint64_t vmaid, size_t len, unsigned flags, int *fd);

/* Makes the stores to a mapped range durable, with no system call. It needs no alignment. */
int nvmsync(const void *start, size_t len);

/* Deletes a persistent region. Its pages are freed with its last mapping and descriptor. */
int nvmunlink(const char *path, uint64_t vmaid);

#ifdef __cplusplus
}
#else

/*
 * ---- Functions as transactions, and typed helpers ----
 *
 *     static int deposit(pvmem_tx *tx, void *account) {
 *         PVMEM_EDIT(tx, struct account, *(pvmem_ref *)account)->balance += 10;
 *         return 0;
 *     }
 *     rc = pvmem_run(store, 0, deposit, &account);
 *
 * A helper that fails leaves the function at once, by longjmp(), as if it had returned the code. So
 * hold no lock or memory of your own across one, and use none in a callback. In a transaction from
 * pvmem_begin(), a helper that fails gives NULL or 0 instead, and pvmem_errcode() has the code.
 * A jump would skip destructors, so C++ has pvmem.hpp in place of all this.
 */

/*
 * Returns 0 to commit. Any other number aborts; use positive ones for errors of your own. It must
 * not end the transaction itself.
 */
typedef int pvmem_run_fn(pvmem_tx *, void *context);

struct pvmem_escape_ {
    jmp_buf to;
    volatile int result;
};

static inline int pvmem_attempt_(struct pvmem_escape_ *escape, pvmem_run_fn *body, pvmem_tx *tx,
                                 void *context) {
    if (setjmp(escape->to) != 0)
        return escape->result;
    return body(tx, context);
}

/*
 * Runs body as one transaction with the flags of pvmem_begin(), and again for as long as that loses
 * a conflict. Returns what body did, or else the result of the commit.
 */
static inline int pvmem_run(pvmem *store, unsigned flags, pvmem_run_fn *body, void *context) {
    struct pvmem_escape_ escape;
    pvmem_tx *tx;
    int result, ended;
    do {
        if ((result = pvmem_run_begin(store, flags, &escape, &tx)) != 0)
            return result;
        result = pvmem_attempt_(&escape, body, tx, context);
    } while ((ended = pvmem_run_end(tx, result)) > 0);
    return result != 0 ? result : ended;
}

/*
 * Runs body as a nested transaction, and returns what it did. If that is not 0, or a helper in it
 * fails, its changes are undone and tx can go on. See pvmem_atomic_begin() for the pointers.
 */
static inline int pvmem_atomic(pvmem_tx *tx, pvmem_run_fn *body, void *context) {
    struct pvmem_escape_ escape;
    uint64_t level;
    int result, ended;
    if ((result = pvmem_atomic_enter(tx, &escape, &level)) != 0)
        return result;
    result = pvmem_attempt_(&escape, body, tx, context);
    ended = pvmem_atomic_leave(tx, level, result);
    return result != 0 ? result : ended;
}

/* Makes any call a helper: pvmem_try(tx, pvmem_free(tx, node)). If it returns, it gives result. */
static inline int pvmem_try(pvmem_tx *tx, int result) {
    struct pvmem_escape_ *escape;
    if (result != 0 && (escape = pvmem_run_escape(tx)) != NULL) {
        escape->result = result;
        longjmp(escape->to, 1);
    }
    return result;
}

static inline void *pvmem_new_(pvmem_tx *tx, size_t len, pvmem_ref *out) {
    void *data;
    return pvmem_try(tx, pvmem_alloc(tx, len, out, &data)) == 0 ? data : NULL;
}

static inline const void *pvmem_load_(pvmem_tx *tx, pvmem_ref object, size_t off, size_t len) {
    const void *data;
    return pvmem_try(tx, pvmem_load(tx, object, off, len, &data)) == 0 ? data : NULL;
}

static inline void *pvmem_edit_(pvmem_tx *tx, pvmem_ref object, size_t off, size_t len) {
    void *data;
    return pvmem_try(tx, pvmem_edit(tx, object, off, len, &data)) == 0 ? data : NULL;
}

static inline int pvmem_set_(pvmem_tx *tx, pvmem_ref object, size_t off, size_t len,
                             const void *data) {
    return pvmem_try(tx, pvmem_overwrite(tx, object, off, data, len));
}

static inline pvmem_ref pvmem_root_(pvmem_tx *tx, const char *name, uint64_t type, size_t len) {
    pvmem_ref root = 0;
    int result = pvmem_get_root(tx, name, type, &root);
    if (result == PVMEM_ENOTFOUND) {
        if ((result = pvmem_alloc(tx, len, &root, NULL)) == PVMEM_EREADONLY)
            result = pvmem_get_root(tx, name, type, &root);
        else if (result == 0 && (result = pvmem_set_root(tx, name, type, root)) != 0)
            pvmem_free(tx, root);
    }
    return pvmem_try(tx, result) == 0 ? root : 0;
}

#define PVMEM_TYPE_(T, field)         __typeof__(((T *)0)->field)
#define PVMEM_RANGE_(T, field)        offsetof(T, field), sizeof(((T *)0)->field)

/* The reference to a root that holds a T. It is made, zeroed, unless the transaction only reads. */
#define PVMEM_ROOT(tx, T, name, type) pvmem_root_(tx, name, type, sizeof(T))

/* Allocates a zeroed T, stores its reference through out, and points to it for writing. */
#define PVMEM_NEW(tx, T, out)         ((T *)pvmem_new_(tx, sizeof(T), out))

/* These point to a T, or to one field of it, for reading or for writing. */
#define PVMEM_LOAD(tx, T, ref)        ((const T *)pvmem_load_(tx, ref, 0, sizeof(T)))
#define PVMEM_EDIT(tx, T, ref)        ((T *)pvmem_edit_(tx, ref, 0, sizeof(T)))
#define PVMEM_LOAD_FIELD(tx, T, ref, field)                                                        \
    ((PVMEM_TYPE_(const T, field) *)pvmem_load_(tx, ref, PVMEM_RANGE_(T, field)))
#define PVMEM_EDIT_FIELD(tx, T, ref, field)                                                        \
    ((PVMEM_TYPE_(T, field) *)pvmem_edit_(tx, ref, PVMEM_RANGE_(T, field)))

/* Works out a value, which may use the same object, and then stores it in one field. Gives 0. */
#define PVMEM_SET(tx, T, ref, field, ...)                                                          \
    pvmem_set_(tx, ref, PVMEM_RANGE_(T, field), (PVMEM_TYPE_(T, field)[1]){__VA_ARGS__})

#endif

#endif /* PVMEM_H */
