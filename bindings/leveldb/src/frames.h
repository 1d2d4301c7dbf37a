// A log in memory that a crash can tear: each append is a frame, under a word that checks it.
//
// The word is the length in its low 24 bits, and above them a hash of the bytes, their place and an
// epoch. So nothing needs ordering. A word of zeros follows the last frame, which tells the end of
// the log from a frame that is torn or damaged. After a crash the store reads the frames itself.

#ifndef PVMEM_LEVELDB_FRAMES_H
#define PVMEM_LEVELDB_FRAMES_H

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace pvmem_leveldb::frames {

constexpr size_t kWord = 8;
constexpr uint64_t kLenMask = (1 << 24) - 1;

// The room that a frame of `len` bytes takes.
constexpr size_t Size(size_t len) {
    return kWord + (len + kWord - 1) / kWord * kWord;
}

inline uint64_t Load(const char *at) {
    uint64_t word;
    std::memcpy(&word, at, kWord);
    return word;
}

inline uint64_t Seal(uint64_t epoch, size_t at, std::string_view bytes) {
    constexpr uint64_t kStep = 0x9E3779B97F4A7C15, kMix = 0xD6E8FEB86659FD93;
    const auto mix = [](uint64_t word) {
        const __uint128_t product = __uint128_t{word} * kMix;
        return static_cast<uint64_t>(product ^ (product >> 64));
    };
    uint64_t key = mix(mix(epoch + kStep) ^ (at << 24 | bytes.size())), sum = key, last = 0;
    size_t done = 0;
    for (; done + kWord <= bytes.size(); done += kWord)
        sum += mix(Load(&bytes[done]) ^ (key += kStep));
    for (; done < bytes.size(); done++)
        last = last << 8 | static_cast<uint8_t>(bytes[done]);
    return (mix(sum + mix(last ^ (key + kStep))) & ~kLenMask) | bytes.size();
}

// Ends the log at `at`.
inline void Terminate(char *log, size_t at) {
    std::memset(log + at, 0, kWord);
}

// Writes a frame of 1 to kLenMask bytes at `at`, and returns where the next goes. There is room for
// one more word.
inline size_t Write(char *log, uint64_t epoch, size_t at, std::string_view bytes) {
    const uint64_t seal = Seal(epoch, at, bytes);
    Terminate(log, at + Size(bytes.size()));
    std::memcpy(log + at + kWord, bytes.data(), bytes.size());
    std::memcpy(log + at, &seal, kWord);
    return at + Size(bytes.size());
}

// Adds the bytes of `log`, which is whole frames, to `out`.
inline void Gather(std::string_view log, std::string *out) {
    out->reserve(out->size() + log.size());
    for (size_t at = 0, len; at < log.size(); at += Size(len)) {
        len = Load(&log[at]) & kLenMask;
        out->append(&log[at + kWord], len);
    }
}

} // namespace pvmem_leveldb::frames

#endif
