// A store that is open only while it is in use. So closing a database checkpoints the store and
// lets another process in, as it does on a file system.

#ifndef PVMEM_LEVELDB_STORE_H
#define PVMEM_LEVELDB_STORE_H

#include <optional>

#include "volume.h"

namespace pvmem_leveldb {

// Keeps the store open.
using Lease = std::shared_ptr<Volume>;

class Store {
  public:
    // Every open has `flags`.
    Store(std::string path, unsigned flags) : path_(std::move(path)), flags_(flags) {
    }

    explicit Store(pvmem *borrowed) : handle_(borrowed) {
    }

    // `flags` are those of pvmem_options, and `lease` is empty.
    int Open(unsigned flags, Lease *lease) {
        const std::lock_guard lock(mutex_);
        if (leases_ == 0) {
            pvmem_options options = PVMEM_OPTIONS_INIT;
            options.flags = flags | flags_;
            if (const int code = path_ ? pvmem_open(path_->c_str(), &options, &handle_) : 0)
                return code;
            volume_.emplace(handle_);
        }
        leases_++;
        *lease = Lease(&*volume_, [this](Volume *) {
            const std::lock_guard lock(mutex_);
            if (--leases_ == 0)
                Close();
        });
        return 0;
    }

    // Runs `body` in a transaction on a read-only handle of its own, beside the writer in another
    // process.
    template <typename Body> int Look(Body body) {
        pvmem_options options = PVMEM_OPTIONS_INIT;
        options.flags = PVMEM_READ_ONLY;
        pvmem *reader;
        int code = pvmem_open(path_.value().c_str(), &options, &reader);
        if (code == 0) {
            code = Transact(reader, PVMEM_READ_ONLY, body);
            pvmem_close(reader);
        }
        return code;
    }

  private:
    // A close that fails is like a crash: nothing synced is lost, and the next open recovers.
    void Close() {
        volume_.reset();
        if (path_)
            pvmem_close(handle_);
    }

    const std::optional<std::string> path_; // absent if the program opened the store
    const unsigned flags_ = 0;
    std::mutex mutex_;
    pvmem *handle_ = nullptr;
    std::optional<Volume> volume_;
    size_t leases_ = 0;
};

} // namespace pvmem_leveldb

#endif
