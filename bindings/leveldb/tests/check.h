// What the LevelDB tests share.

#ifndef CHECK_H
#define CHECK_H

#include <leveldb/db.h>
#include <pvmem_leveldb.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

inline void Check(bool holds, const std::string &what, const char *file, int line) {
    if (!holds) {
        std::fprintf(stderr, "%s:%d: %s\n", file, line, what.c_str());
        std::_Exit(1);
    }
}

inline void CheckStatus(const leveldb::Status &status, const char *file, int line) {
    if (!status.ok())
        Check(false, status.ToString(), file, line);
}

#define CHECK(holds) ((holds) ? void() : Check(false, #holds, __FILE__, __LINE__))
#define OK(status)   CheckStatus(status, __FILE__, __LINE__)

inline bool Says(const leveldb::Status &status, const char *words) {
    return status.ToString().find(words) != std::string::npos;
}

inline leveldb::Options OptionsOn(leveldb::Env *env) {
    leveldb::Options options;
    options.env = env;
    options.create_if_missing = options.paranoid_checks = true;
    return options;
}

inline std::unique_ptr<leveldb::DB> Open(const leveldb::Options &options,
                                         const std::string &name = "db") {
    leveldb::DB *db;
    OK(leveldb::DB::Open(options, name, &db));
    return std::unique_ptr<leveldb::DB>(db);
}

// The store is sound, and holds only files.
inline void CheckStore(const std::string &path) {
    pvmem *store;
    pvmem_stats stats = PVMEM_STATS_INIT;
    CHECK(pvmem_open(path.c_str(), nullptr, &store) == 0);
    CHECK(pvmem_check(store, nullptr, nullptr) == 0);
    CHECK(pvmem_stat(store, &stats) == 0 && stats.unnamed_objects == 0);
    CHECK(pvmem_close(store) == 0);
}

#endif
