#include "suite.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

namespace fs = std::filesystem;

void Fail(const std::string &why) {
    std::fprintf(stderr, "error: %s\n", why.c_str());
    _exit(1);
}

void Check(int code) {
    if (code != 0)
        Fail(pvmem_errmsg());
}

void CheckSystem(bool ok, const std::string &what) {
    if (!ok)
        Fail(what + ": " + std::strerror(errno));
}

const char *Way::name() const {
    static const char *const names[] = {"block", "mmap", "objects", "module"};
    return names[kind];
}

pvmem *Way::Open() const {
    pvmem *store;
    Check(pvmem_open(path.c_str(), nullptr, &store));
    return store;
}

void Way::Fill(const std::function<void(const Put &)> &with) const {
    if (!has_objects()) {
        with([&](const std::string &name, std::string_view bytes) {
            const fs::path file = path + "/" + name;
            fs::create_directories(file.parent_path());
            std::ofstream stream(file);
            CheckSystem(stream.write(bytes.data(), bytes.size()).flush().good(), file);
        });
        return;
    }
    pvmem *store = Open();
    with([&](const std::string &name, std::string_view bytes) {
        pvmem_tx *tx;
        Check(pvmem_begin(store, PVMEM_BUFFERED, &tx));
        Check(pvmem_put(tx, name.c_str(), bytes.data(), bytes.size()));
        Check(pvmem_commit(tx));
    });
    Check(pvmem_close(store));
}

void Way::Visit(const std::vector<std::string> &names,
                const std::function<void(std::string_view)> &visit) const {
    if (!has_objects()) {
        std::vector<char> buffer;
        for (const std::string &name : names)
            visit(ReadFile(path + "/" + name, &buffer));
        return;
    }
    pvmem *store = Open();
    pvmem_tx *tx;
    Check(pvmem_begin(store, PVMEM_READ_ONLY, &tx));
    for (const std::string &name : names) {
        const void *data;
        size_t len;
        Check(pvmem_get(tx, name.c_str(), &data, &len));
        visit({static_cast<const char *>(data), len});
    }
    pvmem_abort(tx);
    Check(pvmem_close(store));
}

void Way::Clear(const std::string &directory) const {
    if (!has_objects()) {
        fs::remove_all(path + "/" + directory);
        fs::create_directories(path);
        return;
    }
    pvmem *store = Open();
    pvmem_tx *tx;
    char name[PVMEM_NAME_MAX + 1] = "";
    Check(pvmem_begin(store, 0, &tx));
    while (pvmem_list(tx, directory.c_str(), name, name, sizeof name) == 0)
        Check(pvmem_delete(tx, name));
    Check(pvmem_commit(tx));
    Check(pvmem_close(store));
}

uint64_t Way::Footprint() const {
    // A file may be removed meanwhile.
    const auto of = [](const fs::path &file) -> uint64_t {
        struct stat status;
        return stat(file.c_str(), &status) == 0 ? 512 * status.st_blocks : 0;
    };
    uint64_t bytes = of(path);
    if (!has_objects())
        for (const auto &entry : fs::recursive_directory_iterator(path))
            bytes += of(entry);
    return bytes;
}

void Way::Settle() const {
    if (kind != kModule) {
        const int fd = open(path.c_str(), O_RDONLY);
        CheckSystem(fd >= 0 && syncfs(fd) == 0, path);
        close(fd);
    }
}

static int OpenToRead(const std::string &path, size_t *size) {
    struct stat status;
    const int fd = open(path.c_str(), O_RDONLY);
    CheckSystem(fd >= 0 && fstat(fd, &status) == 0, path);
    *size = status.st_size;
    return fd;
}

std::string_view ReadFile(const std::string &path, std::vector<char> *buffer) {
    size_t size;
    const int fd = OpenToRead(path, &size);
    if (buffer->size() < size)
        buffer->resize(size);
    CheckSystem(read(fd, buffer->data(), size) == static_cast<ssize_t>(size), path);
    close(fd);
    return {buffer->data(), size};
}

Mapped::Mapped(const std::string &path) {
    size_t size;
    const int fd = OpenToRead(path, &size);
    if (size > 0) {
        const void *start = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0);
        CheckSystem(start != MAP_FAILED, path);
        bytes = {static_cast<const char *>(start), size};
    }
    close(fd);
}

Mapped::~Mapped() {
    if (!bytes.empty())
        munmap(const_cast<char *>(bytes.data()), bytes.size());
}

uint64_t Mix(uint64_t digest, std::string_view bytes) {
    return (digest + 1) * 0x9E3779B97F4A7C15 + std::hash<std::string_view>()(bytes);
}
