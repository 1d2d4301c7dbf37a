// Files that are open for reading. They hand out the store's own bytes, unless those are damaged.

#ifndef PVMEM_LEVELDB_READERS_H
#define PVMEM_LEVELDB_READERS_H

#include <leveldb/env.h>

#include "records.h"

namespace pvmem_leveldb {

class SequentialReader final : public leveldb::SequentialFile {
  public:
    SequentialReader(Pin pin, bool has_records) : pin_(std::move(pin)), has_records_(has_records) {
    }

    // After a failed read LevelDB would drop the rest of a log. After a bad record it reports the
    // corruption, and goes on with its next block.
    Status Read(size_t len, Slice *result, char *scratch) override {
        const Status status = pin_.Range(position_, len, result);
        if (!status.ok()) {
            if (!has_records_ || len != records::kBlock || position_ % len != 0)
                return status;
            len = std::min<uint64_t>(len, pin_.size() - position_);
            records::CutShort(scratch, pin_.CopyWholeBlocks(position_, len, scratch), len);
            *result = {scratch, len};
        }
        position_ += result->size();
        return Status::OK();
    }

    Status Skip(uint64_t len) override {
        position_ += std::min<uint64_t>(len, pin_.size() - position_);
        return Status::OK();
    }

  private:
    const Pin pin_;
    const bool has_records_;
    uint64_t position_ = 0;
};

class RandomReader final : public leveldb::RandomAccessFile {
  public:
    explicit RandomReader(Pin pin) : pin_(std::move(pin)) {
    }

    Status Read(uint64_t offset, size_t len, Slice *result, char *) const override {
        const Status status = pin_.Range(offset, len, result);
        return offset <= pin_.size() ? status : Status::IOError("a read starts past the end");
    }

  private:
    const Pin pin_;
};

} // namespace pvmem_leveldb

#endif
