// crash write STORE: makes 1,000 synced puts in the store's database "db", and dies.
// crash count DIR [STORE]: prints how many of them a database holds. It is stock with no STORE.

#include "check.h"

constexpr int kPuts = 1000;

static std::string Key(int number) {
    return "key " + std::to_string(number);
}

static std::string Value(int number) {
    return "value " + std::to_string(number);
}

int main(int argc, char **argv) {
    CHECK(argc >= 3);
    if (std::string(argv[1]) == "write") {
        const auto db = Open(OptionsOn(pvmem_leveldb::EnvAt(argv[2])));
        leveldb::WriteOptions synced;
        synced.sync = true;
        for (int number = 0; number < kPuts; number++)
            OK(db->Put(synced, Key(number), Value(number)));
        std::_Exit(0);
    }
    leveldb::Env *env = argv[3] ? pvmem_leveldb::EnvAt(argv[3]) : leveldb::Env::Default();
    const auto db = Open(OptionsOn(env), argv[2]);
    int count = 0;
    std::string value;
    for (int number = 0; number < kPuts; number++)
        count += db->Get({}, Key(number), &value).ok() && value == Value(number);
    std::printf("%d\n", count);
}
