// env DIR: the Env behaves as a file system does, and damage costs it what it would there.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <random>
#include <vector>

#include "check.h"

using leveldb::Env;
using File = std::unique_ptr<leveldb::WritableFile>;

static std::string path;

static File Create(Env *env, const std::string &name, bool append = false) {
    leveldb::WritableFile *file;
    OK(append ? env->NewAppendableFile(name, &file) : env->NewWritableFile(name, &file));
    return File(file);
}

static std::string Contents(Env *env, const std::string &name) {
    std::string bytes;
    OK(leveldb::ReadFileToString(env, name, &bytes));
    return bytes;
}

static std::string FlushOften(leveldb::WritableFile &file, int count = 100) {
    std::string all;
    for (int i = 0; i < count; i++) {
        const std::string line = std::to_string(i) + '\n';
        OK(file.Append(line));
        OK(file.Flush());
        all += line;
    }
    return all;
}

template <typename Body> static void InChildThatDies(Body body) {
    if (fork() == 0)
        body();
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}

static void RandomCallsAgreeWithAModel(Env *env) {
    using Bytes = std::shared_ptr<std::string>;
    std::map<std::string, Bytes> model;
    std::vector<std::pair<File, Bytes>> open(3);
    const File keeps_the_store_open = Create(env, "keeper");
    const std::string names[] = {"d/1.log", "d/2.log", "d/LOG", "CURRENT"};
    std::mt19937 random(1);
    for (int step = 0; step < 1500; step++) {
        const std::string name = names[random() % 4], other = names[random() % 4];
        auto &[file, bytes] = open[random() % open.size()];
        const bool exists = model.count(name);
        uint64_t size;
        switch (const int choice = random() % 12) {
        case 0:
        case 1:
            file = Create(env, name, choice == 1);
            bytes = exists ? model[name] : model[name] = std::make_shared<std::string>();
            if (choice == 0)
                bytes->clear();
            break;
        case 2:
            CHECK(exists ? env->RemoveFile(name).ok() : env->RemoveFile(name).IsNotFound());
            model.erase(name);
            break;
        case 3:
            CHECK(env->RenameFile(name, other).ok() == exists);
            if (exists && name != other)
                model[other] = model.extract(name).mapped();
            break;
        case 4:
            CHECK(env->FileExists(name) == exists && env->GetFileSize(name, &size).ok() == exists);
            CHECK(!exists || size == model[name]->size());
            break;
        case 5:
            CHECK(!exists || Contents(env, name) == *model[name]);
            break;
        case 6:
            // Now and then, more than a writer holds back.
            if (file) {
                const std::string large(step % 16 ? random() % 200000 : 6 << 20, step);
                OK(file->Append(large));
                OK(file->Sync());
                *bytes += large;
            }
            break;
        default:
            if (file)
                *bytes += FlushOften(*file, random() % 80);
        }
    }
    open.clear();
    for (const auto &[name, bytes] : model)
        CHECK(Contents(env, name) == *bytes);
}

static void ReadsAreOfTheStoresOwnBytesAndOutlastTheFile(Env *env) {
    const std::string bytes(100000, 'x');
    OK(leveldb::WriteStringToFile(env, bytes, "table"));
    leveldb::RandomAccessFile *one, *other;
    OK(env->NewRandomAccessFile("table", &one));
    OK(env->NewRandomAccessFile("/./table", &other));
    OK(env->RemoveFile("table"));
    leveldb::Slice first, second;
    OK(one->Read(10, bytes.size(), &first, nullptr));
    OK(other->Read(10, 1, &second, nullptr));
    CHECK(first.data() == second.data() && first == bytes.substr(10));
    CHECK(!one->Read(bytes.size() + 1, 1, &first, nullptr).ok());
    delete one;
    delete other;
}

static void WhatWasFlushedSurvivesTheProcess(Env *env) {
    InChildThatDies([&] {
        const File kept = Create(env, "kept"), replaced = Create(env, "replaced"),
                   removed = Create(env, "removed");
        for (const File *file : {&kept, &replaced, &removed})
            FlushOften(**file, 1000);
        std::_Exit(0);
    });
    pvmem *store;
    pvmem_tx *tx;
    CHECK(pvmem_open(path.c_str(), nullptr, &store) == 0);
    pvmem_stats stats = PVMEM_STATS_INIT;
    CHECK(pvmem_stat(store, &stats) == 0);
    CHECK(stats.unnamed_objects == 0 && stats.dropped_records == 0);
    CHECK(pvmem_begin(store, 0, &tx) == 0);
    CHECK(pvmem_put(tx, "replaced", "new", 3) == 0 && pvmem_delete(tx, "removed") == 0);
    CHECK(pvmem_commit(tx) == 0 && pvmem_close(store) == 0);
    CHECK(Contents(env, "kept") == FlushOften(*Create(env, "expected"), 1000));
    CHECK(Contents(env, "replaced") == "new" && !env->FileExists("removed"));
}

static void AProgramReadsWhatLevelDbFlushedToItsOwnStore(Env *) {
    pvmem *store;
    pvmem_tx *tx;
    const void *data;
    size_t len;
    CHECK(pvmem_open(path.c_str(), nullptr, &store) == 0);
    {
        const std::unique_ptr<Env> env(pvmem_leveldb::NewEnv(store));
        const File file = Create(env.get(), "busy");
        const std::string flushed = FlushOften(*file, 1000);
        CHECK(pvmem_begin(store, PVMEM_READ_ONLY, &tx) == 0);
        CHECK(pvmem_get(tx, "busy", &data, &len) == 0);
        CHECK(flushed == std::string_view(static_cast<const char *>(data), len));
        pvmem_abort(tx);
    }
    CHECK(pvmem_close(store) == 0);
}

static void ADatabaseIsOpenInOneProcessAtATime(Env *env) {
    int ready[2];
    char byte;
    CHECK(pipe(ready) == 0);
    const pid_t holder = fork();
    if (holder == 0) {
        const auto db = Open(OptionsOn(env));
        OK(db->Put({}, "key", "value"));
        CHECK(write(ready[1], "", 1) == 1);
        pause();
    }
    close(ready[1]);
    CHECK(read(ready[0], &byte, 1) == 1);
    leveldb::DB *second;
    const leveldb::Status refused = leveldb::DB::Open(OptionsOn(env), "db", &second);
    const leveldb::Status kept = leveldb::DestroyDB("db", OptionsOn(env));
    const leveldb::Status unrepaired = leveldb::RepairDB("db", OptionsOn(env));
    CHECK(kill(holder, SIGKILL) == 0 && waitpid(holder, nullptr, 0) == holder);
    for (const leveldb::Status &status : {refused, kept, unrepaired})
        CHECK(status.IsIOError() && Says(status, ("process " + std::to_string(holder)).c_str()));
    std::string value;
    OK(Open(OptionsOn(env))->Get({}, "key", &value));
    CHECK(value == "value");
}

static void APathThatIsNoStoreIsNamedAndLeftAlone(Env *env) {
    leveldb::DB *db;
    CHECK(!env->FileExists("db") && leveldb::DestroyDB("db", OptionsOn(env)).ok());
    CHECK(access(path.c_str(), F_OK) != 0);
    const std::string text = path + ".txt";
    std::ofstream(text) << "someone's letter";
    CHECK(Says(leveldb::DB::Open(OptionsOn(pvmem_leveldb::EnvAt(text)), "db", &db), "not a"));
    CHECK(Says(leveldb::DestroyDB("db", OptionsOn(pvmem_leveldb::EnvAt(text))), "not a"));
    CHECK(Contents(Env::Default(), text) == "someone's letter");
    const auto nowhere = OptionsOn(pvmem_leveldb::EnvAt(path + ".absent/store"));
    CHECK(leveldb::DB::Open(nowhere, "db", &db).IsIOError());
}

static void AFullStoreLosesNoWriteThatItAccepted(Env *env) {
    for (const uint64_t mib : {3, 16}) {
        pvmem_options options = PVMEM_OPTIONS_INIT;
        options.max_size = mib << 20;
        pvmem *store;
        CHECK(pvmem_open(path.c_str(), &options, &store) == 0);
        CHECK(pvmem_close(store) == 0);
        auto db = Open(OptionsOn(env));
        std::mt19937 random(1);
        std::string value(1000, ' ');
        leveldb::Status status;
        int accepted = -1;
        while (status.ok()) {
            for (char &byte : value)
                byte = random();
            status = db->Put({}, std::to_string(++accepted), value);
        }
        CHECK(accepted > 500 && Says(status, "is full"));
        db.reset();
        options.max_size = PVMEM_NO_LIMIT;
        CHECK(pvmem_open(path.c_str(), &options, &store) == 0);
        CHECK(pvmem_close(store) == 0);

        db = Open(OptionsOn(env));
        while (accepted-- > 0)
            OK(db->Get({}, std::to_string(accepted), &value));
        db.reset();
        OK(leveldb::DestroyDB("db", OptionsOn(env)));
        CHECK(!env->FileExists("db"));
    }
}

static std::string Value(int key) {
    return "value " + std::to_string(key) + ';' + std::string(90, '.');
}

static void Flip(const std::string &bytes) {
    const std::string image = Contents(Env::Default(), path);
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    CHECK(image.find(bytes) != std::string::npos);
    for (size_t at = 0; (at = image.find(bytes, at + 1)) != std::string::npos;)
        CHECK(file.seekp(at).put(image[at] ^ 1).flush().good());
}

static int CountLost(leveldb::DB &db, int keys) {
    int lost = 0;
    for (int key = 0; key < keys; key++) {
        std::string value;
        const bool found = db.Get({}, std::to_string(key), &value).ok();
        CHECK(!found || value == Value(key));
        lost += !found;
    }
    return lost;
}

static int Backup() {
    pvmem *store;
    CHECK(pvmem_open(path.c_str(), nullptr, &store) == 0);
    const int code = pvmem_backup(store, (path + ".backup").c_str());
    CHECK(pvmem_close(store) == 0);
    return code;
}

// The store's block lies across two of a table's. LevelDB reads a log in blocks of 32 KiB.
template <bool in_table> static void AFlippedBitCostsOneBlock(Env *env) {
    constexpr int kKeys = 10000, kMost = in_table ? 3 * 4096 / 100 : 32768 / 100;
    leveldb::Options options = OptionsOn(env);
    options.paranoid_checks = false;
    options.compression = leveldb::kNoCompression;
    auto db = Open(options);
    for (int key = 0; key < kKeys; key++)
        OK(db->Put({}, std::to_string(key), Value(key)));
    if (in_table)
        db->CompactRange(nullptr, nullptr);
    db.reset();
    Flip(Value(kKeys / 2));
    CHECK(Backup() == PVMEM_EDAMAGED);

    if (in_table) {
        const int lost = CountLost(*Open(options), kKeys);
        CHECK(0 < lost && lost <= kMost);
    } else {
        leveldb::DB *refused;
        CHECK(leveldb::DB::Open(OptionsOn(env), "db", &refused).IsCorruption());
    }
    OK(leveldb::RepairDB("db", options));
    const int lost = CountLost(*Open(options), kKeys);
    CHECK(0 < lost && lost <= kMost && Backup() == 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    int number = 0;
    // Those that fork come before any that starts LevelDB's background thread.
    for (const auto test :
         {WhatWasFlushedSurvivesTheProcess, ADatabaseIsOpenInOneProcessAtATime,
          RandomCallsAgreeWithAModel, ReadsAreOfTheStoresOwnBytesAndOutlastTheFile,
          APathThatIsNoStoreIsNamedAndLeftAlone, AFullStoreLosesNoWriteThatItAccepted,
          AFlippedBitCostsOneBlock<true>, AFlippedBitCostsOneBlock<false>,
          AProgramReadsWhatLevelDbFlushedToItsOwnStore}) {
        path = argv[1] + ("/" + std::to_string(number++) + ".pvm");
        test(pvmem_leveldb::EnvAt(path));
        CheckStore(path);
    }
}
