/*
 * A stream is a row of chunks, each a type, a length in 3 bytes, and a body. A chunk of data has a
 * masked CRC-32C of at most 64 KiB, and then those bytes, compressed or not. Snappy's
 * framing_format.txt defines it.
 */

#include "frames.h"

#include <pvmem.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <string.h>

enum { COMPRESSED = 0, PLAIN = 1, FIRST_SKIPPABLE = 0x80, IDENTIFIER = 0xff };
enum { HEADER = 4, SUM = 4, BLOCK = 65536 };

static const char identifier[10] = {'\xff', 6, 0, 0, 's', 'N', 'a', 'P', 'p', 'Y'};

struct pvmem_frames {
    const char *input, *ready; /* what is left to convert, and to hand out */
    size_t input_len, ready_len;
    bool is_compressing;
    const char *fault;
    char chunk[]; /* room for the longest that is written */
};

static uint32_t masked_sum(const char *bytes, size_t len) {
    const uint32_t sum = pvmem_crc32c(bytes, len);
    return (sum >> 15 | sum << 17) + 0xa282ead8;
}

static uint32_t get_word(const char *at) {
    const unsigned char *bytes = (const unsigned char *)at;
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static void put_word(char *at, uint32_t word) {
    for (int i = 0; i < 4; i++)
        at[i] = (char)(word >> 8 * i);
}

static const char *take(struct pvmem_frames *it, size_t len) {
    it->input_len -= len;
    return (it->input += len) - len;
}

/* This and read_chunk() return a fault, or NULL. */
static const char *write_chunk(struct pvmem_frames *it) {
    const size_t len = it->input_len < BLOCK ? it->input_len : BLOCK;
    const char *block = take(it, len);
    char *body = it->chunk + HEADER + SUM;
    size_t stored = snappy_max_compressed_length(BLOCK);
    const bool is_plain = snappy_compress(block, len, body, &stored) != SNAPPY_OK || stored >= len;
    if (is_plain)
        memcpy(body, block, stored = len);
    put_word(it->chunk, (uint32_t)(SUM + stored) << 8 | (is_plain ? PLAIN : COMPRESSED));
    put_word(it->chunk + HEADER, masked_sum(block, len));
    it->ready = it->chunk;
    it->ready_len = HEADER + SUM + stored;
    return NULL;
}

static const char *read_chunk(struct pvmem_frames *it) {
    if (it->input_len < HEADER || it->input_len - HEADER < get_word(it->input) >> 8)
        return "it is cut short, in the middle of a Snappy frame";
    const size_t type = get_word(it->input) & 0xff, len = get_word(it->input) >> 8;
    const char *chunk = take(it, HEADER + len);
    if (type == IDENTIFIER && !pvmem_frames_begin(chunk, HEADER + len))
        return "a Snappy frame in it is damaged";
    if (type >= FIRST_SKIPPABLE)
        return NULL;
    if (type > PLAIN)
        return "it has a Snappy frame of an unknown kind";
    if (len < SUM || (type == PLAIN && len - SUM > BLOCK))
        return "a Snappy frame in it is damaged";

    const char *block = chunk + HEADER + SUM;
    size_t block_len = len - SUM;
    if (type == COMPRESSED) {
        block_len = BLOCK;
        if (snappy_uncompress(block, len - SUM, it->chunk, &block_len) != SNAPPY_OK)
            return "a Snappy frame in it is damaged";
        block = it->chunk;
    }
    if (masked_sum(block, block_len) != get_word(chunk + HEADER))
        return "a Snappy frame in it does not match its checksum";
    it->ready = block;
    it->ready_len = block_len;
    return NULL;
}

bool pvmem_frames_begin(const void *input, size_t len) {
    return len >= sizeof identifier && memcmp(input, identifier, sizeof identifier) == 0;
}

struct pvmem_frames *pvmem_frames_new(const void *input, size_t len, bool is_compressing) {
    struct pvmem_frames *it =
        malloc(sizeof *it + HEADER + SUM + snappy_max_compressed_length(BLOCK));
    if (!it)
        return NULL;
    *it = (struct pvmem_frames){.input = input, .input_len = len, .is_compressing = is_compressing};
    if (is_compressing) {
        it->ready = identifier;
        it->ready_len = sizeof identifier;
    } else if (len != 0 && !pvmem_frames_begin(input, len)) {
        it->fault = "its bytes are not in Snappy's framed format";
    }
    return it;
}

ptrdiff_t pvmem_frames_read(void *frames, void *buffer, size_t len) {
    struct pvmem_frames *it = frames;
    while (!it->fault && it->ready_len == 0 && it->input_len != 0)
        it->fault = it->is_compressing ? write_chunk(it) : read_chunk(it);
    if (it->fault || it->ready_len == 0)
        return it->fault ? -1 : 0;
    len = len < it->ready_len ? len : it->ready_len;
    memcpy(buffer, it->ready, len);
    it->ready += len;
    it->ready_len -= len;
    return (ptrdiff_t)len;
}

const char *pvmem_frames_fault(const struct pvmem_frames *it) {
    return it->fault;
}
