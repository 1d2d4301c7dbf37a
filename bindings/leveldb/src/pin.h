// An object as it was when it was opened, even if it is then replaced or deleted.

#ifndef PVMEM_LEVELDB_PIN_H
#define PVMEM_LEVELDB_PIN_H

#include <algorithm>
#include <atomic>
#include <vector>

#include "store.h"

namespace pvmem_leveldb {

// Each call that returns int gives a libpvmem code.
class Pin {
  public:
    // What the store verifies at a time.
    static constexpr size_t kBlock = 4096;

    int Take(Lease lease, const std::string &name) {
        lease_ = std::move(lease);
        name_ = name;
        return Transact(lease_->store(), PVMEM_READ_ONLY, [&](pvmem_tx *tx) {
            pvmem_pinned *pinned;
            int code = pvmem_pin_lazily(tx, name.c_str(), &pinned, &size_);
            // A small object is one block, and is lost whole.
            if (code == PVMEM_EDAMAGED && SizeOf(tx, name, &size_) == 0 && size_ <= 2 * kBlock) {
                damage_ = pvmem_errmsg();
                return 0;
            }
            if (code != 0)
                return code;
            pinned_.reset(pinned);
            passed_ = std::vector<std::atomic<bool>>(size_ / kBlock + 1);
            return pvmem_pinned_range(pinned, 0, 0, &data_);
        });
    }

    // As much of the range as the object has.
    Status Range(uint64_t offset, uint64_t len, Slice *out) const {
        offset = std::min<uint64_t>(offset, size_);
        len = std::min<uint64_t>(len, size_ - offset);
        *out = {};
        if (!pinned_)
            return len == 0 ? Status::OK() : Status::Corruption(name_, damage_);
        // A call takes a lock that all threads share, so each block needs only one.
        for (size_t block = offset / kBlock; len > 0 && block * kBlock < offset + len; block++) {
            if (passed_[block].load(std::memory_order_relaxed))
                continue;
            const void *unused;
            if (const int code = pvmem_pinned_range(pinned_.get(), block * kBlock, 1, &unused))
                return ToStatus(code, name_);
            passed_[block].store(true, std::memory_order_relaxed);
        }
        *out = {static_cast<const char *>(data_) + offset, len};
        return Status::OK();
    }

    // Copies a range of the object, with zeros for each damaged block. Returns how many bytes
    // precede the first of those.
    size_t CopyWholeBlocks(uint64_t offset, size_t len, char *to) const {
        size_t whole = len;
        for (size_t done = 0, part; done < len; done += part) {
            part = std::min(kBlock - (offset + done) % kBlock, len - done);
            Slice bytes;
            if (!Range(offset + done, part, &bytes).ok())
                whole = std::min(whole, done);
            std::fill(std::copy_n(bytes.data(), bytes.size(), to + done), to + done + part, 0);
        }
        return whole;
    }

    size_t size() const {
        return size_;
    }

  private:
    Lease lease_;
    std::string name_, damage_;
    std::unique_ptr<pvmem_pinned, int (*)(pvmem_pinned *)> pinned_{nullptr, pvmem_unpin};
    const void *data_ = nullptr;
    size_t size_ = 0;
    mutable std::vector<std::atomic<bool>> passed_;
};

} // namespace pvmem_leveldb

#endif
