// LevelDB at its default options, with the records of its own benchmark: 16-byte keys, and 100-byte
// values that compress to half.

#include "suite.h"

#include <leveldb/db.h>
#include <pvmem_leveldb.h>

#include <memory>
#include <random>

#include "mapped_env.h"

namespace {

constexpr size_t kKey = 16, kValue = 100, kValues = 10000;

void CheckStatus(const leveldb::Status &status) {
    if (!status.ok())
        Fail(status.ToString());
}

std::unique_ptr<leveldb::DB> Open(const Way &way) {
    leveldb::Options options;
    options.create_if_missing = true;
    if (way.has_objects())
        options.env = pvmem_leveldb::EnvAt(way.path);
    else if (way.kind == Way::kMmap)
        options.env = new MappedEnv;
    leveldb::DB *db;
    CheckStatus(leveldb::DB::Open(options, way.has_objects() ? "db" : way.path + "/db", &db));
    return std::unique_ptr<leveldb::DB>(db);
}

struct Key {
    explicit Key(uint64_t number) {
        for (size_t i = kKey; i-- > 0; number /= 10)
            digits[i] = '0' + number % 10;
    }
    leveldb::Slice slice() const {
        return {digits, kKey};
    }
    char digits[kKey];
};

std::string MakeValues() {
    std::mt19937_64 random(1);
    std::string values, half(kValue / 2, ' ');
    while (values.size() < kValue * kValues) {
        for (char &byte : half)
            byte = ' ' + random() % 95;
        values += half + half;
    }
    return values;
}

const std::string values = MakeValues();

void Fill(leveldb::DB &db, uint64_t count, bool in_order, bool sync) {
    std::mt19937_64 random(2);
    leveldb::WriteOptions options;
    options.sync = sync;
    for (uint64_t i = 0; i < count; i++) {
        const leveldb::Slice value(&values[i % kValues * kValue], kValue);
        CheckStatus(db.Put(options, Key(in_order ? i : random() % count).slice(), value));
    }
}

uint64_t Contents(const Way &way) {
    const auto db = Open(way);
    const std::unique_ptr<leveldb::Iterator> each(db->NewIterator({}));
    uint64_t digest = 0;
    for (each->SeekToFirst(); each->Valid(); each->Next())
        for (const leveldb::Slice part : {each->key(), each->value()})
            digest = Mix(digest, {part.data(), part.size()});
    CheckStatus(each->status());
    return digest;
}

Workload Writes(const char *name, uint64_t count, bool in_order, bool sync) {
    const auto run = [=](const Way &way) {
        const auto db = Open(way);
        Fill(*db, count, in_order, sync);
        noted_footprint = way.Footprint();
        return 0;
    };
    const auto clear = [](const Way &way) { way.Clear("db/"); };
    return {name, count, count * (kKey + kValue), [](const Way &) {}, clear, run, Contents};
}

Workload Reads(uint64_t count) {
    // Compacting gives every way the same tables, whatever the pace of its fill.
    const auto prepare = [=](const Way &way) {
        const auto db = Open(way);
        Fill(*db, count, true, false);
        db->CompactRange(nullptr, nullptr);
    };
    const auto run = [=](const Way &way) {
        const auto db = Open(way);
        std::mt19937_64 random(3);
        std::string value;
        uint64_t digest = 0;
        for (uint64_t i = 0; i < count; i++) {
            CheckStatus(db->Get({}, Key(random() % count).slice(), &value));
            digest = Mix(digest, value);
        }
        return digest;
    };
    return {"leveldb-read",     count, count * (kKey + kValue),      prepare,
            [](const Way &) {}, run,   [](const Way &) { return 0; }};
}

} // namespace

std::vector<Workload> LevelDb(uint64_t operations, uint64_t synced_operations) {
    return {Writes("leveldb-sequential", operations, true, false),
            Writes("leveldb-random", operations, false, false),
            Writes("leveldb-sync", synced_operations, false, true), Reads(operations)};
}
