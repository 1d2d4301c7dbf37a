/* Snappy's framed format, from bytes in memory to a stream. */

#ifndef FRAMES_H
#define FRAMES_H

#include <stdbool.h>
#include <stddef.h>

struct pvmem_frames;

/* Whether the bytes start as a framed stream does, which no valid raw one can. */
bool pvmem_frames_begin(const void *input, size_t len);

/* Starts to convert `input`. The caller frees the result, which is NULL if memory has run out. */
struct pvmem_frames *pvmem_frames_new(const void *input, size_t len, bool is_compressing);

/* A pvmem_read_fn that gives the output. */
ptrdiff_t pvmem_frames_read(void *frames, void *buffer, size_t len);

/* What was wrong with the input, or NULL. */
const char *pvmem_frames_fault(const struct pvmem_frames *);

#endif
