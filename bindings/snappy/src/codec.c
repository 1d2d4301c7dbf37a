#include <pvmem_snappy.h>

#include <snappy-c.h>
#include <stdbool.h>
#include <stdlib.h>

#include "frames.h"

/* NULL if the failure was libpvmem's. */
static _Thread_local const char *refusal;

struct job {
    const void *input;
    size_t len;
    bool invalid;
    int mode;
};

static int refuse(int code, const char *why) {
    refusal = why;
    return code;
}

static int start(struct job *job, pvmem_tx *tx, const char *name) {
    pvmem_metadata metadata = PVMEM_METADATA_INIT;
    const int code = pvmem_get_metadata(tx, name, &metadata);
    refusal = NULL;
    job->invalid = false;
    job->mode = (int)metadata.mode;
    return code ? code : pvmem_get(tx, name, &job->input, &job->len);
}

/* Follows the put of the output, which may be exported no more openly than the input. */
static int finish(const struct job *job, pvmem_tx *tx, const char *name, int code) {
    return code || job->mode < 0 ? code : pvmem_set_mode(tx, name, job->mode);
}

static int convert_frames(pvmem_tx *from_tx, const char *from, pvmem_tx *to_tx, const char *to,
                          bool is_compressing) {
    struct job job;
    pvmem_pinned *pin; /* the output may replace the input */
    int code = start(&job, from_tx, from);
    if (code != 0 || (code = pvmem_pin(from_tx, from, &pin, &job.input, &job.len)) != 0)
        return code;
    struct pvmem_frames *frames = pvmem_frames_new(job.input, job.len, is_compressing);
    if (!frames)
        code = refuse(PVMEM_ENOMEM, "there is no memory for a Snappy frame");
    else if ((code = pvmem_put_stream(to_tx, to, pvmem_frames_read, frames, 0)) == PVMEM_EIO &&
             pvmem_frames_fault(frames))
        code = refuse(PVMEM_EDAMAGED, pvmem_frames_fault(frames));
    free(frames);
    pvmem_unpin(pin);
    return finish(&job, to_tx, to, code);
}

int pvmem_snappy_compress_framed(pvmem_tx *from_tx, const char *from, pvmem_tx *to_tx,
                                 const char *to) {
    return convert_frames(from_tx, from, to_tx, to, true);
}

int pvmem_snappy_decompress_framed(pvmem_tx *from_tx, const char *from, pvmem_tx *to_tx,
                                   const char *to) {
    return convert_frames(from_tx, from, to_tx, to, false);
}

static ptrdiff_t compress(void *context, void *output, size_t len) {
    const struct job *job = context;
    return snappy_compress(job->input, job->len, output, &len) == SNAPPY_OK ? (ptrdiff_t)len : -1;
}

static ptrdiff_t decompress(void *context, void *output, size_t len) {
    struct job *job = context;
    job->invalid = snappy_uncompress(job->input, job->len, output, &len) != SNAPPY_OK;
    return job->invalid ? -1 : (ptrdiff_t)len;
}

int pvmem_snappy_compress(pvmem_tx *from_tx, const char *from, pvmem_tx *to_tx, const char *to) {
    struct job job;
    int code = start(&job, from_tx, from);
    if (code != 0)
        return code;
    if (job.len > UINT32_MAX)
        return refuse(PVMEM_ETOOLARGE, "only Snappy's framed format can hold 4 GiB or more");
    code = pvmem_put_with(to_tx, to, compress, &job, snappy_max_compressed_length(job.len));
    return finish(&job, to_tx, to, code);
}

int pvmem_snappy_decompress(pvmem_tx *from_tx, const char *from, pvmem_tx *to_tx, const char *to) {
    /* At best 3 bytes stand for 64. A header that claims more must not get its room. */
    enum { MOST_EXPANSION = 22 };
    struct job job;
    size_t len;
    int code = start(&job, from_tx, from);
    if (code != 0)
        return code;
    if (pvmem_frames_begin(job.input, job.len))
        return pvmem_snappy_decompress_framed(from_tx, from, to_tx, to);
    job.invalid = snappy_uncompressed_length(job.input, job.len, &len) != SNAPPY_OK ||
                  len / MOST_EXPANSION > job.len;
    if (!job.invalid)
        code = finish(&job, to_tx, to, pvmem_put_with(to_tx, to, decompress, &job, len));
    return job.invalid ? refuse(PVMEM_EDAMAGED, "its bytes are not in Snappy's raw format") : code;
}

const char *pvmem_snappy_errmsg(void) {
    return refusal ? refusal : pvmem_errmsg();
}
