// SPDX-License-Identifier: MIT OR Apache-2.0

// LevelDB on pVM: an Env that keeps a database's files as the named objects of a store.
//
//     options.env = pvmem_leveldb::EnvAt("app.pvm");
//
// An object's name is its file's path, made normal and without a leading slash. What was flushed
// survives the process, and what was synced survives a power cut. Threads and clocks are those of
// leveldb::Env::Default().
//
// - A read returns the store's own bytes, with no copy. A rename or a remove is one transaction.
// - A table's bytes wait in memory until its Sync or Close, or until there are 4 MiB. LevelDB reads
//   none before.
// - A reader sees a file as it was when it opened it. An empty directory lasts only as long as the
//   process.
// - DestroyDB takes a listing that fails for success. So where the store cannot be read,
//   GetChildren lists only LOCK, and the next lock or write in that directory fails with the cause.
// - reuse_logs is safe after a crash. LevelDB 1.23 would append to a log or manifest that ends
//   inside a record, and later find it corrupt (https://github.com/google/leveldb/issues/1287).
//   This Env refuses that append, so LevelDB starts a new file.
// - A file is verified as it is read, in blocks of 4 KiB. So a flipped bit costs what it does on a
//   file system: a few blocks of a table, or the rest of a log's block of 32 KiB.
// - The library links to LevelDB 1.23 built with or without RTTI.

#ifndef PVMEM_LEVELDB_H
#define PVMEM_LEVELDB_H

#include <leveldb/env.h>
#include <pvmem.h>

#include <string>

namespace pvmem_leveldb {

// The Env of the store at this path. Like Env::Default() it lasts as long as the process, and must
// not be deleted. The store is created when it is first written, and is open for as long as a
// database or a file in it is. If it cannot be opened, DB::Open() says why.
leveldb::Env *EnvAt(const std::string &store_path);

// The same, for a store that several processes write, each with databases of its own. As on a file
// system, only one process at a time can open a database.
leveldb::Env *SharedEnvAt(const std::string &store_path);

// An Env on a store that the program has opened, with options and objects of its own. Close the
// databases, then delete the Env, then close the store. Make one for each store at most, and do not
// call LevelDB inside a transaction on it.
leveldb::Env *NewEnv(pvmem *store);

} // namespace pvmem_leveldb

#endif // PVMEM_LEVELDB_H
