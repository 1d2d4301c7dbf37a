// The Env: LevelDB's file names, as the names of objects.
//
// This is built without RTTI, so that it links to a LevelDB that has it and to one that does not.

#include <pvmem_leveldb.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <vector>

#include "readers.h"
#include "records.h"
#include "writers.h"

namespace pvmem_leveldb {
namespace {

// `pvmem import` and `pvmem export` use the same names, so they move a database in and out.
std::string NameOf(const std::string &path) {
    std::string name = std::filesystem::path(path).lexically_normal().relative_path();
    if (!name.empty() && name.back() == '/')
        name.pop_back();
    return name == "." ? "" : name;
}

// What the names in a directory start with.
std::string PrefixOf(const std::string &directory) {
    const std::string name = NameOf(directory);
    return name.empty() ? name : name + '/';
}

std::string LockBeside(const std::string &name) {
    return std::filesystem::path(name).replace_filename("LOCK");
}

struct Lock final : leveldb::FileLock {
    std::string name;
    Lease lease;
};

// A listing that failed and was passed off as one that did not: see GetChildren.
struct Unlisted {
    const leveldb::Env *env = nullptr;
    std::string lock;
    Status why;
};

thread_local Unlisted unlisted;

class ObjectEnv final : public leveldb::EnvWrapper {
  public:
    template <typename... PathOrHandle>
    explicit ObjectEnv(PathOrHandle... store) : EnvWrapper(Env::Default()), store_(store...) {
    }

    // Without paranoid_checks, DB::Open passes over a log that it cannot open, and then removes it.
    // So the database gets no new file until it is unlocked, which makes that call fail instead.
    Status NewSequentialFile(const std::string &path, leveldb::SequentialFile **out) override {
        const Status status =
            NewReader<SequentialReader>(path, out, records::IsLogOrManifest(path));
        if (!status.ok() && !status.IsNotFound()) {
            const std::lock_guard lock(mutex_);
            const auto held = locked_.find(LockBeside(NameOf(path)));
            if (held != locked_.end())
                held->second = status;
        }
        return status;
    }

    Status NewRandomAccessFile(const std::string &path, leveldb::RandomAccessFile **out) override {
        return NewReader<RandomReader>(path, out);
    }

    Status NewWritableFile(const std::string &path, leveldb::WritableFile **out) override {
        return NewWriter(NameOf(path), /*truncate=*/true, out);
    }

    // With reuse_logs, LevelDB would append after a record that a crash cut short, and then take
    // the file for corrupt. When this call fails, it starts a new file.
    Status NewAppendableFile(const std::string &path, leveldb::WritableFile **out) override {
        const std::string name = NameOf(path);
        if (records::IsLogOrManifest(name) && IsLockedBeside(name)) {
            *out = nullptr;
            Pin pin;
            const Status status = TakePin(path, &pin);
            if (!status.ok() && !status.IsNotFound())
                return status;
            if (records::EndsInsideOne(pin))
                return Status::NotSupported(path, "it ends inside a record");
        }
        return NewWriter(name, /*truncate=*/false, out);
    }

    Status NewLogger(const std::string &path, leveldb::Logger **out) override {
        leveldb::WritableFile *file;
        const Status status = NewWritableFile(path, &file);
        *out = status.ok() ? new InfoLog(file) : nullptr;
        return status;
    }

    bool FileExists(const std::string &path) override {
        uint64_t size;
        std::vector<std::string> children;
        return Read(path, [&](pvmem_tx *tx) { return SizeOf(tx, NameOf(path), &size); }).ok() ||
               List(path, &children).ok();
    }

    Status GetFileSize(const std::string &path, uint64_t *size) override {
        const std::string name = NameOf(path);
        *size = 0;
        return Use(name, [&](const Lease &lease) {
            const auto measure = [&](pvmem_tx *tx) { return SizeOf(tx, name, size); };
            return Transact(lease->store(), PVMEM_READ_ONLY, measure);
        });
    }

    Status RemoveFile(const std::string &path) override {
        return Use(path, [&](const Lease &lease) { return lease->Move(NameOf(path), nullptr); });
    }

    Status RenameFile(const std::string &from, const std::string &to) override {
        const std::string name = NameOf(to);
        const Status status =
            Use(from, [&](const Lease &lease) { return lease->Move(NameOf(from), &name); });
        return status.ok() && records::IsSetAside(name) ? KeepWholeBlocks(name) : status;
    }

    // A directory exists while it has an object. Only this process knows of an empty one.
    Status CreateDir(const std::string &path) override {
        unlisted = {}; // this starts DB::Open and RepairDB, which list for themselves
        const std::lock_guard lock(mutex_);
        directories_.insert(PrefixOf(path));
        return Status::OK();
    }

    Status RemoveDir(const std::string &path) override {
        std::vector<std::string> children;
        const Status status = List(path, &children);
        if (!status.ok())
            return status;
        if (children.size() > 2)
            return Status::IOError(path, "the directory is not empty");
        const std::lock_guard lock(mutex_);
        directories_.erase(PrefixOf(path));
        return Status::OK();
    }

    // DestroyDB takes any failure here for "there is no database", and reports success. So a store
    // that cannot be read lists only LOCK, and the caller's next use of the directory fails
    // instead. So it does after a listing beside another process, or RepairDB would leave out the
    // tables that it could not open.
    Status GetChildren(const std::string &path, std::vector<std::string> *out) override {
        const std::string lock = PrefixOf(path) + "LOCK";
        Lease lease;
        const int code = store_.Open(PVMEM_NO_CREATE, &lease);
        unlisted = code == PVMEM_EINUSE ? Unlisted{this, lock, ToStatus(code, path)} : Unlisted{};
        const Status status = List(path, out);
        if (status.ok() || status.IsNotFound() || IsLockedBeside(lock))
            return status;
        unlisted = {this, lock, status};
        *out = {"LOCK"};
        return Status::OK();
    }

    // The claim keeps out the processes that share the store, and its own lock all others.
    Status LockFile(const std::string &path, leveldb::FileLock **out) override {
        auto held = std::make_unique<Lock>();
        const std::string &name = held->name = NameOf(path);
        *out = nullptr;
        if (const Status failed = FailedListingBeside(name); !failed.ok())
            return failed;
        int code = store_.Open(0, &held->lease);
        if (code == 0)
            code = Transact(held->lease->store(), PVMEM_BUFFERED, [&](pvmem_tx *tx) {
                return pvmem_append(tx, name.c_str(), nullptr, 0);
            });
        if (code != 0)
            return CannotWrite(code, name);
        const std::lock_guard lock(mutex_);
        if (!locked_.emplace(name, Status::OK()).second)
            return Status::IOError("lock " + path, "already held by this process");
        if ((code = pvmem_claim(held->lease->store(), name.c_str())) != 0) {
            locked_.erase(name);
            return ToStatus(code, name);
        }
        *out = held.release();
        return Status::OK();
    }

    Status UnlockFile(leveldb::FileLock *file_lock) override {
        const std::unique_ptr<Lock> held(static_cast<Lock *>(file_lock));
        const std::lock_guard lock(mutex_);
        locked_.erase(held->name);
        return ToStatus(pvmem_unclaim(held->lease->store(), held->name.c_str()), held->name);
    }

    Status GetTestDirectory(std::string *path) override {
        *path = "leveldbtest";
        return CreateDir(*path);
    }

  private:
    // To LevelDB's callers NotFound means an absent key, and here it is the store's directory.
    static Status CannotWrite(int code, const std::string &name) {
        return ToStatus(code == PVMEM_ENOTFOUND ? PVMEM_EIO : code, name);
    }

    // Runs `body` on a store that must exist.
    template <typename Body> Status Use(const std::string &path, Body body) {
        Lease lease;
        const int code = store_.Open(PVMEM_NO_CREATE, &lease);
        return ToStatus(code ? code : body(lease), path);
    }

    template <typename Body> Status Read(const std::string &path, Body body) {
        Lease lease;
        const int code = store_.Open(PVMEM_NO_CREATE, &lease);
        if (code == PVMEM_EINUSE)
            return ToStatus(store_.Look(body), path);
        return ToStatus(code ? code : Transact(lease->store(), PVMEM_READ_ONLY, body), path);
    }

    Status List(const std::string &path, std::vector<std::string> *out) {
        const std::string prefix = PrefixOf(path);
        std::set<std::string> children;
        const auto add = [&](const std::string &name) {
            children.insert(
                name.substr(prefix.size(), name.find('/', prefix.size()) - prefix.size()));
        };
        out->clear();
        const Status status = Read(path, [&](pvmem_tx *tx) {
            char name[PVMEM_NAME_MAX + 1] = "";
            int code;
            children.clear();
            while ((code = pvmem_list(tx, prefix.c_str(), name, name, sizeof name)) == 0)
                add(name);
            return code == PVMEM_ENOTFOUND ? 0 : code;
        });
        if (!status.ok() && !status.IsNotFound())
            return status;
        const std::lock_guard lock(mutex_);
        for (const std::string &directory : directories_)
            if (Slice(directory).starts_with(prefix))
                add(directory);
        if (children.empty())
            return Status::NotFound(path, "there is no such directory in the store");
        children.erase("");
        *out = {".", ".."};
        out->insert(out->end(), children.begin(), children.end());
        return Status::OK();
    }

    // Once, even if the store can be opened by now: the caller is acting on a false listing.
    Status FailedListingBeside(const std::string &name) const {
        const bool applies = unlisted.env == this && unlisted.lock == LockBeside(name);
        return applies ? std::exchange(unlisted, {}).why : Status::OK();
    }

    Status TakePin(const std::string &path, Pin *pin) {
        return Use(path, [&](const Lease &lease) { return pin->Take(lease, NameOf(path)); });
    }

    // A damaged object would fail every later backup, though the repair is done with it. So its
    // whole blocks take its place, under a name that says what they are.
    Status KeepWholeBlocks(const std::string &name) {
        Pin pin;
        Slice all;
        const Status status = TakePin(name, &pin);
        if (!status.ok() || pin.Range(0, pin.size(), &all).ok())
            return status;
        std::string rest(pin.size(), 0);
        pin.CopyWholeBlocks(0, pin.size(), rest.data());
        return Use(name, [&](const Lease &lease) {
            return Transact(lease->store(), PVMEM_BUFFERED, [&](pvmem_tx *tx) {
                const int code =
                    pvmem_put(tx, (name + ".damaged").c_str(), rest.data(), rest.size());
                return code ? code : pvmem_delete(tx, name.c_str());
            });
        });
    }

    template <typename Reader, typename File, typename... More>
    Status NewReader(const std::string &path, File **out, More... more) {
        Pin pin;
        const Status status = TakePin(path, &pin);
        *out = status.ok() ? new Reader(std::move(pin), more...) : nullptr;
        return status;
    }

    Status NewWriter(const std::string &name, bool truncate, leveldb::WritableFile **out) {
        *out = nullptr;
        for (const Status &failed : {UnreadLogBeside(name), FailedListingBeside(name)})
            if (!failed.ok())
                return failed;
        Lease lease;
        std::shared_ptr<OpenFile> file;
        int code = store_.Open(0, &lease);
        if (code == 0)
            code = lease->Open(name, truncate, &file);
        if (code == 0)
            *out = new Writer(lease, file, name);
        return CannotWrite(code, name);
    }

    bool IsLockedBeside(const std::string &name) {
        const std::lock_guard lock(mutex_);
        return locked_.count(LockBeside(name)) != 0;
    }

    Status UnreadLogBeside(const std::string &name) {
        const std::lock_guard lock(mutex_);
        const auto held = locked_.find(LockBeside(name));
        return held == locked_.end() ? Status::OK() : held->second;
    }

    Store store_;
    std::mutex mutex_;
    std::set<std::string> directories_; // as prefixes
    // Each lock, and why a log of its database could not be read.
    std::map<std::string, Status> locked_;
};

leveldb::Env *EnvWith(const std::string &store_path, unsigned flags) {
    // Never destroyed, since a database may outlive any static object.
    static auto &mutex = *new std::mutex;
    static auto &envs = *new std::map<std::pair<std::string, unsigned>, leveldb::Env *>;
    // The store is opened later, when the program may have changed its directory.
    std::error_code error;
    std::string path = std::filesystem::absolute(store_path, error);
    if (!error)
        path = std::filesystem::weakly_canonical(path, error);
    if (error)
        path = store_path;
    const std::lock_guard lock(mutex);
    leveldb::Env *&env = envs[{path, flags}];
    if (!env)
        env = new ObjectEnv(path, flags);
    return env;
}

} // namespace

leveldb::Env *EnvAt(const std::string &store_path) {
    return EnvWith(store_path, 0);
}

leveldb::Env *SharedEnvAt(const std::string &store_path) {
    return EnvWith(store_path, PVMEM_SHARED);
}

leveldb::Env *NewEnv(pvmem *store) {
    return new ObjectEnv(store);
}

} // namespace pvmem_leveldb
