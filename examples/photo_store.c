/*
 * The photo store of the pVM paper: a named object that links to an unnamed one for each photo.
 *
 *     cc photo_store.c $(pkg-config --cflags --libs pvmem) -o photo_store
 *     ./photo_store album.pvm add a.jpg b.jpg     adds all of them, or none
 *     ./photo_store album.pvm list
 *     ./photo_store album.pvm show a.jpg > copy.jpg
 *     ./photo_store album.pvm remove b.jpg
 */

#include <pvmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TITLE_SIZE 256

/* The named object. Photos form a list, newest first. */
struct album {
    pvmem_ref first;
};

struct photo {
    pvmem_ref next;
    pvmem_ref image; /* an object of its own, so that listing reads no image */
    uint64_t image_len;
    char title[TITLE_SIZE];
};

static pvmem *store;

/* Exiting in a transaction is as safe as a crash: none of it happened. */
static void die(const char *subject, const char *problem) {
    fprintf(stderr, "photo_store: %s: %s\n", subject, problem);
    exit(EXIT_FAILURE);
}

static void require(int succeeded) {
    if (!succeeded)
        die(pvmem_errname(pvmem_errcode()), pvmem_errmsg());
}

static struct album *read_album(void) {
    size_t len = sizeof(struct album);
    struct album *album = nvread(store, "img_root", &len);
    if (!album && pvmem_errcode() == PVMEM_ENOTFOUND)
        album = nvmalloc(store, "img_root", len);
    require(album != NULL);
    if (len != sizeof *album)
        die("img_root", "not an album");
    return album;
}

static struct photo *follow(pvmem_ref link) {
    size_t len;
    if (!link)
        return NULL;
    struct photo *photo = nvfollow(store, link, &len);
    require(photo != NULL);
    if (len != sizeof *photo || photo->title[TITLE_SIZE - 1])
        die("img_root", "links to something that is not a photo");
    return photo;
}

/* Finds a photo, and the link to it, which is the start of the working copy that holds it. */
static struct photo *find(struct album *album, const char *title, pvmem_ref **link) {
    struct photo *photo;
    for (*link = &album->first; (photo = follow(**link)); *link = &photo->next)
        if (strcmp(photo->title, title) == 0)
            break;
    return photo;
}

static void add(struct album *album, const char *path) {
    pvmem_ref *link;
    if (strlen(path) >= TITLE_SIZE)
        die(path, "the name is too long");
    if (find(album, path, &link))
        die(path, "already in the album");

    FILE *file = fopen(path, "rb");
    long len = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    if (len <= 0 || fseek(file, 0, SEEK_SET) != 0)
        die(path, "missing, unreadable or empty");
    void *image = nvmalloc(store, NULL, (size_t)len);
    require(image != NULL);
    if (fread(image, (size_t)len, 1, file) != 1 || fclose(file) != 0)
        die(path, "cannot be read");

    struct photo *photo = nvmalloc(store, NULL, sizeof *photo);
    require(photo != NULL);
    strcpy(photo->title, path);
    photo->image = nvlink(store, image);
    photo->image_len = (uint64_t)len;
    photo->next = album->first;
    album->first = nvlink(store, photo);

    require(nvcommit(store, image) == 0 && nvrelease(store, image) == 0);
    require(nvcommit(store, photo) == 0 && nvcommit(store, album) == 0);
}

static void show(struct album *album, const char *title) {
    pvmem_ref *link;
    size_t len;
    struct photo *photo = find(album, title, &link);
    if (!photo)
        die(title, "not in the album");
    void *image = nvfollow(store, photo->image, &len);
    require(image != NULL);
    fwrite(image, 1, len, stdout);
}

static void remove_photo(struct album *album, const char *title) {
    pvmem_ref *link;
    struct photo *photo = find(album, title, &link);
    if (!photo)
        die(title, "not in the album");
    *link = photo->next;
    require(nvcommit_range(store, link, 0, sizeof *link) == 0);
    require(nvdelete(store, nvfollow(store, photo->image, NULL)) == 0);
    require(nvdelete(store, photo) == 0);
}

static void list(struct album *album) {
    for (struct photo *photo = follow(album->first); photo; photo = follow(photo->next))
        printf("%llu\t%s\n", (unsigned long long)photo->image_len, photo->title);
}

int main(int argc, char **argv) {
    const char *verb = argc > 2 ? argv[2] : "";
    void (*each)(struct album *, const char *) = strcmp(verb, "add") == 0      ? add
                                                 : strcmp(verb, "show") == 0   ? show
                                                 : strcmp(verb, "remove") == 0 ? remove_photo
                                                                               : NULL;
    if (each ? argc < 4 : argc != 3 || strcmp(verb, "list") != 0)
        die("usage", "photo_store STORE list | add FILE... | show TITLE... | remove TITLE...");

    pvmem_options options = PVMEM_OPTIONS_INIT;
    pvmem_tx *tx;
    options.flags = each == add ? 0 : PVMEM_NO_CREATE;
    require(pvmem_open(argv[1], &options, &store) == 0);
    /* The work reads files and prints, so it must not be run twice. */
    require(pvmem_begin(store, PVMEM_EXCLUSIVE, &tx) == 0);

    struct album *album = read_album();
    if (!each)
        list(album);
    for (int i = 3; i < argc; i++)
        each(album, argv[i]);

    require(pvmem_commit(tx) == 0 && pvmem_close(store) == 0);
    if (fflush(stdout) != 0 || ferror(stdout))
        die("standard output", "cannot be written");
    return EXIT_SUCCESS;
}
