// What the parts of pvmem-paper share. Any failure ends the process with a message.

#ifndef SUITE_H
#define SUITE_H

#include <pvmem.h>

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// ---- way.cc: where a workload keeps its data

[[noreturn]] void Fail(const std::string &why);
void Check(int pvmem_code);
// Fails with errno unless `ok`.
void CheckSystem(bool ok, const std::string &what);

struct Way {
    enum Kind { kBlock, kMmap, kObjects, kModule } kind;
    // A directory, or a store.
    std::string path;

    const char *name() const;
    bool has_objects() const {
        return kind >= kObjects;
    }
    pvmem *Open() const;

    // Whole files or objects, by name. Files take block I/O.
    using Put = std::function<void(const std::string &name, std::string_view bytes)>;
    void Fill(const std::function<void(const Put &)> &with) const;
    void Visit(const std::vector<std::string> &names,
               const std::function<void(std::string_view)> &visit) const;
    // Removes everything under `directory`, which ends in a slash or is empty.
    void Clear(const std::string &directory) const;
    // The bytes of its blocks, unless it is on the module.
    uint64_t Footprint() const;
    // Leaves the file system nothing to write back during the next round.
    void Settle() const;
};

// Reads a whole file with one call, into a buffer that only grows.
std::string_view ReadFile(const std::string &path, std::vector<char> *buffer);

// A whole file, mapped for reading.
class Mapped {
  public:
    explicit Mapped(const std::string &path);
    Mapped(const Mapped &) = delete;
    ~Mapped();
    std::string_view bytes;
};

// Folds `bytes` into a digest.
uint64_t Mix(uint64_t digest, std::string_view bytes);

// ---- The workloads. Each step runs in a process of its own.

struct Workload {
    std::string name;
    uint64_t operations, bytes;
    // Once for each way, and before each round: off the clock.
    std::function<void(const Way &)> prepare, reset;
    // From opening to closing. It returns a digest of what it read.
    std::function<uint64_t(const Way &)> run;
    // A digest of what the round left behind.
    std::function<uint64_t(const Way &)> digest;
};

struct File {
    std::string name; // relative to the tree
    uint64_t size;
};

// tree.cc: a tree's files, shuffled; and those under `limit` that fit in `total` bytes, by name.
std::vector<File> ListTree(const std::string &tree);
std::vector<File> Sample(const std::vector<File> &all, uint64_t limit, uint64_t total);

std::vector<Workload> LevelDb(uint64_t operations, uint64_t synced_operations);
Workload Snappy(const std::string &name, const std::string &tree, const std::vector<File> &files);
Workload WordCount(const std::string &tree, const std::vector<File> &files);

// ---- measure.cc

struct Cost {
    double seconds, processor_seconds, kernel_seconds;
    uint64_t faults, footprint, result;
};

// The footprint that a step has noted while its data was open, if any.
inline uint64_t noted_footprint;

// Each runs `step` in a child process.
Cost Measure(const std::function<uint64_t()> &step);
void Apart(const std::function<void()> &step);
uint64_t CountSystemCalls(const std::function<void()> &step);

#endif
