/* SPDX-License-Identifier: MIT OR Apache-2.0 */

/*
 * Snappy between named objects. libsnappy reads the source where it lies. The raw format is that of
 * snappy_compress(), and is written into the buffer of pvmem_put_with(). The framed format is that
 * of .sz files: it has checksums and no limit on size, and is written 64 KiB at a time.
 *
 * On a direct medium a raw output that may exceed 128 KiB is written in place, and a smaller one
 * goes through a buffer that stays in the cache. On a file every raw output goes through memory.
 * Framed streams may be joined end to end. That format has no end mark, so nothing shows a stream
 * that was cut exactly between two blocks.
 *
 * The transactions may be one, or on two stores, and the names may be the same. A call returns 0,
 * or a PVMEM_E* code, and then changes nothing.
 */

#ifndef PVMEM_SNAPPY_H
#define PVMEM_SNAPPY_H

#include <pvmem.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the raw format. PVMEM_ETOOLARGE if the source has 4 GiB or more. */
int pvmem_snappy_compress(pvmem_tx *from_tx, const char *from, pvmem_tx *to_tx, const char *to);

/* Reads either format, which the first bytes tell apart. PVMEM_EDAMAGED if it is not valid. */
int pvmem_snappy_decompress(pvmem_tx *from_tx, const char *from, pvmem_tx *to_tx, const char *to);

/* The same for the framed format alone. An empty source is a stream with nothing in it. */
int pvmem_snappy_compress_framed(pvmem_tx *from_tx, const char *from, pvmem_tx *to_tx,
                                 const char *to);
int pvmem_snappy_decompress_framed(pvmem_tx *from_tx, const char *from, pvmem_tx *to_tx,
                                   const char *to);

/* Why the last of these calls on this thread failed. Ask before any other call to libpvmem. */
const char *pvmem_snappy_errmsg(void);

#ifdef __cplusplus
}
#endif

#endif /* PVMEM_SNAPPY_H */
