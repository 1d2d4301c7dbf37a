// shared DIR: three processes each fill a database of their own in one store.

#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

constexpr int kProcesses = 3, kKeys = 3000;

static leveldb::Options Small(const std::string &path) {
    leveldb::Options options = OptionsOn(pvmem_leveldb::SharedEnvAt(path));
    options.write_buffer_size = 64 << 10; // so that it makes tables, and compacts them
    return options;
}

static std::string ValueOf(int process, int key) {
    return std::string(100 + key % 100, char('a' + process));
}

static void CheckAll(leveldb::DB &db, int process) {
    std::string value;
    for (int key = 0; key < kKeys; key++) {
        OK(db.Get({}, std::to_string(key), &value));
        CHECK(value == ValueOf(process, key));
    }
}

static void Fill(const std::string &path, int process) {
    leveldb::DB *taken;
    CHECK(Says(leveldb::DB::Open(Small(path), "parent", &taken), "claimed by another handle"));
    const auto db = Open(Small(path), std::to_string(process));
    for (int key = 0; key < kKeys; key++)
        OK(db->Put({}, std::to_string(key), ValueOf(process, key)));
    CheckAll(*db, process);
}

int main(int argc, char **argv) {
    const std::string path = argv[1] + std::string("/shared.pvm");
    if (argc == 3) {
        Fill(path, std::stoi(argv[2]));
        return 0;
    }
    auto own = Open(Small(path), "parent");
    for (int process = 0; process < kProcesses; process++) {
        const std::string number = std::to_string(process);
        if (fork() == 0)
            _exit(execl(argv[0], argv[0], argv[1], number.c_str(), nullptr));
    }
    for (int process = 0, status; process < kProcesses; process++)
        CHECK(wait(&status) > 0 && status == 0);
    for (int process = 0; process < kProcesses; process++)
        CheckAll(*Open(Small(path), std::to_string(process)), process);
    own.reset();
    CheckStore(path);
}
