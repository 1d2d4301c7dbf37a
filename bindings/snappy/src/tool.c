/* pvmem-snappy: compresses or decompresses the objects of a store. */

#include <pvmem_snappy.h>

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const char usage[] =
    "usage: pvmem-snappy [-dfkz] [-w SECONDS] STORE [PREFIX]\n"
    "Replaces each object NAME that starts with PREFIX by NAME.snappy, in Snappy's raw format.\n"
    "\n"
    "  -z, --framed        write NAME.sz instead, in the framed format\n"
    "  -d, --decompress    the reverse, for both formats\n"
    "  -f, --force         replace an output that is already there\n"
    "  -k, --keep          keep the inputs\n"
    "  -w, --wait=SECONDS  fail if another process keeps the store for this long\n";

static const struct format {
    const char *suffix;
    int (*compress)(pvmem_tx *, const char *, pvmem_tx *, const char *);
    int (*decompress)(pvmem_tx *, const char *, pvmem_tx *, const char *);
} formats[] = {
    {".snappy", pvmem_snappy_compress, pvmem_snappy_decompress},
    {".sz", pvmem_snappy_compress_framed, pvmem_snappy_decompress_framed},
};

static bool decompressing, force, framed, keep;
static uint32_t wait_ms = UINT32_MAX;

struct totals {
    uint64_t objects, bytes_in, bytes_out, failures;
};

/* A batch shares one sync. It ends early in a full store, where its commit makes room. */
enum { BATCH_OBJECTS = 256, BATCH_BYTES = 16 << 20 };

/* The format that a name's suffix stands for, or NULL. */
static const struct format *format_of(const char *name) {
    for (size_t i = 0, len = strlen(name); i < sizeof formats / sizeof *formats; i++) {
        const size_t suffix = strlen(formats[i].suffix);
        if (len > suffix && name[len - suffix - 1] != '/' &&
            strcasecmp(name + len - suffix, formats[i].suffix) == 0)
            return &formats[i];
    }
    return NULL;
}

/* A name may hold bytes that a terminal would obey. */
static void complain(const char *name, const char *why) {
    fputs("error: ", stderr);
    for (const unsigned char *byte = (const unsigned char *)name; *byte; byte++)
        fprintf(stderr, iscntrl(*byte) ? "\\x%02x" : "%c", *byte);
    fprintf(stderr, ": %s\n", why);
}

/* Returns NULL, or why the object is left as it is. */
static const char *convert(pvmem_tx *tx, const char *from, struct totals *totals) {
    pvmem_metadata input = PVMEM_METADATA_INIT, output = PVMEM_METADATA_INIT;
    const struct format *format = decompressing ? format_of(from) : &formats[framed];
    char to[PVMEM_NAME_MAX + sizeof ".snappy"];
    int stem = (int)(strlen(from) - (decompressing ? strlen(format->suffix) : 0));
    snprintf(to, sizeof to, "%.*s%s", stem, from, decompressing ? "" : format->suffix);

    if (pvmem_get_metadata(tx, from, &input) != 0)
        return pvmem_errmsg();
    if (!keep && input.is_protected)
        return "it is write-protected; --keep leaves it in place";
    if (!keep && input.keep_versions)
        return "its earlier versions would be lost; --keep leaves it in place";
    if (!force && pvmem_get_metadata(tx, to, &output) == 0)
        return "its output is already there; --force replaces that";
    if ((decompressing ? format->decompress : format->compress)(tx, from, tx, to) != 0)
        return pvmem_snappy_errmsg();
    if (pvmem_get_metadata(tx, to, &output) != 0 || (!keep && pvmem_delete(tx, from) != 0))
        return pvmem_errmsg();
    totals->objects++;
    totals->bytes_in += input.size;
    totals->bytes_out += output.size;
    return NULL;
}

/*
 * Converts the objects after `name`, and leaves the last one's there. Returns PVMEM_ENOTFOUND once
 * the last batch has committed.
 */
static int convert_batch(pvmem *store, const char *prefix, char *name, struct totals *totals) {
    struct totals after = *totals;
    char next[PVMEM_NAME_MAX + 1];
    pvmem_tx *tx;
    int code = pvmem_begin(store, PVMEM_EXCLUSIVE, &tx);
    if (code != 0)
        return code;
    while (after.objects - totals->objects < BATCH_OBJECTS &&
           after.bytes_in - totals->bytes_in < BATCH_BYTES &&
           (code = pvmem_list(tx, prefix, name, next, sizeof next)) == 0) {
        const char *why = !format_of(next) != decompressing ? convert(tx, next, &after) : NULL;
        if (why && pvmem_errcode() == PVMEM_EFULL && after.objects > totals->objects)
            break;
        strcpy(name, next);
        if (why) {
            complain(name, why);
            after.failures++;
        }
    }
    int committed = pvmem_commit(tx);
    if (committed != 0)
        return committed;
    *totals = after;
    return code;
}

static int open_store(const char *path, pvmem **store) {
    pvmem_options options = PVMEM_OPTIONS_INIT;
    pvmem_stats stats = PVMEM_STATS_INIT;
    options.flags = PVMEM_NO_CREATE;
    int code = pvmem_open(path, &options, store);
    if (code == PVMEM_EINUSE && wait_ms != 0) {
        if (isatty(STDERR_FILENO))
            fprintf(stderr, "waiting: %s\n", pvmem_errmsg());
        options.wait_ms = wait_ms;
        code = pvmem_open(path, &options, store);
    }
    if (code == 0 && pvmem_stat(*store, &stats) == 0 && stats.dropped_at_open != 0)
        fprintf(stderr, "warning: %s was not closed, and recovery dropped a partial record\n",
                path);
    return code;
}

static bool parse_wait(const char *text) {
    char *end;
    const double ms = 1000 * strtod(text, &end);
    if (end == text || *end || !(ms >= 0))
        return false;
    wait_ms = ms < UINT32_MAX ? (uint32_t)ms : UINT32_MAX;
    return true;
}

static int run(const char *path, const char *prefix) {
    struct totals totals = {0};
    char name[PVMEM_NAME_MAX + 1] = "";
    pvmem *store;
    int code = open_store(path, &store);
    if (code == 0) {
        while ((code = convert_batch(store, prefix, name, &totals)) == 0)
            ;
        if (code == PVMEM_ENOTFOUND)
            code = pvmem_close(store);
        printf("%" PRIu64 " objects: %" PRIu64 " bytes to %" PRIu64 "\n", totals.objects,
               totals.bytes_in, totals.bytes_out);
    }
    if (code != 0)
        fprintf(stderr, "error: %s\n", pvmem_errmsg());
    return code != 0 || totals.failures != 0;
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"decompress", no_argument, NULL, 'd'},
        {"force", no_argument, NULL, 'f'},
        {"keep", no_argument, NULL, 'k'},
        {"wait", required_argument, NULL, 'w'},
        {"framed", no_argument, NULL, 'z'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    for (int option; (option = getopt_long(argc, argv, "dfkw:zh", options, NULL)) != -1;) {
        decompressing |= option == 'd';
        force |= option == 'f';
        framed |= option == 'z';
        keep |= option == 'k';
        if (option == 'h' || option == '?' || (option == 'w' && !parse_wait(optarg))) {
            fputs(usage, option == 'h' ? stdout : stderr);
            return option == 'h' ? 0 : 2;
        }
    }
    if (argc - optind != 1 && argc - optind != 2) {
        fputs(usage, stderr);
        return 2;
    }
    return run(argv[optind], argv[optind + 1] ? argv[optind + 1] : "");
}
