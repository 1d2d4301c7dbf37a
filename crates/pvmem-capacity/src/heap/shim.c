/* What `build.rs` links into the private copy of jemalloc. `tls.rs` has the reasons. */

#pragma GCC visibility push(hidden)

/* Freed pages are given back within this time, unless MALLOC_CONF says otherwise. */
const char *pvmem_je_malloc_conf = "dirty_decay_ms:3000";

/* jemalloc's state for each thread, and the distance from the thread pointer at which it looks. */
extern __thread char pvmem_je_state[];
long pvmem_je_state_offset;

void *pvmem_je_state_address(void) {
    return pvmem_je_state;
}

void pvmem_capacity_find_threads(void);

/* Ahead of jemalloc's own constructor. */
__attribute__((constructor(101))) static void start(void) {
    pvmem_capacity_find_threads();
}
