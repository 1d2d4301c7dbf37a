// An open store, as files: it knows which are being written, and which have a tail.
//
// Every change is a buffered commit. A power cut keeps a prefix of those, so a Sync of any file
// also covers each creation, rename and removal before it.

#ifndef PVMEM_LEVELDB_VOLUME_H
#define PVMEM_LEVELDB_VOLUME_H

#include <chrono>
#include <filesystem>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "tail.h"

namespace pvmem_leveldb {

// As on a file system, appends follow an open file through a rename, and go nowhere once it is
// removed or replaced.
struct OpenFile {
    std::mutex mutex;
    std::string name; // empty if the object is gone
    std::unique_ptr<Tail> tail;
    // Its appends by transaction, and when the latest batch of them began.
    unsigned commits = 0;
    std::chrono::steady_clock::time_point since;
};

// Each call that returns int gives a libpvmem code. Locks are taken in this order: `files_mutex_`,
// a file's, `spares_mutex_`.
class Volume {
  public:
    // Only this volume can read a tail while the store is open. So there are none in a store that
    // the program has a handle on too.
    Volume(pvmem *store, bool is_private) : store_(store), may_create_(is_private) {
    }

    // A tail that cannot be drained, in a full store, stays there for the next open.
    ~Volume() {
        for (const auto &[name, file] : files_)
            Settle(*file);
        for (const auto &tail : spares_)
            tail->Destroy();
    }

    pvmem *store() const {
        return store_;
    }

    int Open(const std::string &name, bool truncate, std::shared_ptr<OpenFile> *out) {
        const std::lock_guard files_lock(files_mutex_);
        const auto file = Find(name);
        const auto lock = Lock(file);
        int code = !truncate && file ? Settle(*file) : 0;
        if (code == 0)
            code = Replace(file, [&](pvmem_tx *tx) {
                return (truncate ? pvmem_put : pvmem_append)(tx, name.c_str(), nullptr, 0);
            });
        if (code == 0)
            *out = file ? file : Add(name);
        return code;
    }

    int Append(OpenFile &file, const Slice &data) {
        const std::lock_guard lock(file.mutex);
        if (file.name.empty() || (file.tail && file.tail->Append(data)))
            return 0;
        const bool is_busy = file.tail || IsBusy(file);
        if (const int code = Settle(file))
            return code;
        if (is_busy && Attach(file) && file.tail->Append(data))
            return 0;
        if (const int code = Settle(file))
            return code;
        return Transact(store_, PVMEM_BUFFERED, [&](pvmem_tx *tx) {
            return pvmem_append(tx, file.name.c_str(), data.data(), data.size());
        });
    }

    int Sync(OpenFile &file) {
        const std::lock_guard lock(file.mutex);
        // All that came before a tail was synced when the file got it.
        return file.tail ? file.tail->Sync() : pvmem_sync(store_);
    }

    // LevelDB removes a log soon after it closes it, so its tail need never be moved.
    int Close(OpenFile &file) {
        const std::lock_guard lock(file.mutex);
        return std::filesystem::path(file.name).extension() == ".log" ? 0 : Settle(file);
    }

    // Puts all that was flushed to `name` in its object, for a reader.
    int Settle(const std::string &name) {
        const std::lock_guard files_lock(files_mutex_);
        const auto file = Find(name);
        const auto lock = Lock(file);
        return file ? Settle(*file) : 0;
    }

    // Renames `from`, or removes it if `to` is null.
    int Move(const std::string &from, const std::string *to) {
        const std::lock_guard files_lock(files_mutex_);
        const auto moved = to ? Find(from) : nullptr;
        const auto ended = to && *to == from ? nullptr : Find(to ? *to : from);
        const auto moved_lock = Lock(moved), ended_lock = Lock(ended);
        int code = moved ? Settle(*moved) : 0;
        if (code == 0)
            code = Replace(ended, [&](pvmem_tx *tx) {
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
    // A tail is large, so only a file that is flushed in quick succession gets one.
    static bool IsBusy(OpenFile &file) {
        if (file.commits++ % 32 != 0)
            return false;
        const auto now = std::chrono::steady_clock::now();
        return now - std::exchange(file.since, now) < std::chrono::milliseconds(50);
    }

    static std::unique_lock<std::mutex> Lock(const std::shared_ptr<OpenFile> &file) {
        return file ? std::unique_lock(file->mutex) : std::unique_lock<std::mutex>();
    }

    std::shared_ptr<OpenFile> Find(const std::string &name) {
        for (auto each = files_.begin(); each != files_.end();) {
            auto lock = Lock(each->second);
            const bool is_idle = each->second.use_count() == 1 && !each->second->tail;
            lock.unlock();
            each = is_idle ? files_.erase(each) : std::next(each);
        }
        const auto found = files_.find(name);
        return found == files_.end() ? nullptr : found->second;
    }

    std::shared_ptr<OpenFile> Add(const std::string &name) {
        const auto file = files_[name] = std::make_shared<OpenFile>();
        file->name = name;
        return file;
    }

    // Commits `change`, and with it drops the tail of `old`, if there are both.
    template <typename Body> int Replace(const std::shared_ptr<OpenFile> &old, Body change) {
        Tail *const tail = old ? old->tail.get() : nullptr;
        const int code = Transact(store_, PVMEM_BUFFERED, [&](pvmem_tx *tx) {
            const int code = change(tx);
            return code == 0 && tail ? tail->Discard(tx) : code;
        });
        if (code == 0 && tail) {
            tail->Restart("");
            Release(std::move(old->tail));
        }
        return code;
    }

    int Settle(OpenFile &file) {
        const int code = file.tail ? file.tail->Drain("") : 0;
        if (code == 0 && file.tail)
            Release(std::move(file.tail));
        return code;
    }

    // On the file medium, or in a store too full for a tail, the file goes on with transactions.
    bool Attach(OpenFile &file) {
        const std::lock_guard lock(spares_mutex_);
        std::unique_ptr<Tail> fresh;
        if (spares_.empty() && may_create_) {
            may_create_ = Tail::Create(store_, &fresh) == 0;
            if (fresh)
                spares_.push_back(std::move(fresh));
        }
        if (spares_.empty() || spares_.back()->Drain(file.name) != 0)
            return false;
        file.tail = std::move(spares_.back());
        spares_.pop_back();
        return true;
    }

    void Release(std::unique_ptr<Tail> tail) {
        const std::lock_guard lock(spares_mutex_);
        spares_.push_back(std::move(tail));
    }

    pvmem *const store_;
    std::mutex files_mutex_, spares_mutex_;
    std::map<std::string, std::shared_ptr<OpenFile>> files_;
    std::vector<std::unique_ptr<Tail>> spares_;
    bool may_create_;
};

} // namespace pvmem_leveldb

#endif
