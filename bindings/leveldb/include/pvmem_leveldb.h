// SPDX-License-Identifier: MIT OR Apache-2.0

// LevelDB on pVM: an Env that keeps a database's files as the named objects of a store.
//
//     options.env = pvmem_leveldb::EnvAt("app.pvm");
//
// An object's name is its file's path, made normal and without a leading slash. What was flushed
// survives the process, and what was synced survives a power cut. Threads and clocks are those of
// leveldb::Env::Default().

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
