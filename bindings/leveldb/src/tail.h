// The newest bytes of a file that is being written, on a direct medium.
//
// A transaction for each Flush would cost as much as the system call that it replaces. So a busy
// file's flushes are plain stores to a tail, an unlogged object under a root, and a Sync is one
// fence. One transaction moves them to the file's object and empties the tail. After a crash the
// next open of the store does that, in any program: docs/format.md has the layout.

#ifndef PVMEM_LEVELDB_TAIL_H
#define PVMEM_LEVELDB_TAIL_H

#include <memory>

#include "frames.h"
#include "transact.h"

namespace pvmem_leveldb {

// Each call that returns int gives a libpvmem code, and changes nothing if it fails.
class Tail {
  public:
    // It holds all of a log or a table, at LevelDB's default sizes.
    static constexpr size_t kRoom = 5 << 20;

    static int Create(pvmem *store, std::unique_ptr<Tail> *out) {
        std::unique_ptr<Tail> tail(new Tail(store));
        void *memory = nullptr;
        const int code = Transact(store, PVMEM_BUFFERED, [&](pvmem_tx *tx) {
            const int code = pvmem_alloc_unlogged(tx, kStart + kRoom, &tail->ref_, &memory);
            tail->root_ = kRoots + std::to_string(tail->ref_);
            return code ? code : pvmem_set_root(tx, tail->root_.c_str(), kType, tail->ref_);
        });
        if (code == 0) {
            tail->frames_ = static_cast<char *>(memory) + kStart;
            *out = std::move(tail);
        }
        return code;
    }

    bool Append(const Slice &data) {
        if (frames::Size(data.size()) + frames::kWord > kRoom - end_)
            return false;
        end_ = frames::Write(frames_, epoch_, end_, {data.data(), data.size()});
        return true;
    }

    int Sync() {
        const int code = pvmem_persist(store_, frames_ + synced_, end_ + frames::kWord - synced_);
        if (code == 0)
            synced_ = end_;
        return code;
    }

    // Moves its bytes to their object. From then on it continues `next`, or nothing if that is "".
    // A tail that continues one object is never given another at once.
    int Drain(const std::string &next) {
        gathered_.clear();
        frames::Gather({frames_, end_}, &gathered_);
        if (name_.empty()) {
            // Frames of an earlier epoch would pass for torn ones.
            frames::Terminate(frames_, 0);
            if (const int code = Sync())
                return code;
        }
        const int code = Transact(store_, PVMEM_BUFFERED, [&](pvmem_tx *tx) {
            const int code = gathered_.empty() ? 0
                                               : pvmem_append(tx, name_.c_str(), gathered_.data(),
                                                              gathered_.size());
            return code ? code : Relabel(tx, next);
        });
        if (code == 0)
            Restart(next);
        return code;
    }

    // Drops its bytes, as part of the transaction that ends their object. Once that has committed,
    // call Restart("").
    int Discard(pvmem_tx *tx) const {
        return Relabel(tx, "");
    }

    void Restart(const std::string &name) {
        name_ = name;
        epoch_++;
        end_ = synced_ = 0;
    }

    // Frees a tail that continues nothing.
    int Destroy() {
        return Transact(store_, PVMEM_BUFFERED, [&](pvmem_tx *tx) {
            const int code = pvmem_delete_root(tx, root_.c_str());
            return code ? code : pvmem_free(tx, ref_);
        });
    }

  private:
    // The start of the object, which only transactions change. The name follows it.
    struct Label {
        uint64_t epoch;
        // The object's length and checksum. If another program changes it, the tail is void.
        uint64_t len, checksum;
        uint64_t name_len;
    };

    static constexpr char kRoots[] = "pvmem_leveldb/tail/";
    static constexpr uint64_t kType = 0x326c696174;
    static constexpr size_t kStart = 8192;
    static_assert(sizeof(Label) + PVMEM_NAME_MAX <= kStart && kRoom <= frames::kLenMask);

    explicit Tail(pvmem *store) : store_(store) {
    }

    int Relabel(pvmem_tx *tx, const std::string &name) const {
        pvmem_metadata object = PVMEM_METADATA_INIT;
        if (const int code = name.empty() ? 0 : pvmem_get_metadata(tx, name.c_str(), &object))
            return code;
        const Label label = {epoch_ + 1, object.size, object.checksum, name.size()};
        const std::string bytes =
            std::string(reinterpret_cast<const char *>(&label), sizeof label) + name;
        return pvmem_overwrite(tx, ref_, 0, bytes.data(), bytes.size());
    }

    pvmem *const store_;
    pvmem_ref ref_ = 0;
    std::string root_, name_;
    char *frames_ = nullptr;
    uint64_t epoch_ = 0;
    size_t end_ = 0, synced_ = 0;
    std::string gathered_;
};

} // namespace pvmem_leveldb

#endif
