// What the Env knows of LevelDB's files. The format of logs and manifests is in its
// doc/log_format.md.

#ifndef PVMEM_LEVELDB_RECORDS_H
#define PVMEM_LEVELDB_RECORDS_H

#include <filesystem>

#include "pin.h"

namespace pvmem_leveldb::records {

inline bool IsLogOrManifest(const std::filesystem::path &name) {
    return name.extension() == ".log" || Slice(name.filename().native()).starts_with("MANIFEST-");
}

inline bool IsTable(const std::filesystem::path &name) {
    return name.extension() == ".ldb";
}

// Where RepairDB moves the files that it has no more use for.
inline bool IsSetAside(const std::filesystem::path &name) {
    return name.parent_path().filename() == "lost";
}

constexpr size_t kBlock = 32 << 10, kHeader = 7;

// Where the fragment ends whose header is at `at`.
inline size_t EndOf(const char *block, size_t at) {
    return at + kHeader + uint8_t(block[at + 4]) + (uint8_t(block[at + 5]) << 8);
}

// Ends a block, of which only the first `whole` bytes are right, with the last fragment in those.
// RepairDB verifies no checksum, and would take a part for the whole. An empty record that fails
// its checksum follows, since LevelDB would pass over mere zeros in silence.
inline void CutShort(char *block, size_t whole, size_t size) {
    size_t at = 0;
    while (at + kHeader <= whole && EndOf(block, at) <= whole)
        at = EndOf(block, at);
    std::fill(block + at, block + size, 0);
    std::copy_n("\1\1\1\1\0\0\1", std::min(kHeader, size - at), block + at);
}

// No fragment of a record leaves its block, so the last block tells. A damaged one is no place to
// go on either.
inline bool EndsInsideOne(const Pin &file) {
    constexpr char kWhole = 1, kLast = 4;
    if (file.size() == 0)
        return false;
    Slice block;
    if (!file.Range((file.size() - 1) / kBlock * kBlock, kBlock, &block).ok())
        return true;
    size_t at = 0;
    char type = 0;
    while (at < block.size() && at + kHeader <= kBlock) {
        if (at + kHeader > block.size())
            return true;
        type = block[at + 6];
        at = EndOf(block.data(), at);
    }
    return at > block.size() || (type != kWhole && type != kLast);
}

} // namespace pvmem_leveldb::records

#endif
