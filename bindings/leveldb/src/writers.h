// Files that are open for writing.

#ifndef PVMEM_LEVELDB_WRITERS_H
#define PVMEM_LEVELDB_WRITERS_H

#include <leveldb/env.h>
#include <sys/time.h>

#include <cstdio>
#include <ctime>

#include "records.h"

namespace pvmem_leveldb {

class Writer final : public leveldb::WritableFile {
  public:
    Writer(Lease lease, std::shared_ptr<OpenFile> file, std::string name)
        : lease_(std::move(lease)), file_(std::move(file)), name_(std::move(name)),
          is_table_(records::IsTable(name_)) {
    }

    ~Writer() override {
        Close();
    }

    Status Append(const Slice &data) override {
        if (pending_.size() + data.size() > kMostPending)
            Commit();
        if (failure_.ok() && data.size() > kMostPending)
            Note(lease_->Append(*file_, data));
        else if (failure_.ok())
            pending_.append(data.data(), data.size());
        return failure_;
    }

    // LevelDB flushes each block of a table, and yet neither reads nor keeps one before its Sync.
    Status Flush() override {
        return is_table_ ? failure_ : Commit();
    }

    // A durable commit covers all before it. Unlike pvmem_sync, it makes no system call on NVM.
    Status Sync() override {
        if (Commit().ok())
            Note(Transact(lease_->store(), PVMEM_DURABLE, [](pvmem_tx *) { return 0; }));
        return failure_;
    }

    Status Close() override {
        if (!lease_)
            return Status::OK();
        Commit();
        file_.reset();
        lease_.reset();
        return std::exchange(failure_, Status::IOError(name_, "the file is closed"));
    }

  private:
    // It holds a table of the default size, which is then written once and not logged.
    static constexpr size_t kMostPending = 4 << 20;

    Status Commit() {
        if (failure_.ok() && !pending_.empty())
            Note(lease_->Append(*file_, pending_));
        pending_.clear();
        return failure_;
    }

    void Note(int code) {
        if (code != 0)
            failure_ = ToStatus(code, name_);
    }

    Lease lease_;
    std::shared_ptr<OpenFile> file_;
    const std::string name_;
    const bool is_table_;
    std::string pending_;
    // The first failure stays. LevelDB would go on appending to its log, and could not read the
    // records that follow a gap, though it had acknowledged them.
    Status failure_;
};

// LevelDB's notes on what it is doing: the file LOG.
class InfoLog final : public leveldb::Logger {
  public:
    explicit InfoLog(leveldb::WritableFile *file) : file_(file) {
    }

    void Logv(const char *format, std::va_list arguments) override {
        char *message;
        if (vasprintf(&message, format, arguments) < 0)
            return;
        std::string line = Now() + message;
        std::free(message);
        if (line.back() != '\n')
            line += '\n';
        const std::lock_guard lock(mutex_);
        file_->Append(line);
        file_->Flush();
    }

  private:
    static std::string Now() {
        timeval now;
        std::tm local;
        char text[64];
        gettimeofday(&now, nullptr);
        const size_t len =
            std::strftime(text, sizeof text, "%F %T", localtime_r(&now.tv_sec, &local));
        std::snprintf(text + len, sizeof text - len, ".%06ld ", static_cast<long>(now.tv_usec));
        return text;
    }

    std::mutex mutex_;
    const std::unique_ptr<leveldb::WritableFile> file_;
};

} // namespace pvmem_leveldb

#endif
