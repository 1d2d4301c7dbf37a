// An open store, as files: it knows which are being written.
//
// Every change is a buffered commit. A power cut keeps a prefix of those, so a Sync of any file
// also covers each creation, rename and removal before it.

#ifndef PVMEM_LEVELDB_VOLUME_H
#define PVMEM_LEVELDB_VOLUME_H

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "transact.h"

namespace pvmem_leveldb {

// As on a file system, appends follow an open file through a rename, and go nowhere once it is
// removed or replaced.
struct OpenFile {
    std::mutex mutex;
    std::string name; // empty if the object is gone
};

// Each call that returns int gives a libpvmem code. `files_mutex_` is locked before a file's mutex.
class Volume {
  public:
    explicit Volume(pvmem *store) : store_(store) {
    }

    pvmem *store() const {
        return store_;
    }

    int Open(const std::string &name, bool truncate, std::shared_ptr<OpenFile> *out) {
        const std::lock_guard files_lock(files_mutex_);
        const auto file = Find(name);
        const auto lock = Lock(file);
        const int code = Transact(store_, PVMEM_BUFFERED, [&](pvmem_tx *tx) {
            return (truncate ? pvmem_put : pvmem_append)(tx, name.c_str(), nullptr, 0);
        });
        if (code == 0)
            *out = file ? file : Add(name);
        return code;
    }

    int Append(OpenFile &file, const Slice &data) {
        const std::lock_guard lock(file.mutex);
        if (file.name.empty())
            return 0;
        return pvmem_append_now(store_, PVMEM_BUFFERED, file.name.c_str(), data.data(),
                                data.size());
    }

    // Renames `from`, or removes it if `to` is null.
    int Move(const std::string &from, const std::string *to) {
        const std::lock_guard files_lock(files_mutex_);
        const auto moved = to ? Find(from) : nullptr;
        const auto ended = to && *to == from ? nullptr : Find(to ? *to : from);
        const auto moved_lock = Lock(moved), ended_lock = Lock(ended);
        const int code = Transact(store_, PVMEM_BUFFERED, [&](pvmem_tx *tx) {
            return to ? pvmem_rename(tx, from.c_str(), to->c_str())
                      : pvmem_delete(tx, from.c_str());
        });
        if (code == 0 && ended)
            files_.erase(std::exchange(ended->name, ""));
        if (code == 0 && moved) {
            files_.erase(from);
            files_[moved->name = *to] = moved;
        }
        return code;
    }

  private:
    static std::unique_lock<std::mutex> Lock(const std::shared_ptr<OpenFile> &file) {
        return file ? std::unique_lock(file->mutex) : std::unique_lock<std::mutex>();
    }

    std::shared_ptr<OpenFile> Find(const std::string &name) {
        for (auto each = files_.begin(); each != files_.end();)
            each = each->second.use_count() == 1 ? files_.erase(each) : std::next(each);
        const auto found = files_.find(name);
        return found == files_.end() ? nullptr : found->second;
    }

    std::shared_ptr<OpenFile> Add(const std::string &name) {
        const auto file = files_[name] = std::make_shared<OpenFile>();
        file->name = name;
        return file;
    }

    pvmem *const store_;
    std::mutex files_mutex_;
    std::map<std::string, std::shared_ptr<OpenFile>> files_;
};

} // namespace pvmem_leveldb

#endif
