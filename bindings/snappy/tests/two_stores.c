/* two_stores FROM TO: the library's calls, across stores and onto their own source. */

#include <pvmem_snappy.h>

#include <assert.h>
#include <string.h>

int main(int argc, char **argv) {
    static char text[1 << 20];
    pvmem *from, *to;
    pvmem_tx *reading, *writing;
    const void *data;
    size_t len;
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)(i * i >> 9);
    assert(argc == 3 && !pvmem_open(argv[1], NULL, &from) && !pvmem_open(argv[2], NULL, &to));
    assert(!pvmem_begin(from, 0, &reading) && !pvmem_begin(to, 0, &writing));
    assert(!pvmem_put(reading, "text", text, sizeof text));

    assert(!pvmem_snappy_compress(reading, "text", writing, "copy"));
    assert(!pvmem_snappy_decompress(writing, "copy", writing, "copy"));
    assert(!pvmem_snappy_compress_framed(writing, "copy", writing, "copy"));
    assert(!pvmem_snappy_decompress_framed(writing, "copy", writing, "copy"));
    assert(!pvmem_put(reading, "junk", "\x05junk", 5));
    assert(pvmem_snappy_decompress(reading, "junk", writing, "copy") == PVMEM_EDAMAGED);
    assert(strstr(pvmem_snappy_errmsg(), "raw format"));
    assert(pvmem_snappy_compress(reading, "absent", writing, "copy") == PVMEM_ENOTFOUND);
    assert(strstr(pvmem_snappy_errmsg(), "absent"));

    assert(!pvmem_get(writing, "copy", &data, &len));
    assert(len == sizeof text && !memcmp(data, text, len));
    return pvmem_commit(reading) || pvmem_commit(writing) || pvmem_close(from) || pvmem_close(to);
}
