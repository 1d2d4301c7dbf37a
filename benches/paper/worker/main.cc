// pvmem-paper: the measuring half of `cargo xtask bench paper`. It is linked statically and needs
// nothing newer than Linux 3.9, so that it can be carried to a kernel that has PMFS.

#include "suite.h"

#include <getopt.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstring>
#include <iomanip>
#include <iostream>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <thread>
#include <utility>

#include "place.h"

static const char kUsage[] =
    R"(usage: pvmem-paper (--dir DIR | --module DEVICE) [OPTION...] > REPORT.json
Runs the pVM paper's applications. `cargo xtask bench paper --merge REPORT.json...` presents them.

  --dir DIR         on this file system: block I/O, mmap, and objects in a file
  --module DEVICE   objects on the module, such as /dev/pvmem0
  --tree DIR        the files for Snappy and the word count [/usr]
  --mib N           how much of them Snappy takes; the word count takes a quarter [128]
  --operations N    for each LevelDB workload; a hundredth if each waits for a disk [500000]
  --rounds N        [5]
  --only PREFIX     the workloads whose names start so
  --no-count        do not count system calls, which takes a slow round under ptrace
  --list            only print the files that it would take, each followed by a NUL
)";

using Arguments = std::map<std::string, std::string>;

static Arguments Parse(int argc, char **argv) {
    std::vector<option> options = {{"help", no_argument, nullptr, 'h'},
                                   {"no-count", no_argument, nullptr, 0},
                                   {"list", no_argument, nullptr, 0}};
    for (const char *name : {"dir", "module", "tree", "mib", "operations", "rounds", "only"})
        options.push_back({name, required_argument, nullptr, 0});
    options.push_back({});
    Arguments given = {
        {"tree", "/usr"}, {"mib", "128"}, {"operations", "500000"}, {"rounds", "5"}, {"only", ""}};
    int found, index;
    while ((found = getopt_long(argc, argv, "h", options.data(), &index)) == 0)
        given[options[index].name] = optarg ? optarg : "";
    if (found != -1 || optind != argc ||
        given.count("dir") + given.count("module") + given.count("list") != 1) {
        (found == 'h' ? std::cout : std::cerr) << kUsage;
        std::exit(found == 'h' ? 0 : 2);
    }
    return given;
}

static uint64_t Number(const Arguments &arguments, const std::string &name) {
    const std::string &text = arguments.at(name);
    uint32_t number = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), number).ptr !=
            text.data() + text.size() ||
        number == 0)
        throw std::runtime_error("--" + name + " takes a number from 1 to 4294967295, not " + text);
    return number;
}

// Those of snappy-tree, snappy-small and word-count.
static std::array<std::vector<File>, 3> Samples(const Arguments &arguments) {
    constexpr uint64_t kSmall = 64 << 10;
    const uint64_t bytes = Number(arguments, "mib") << 20;
    const std::vector<File> all = ListTree(arguments.at("tree"));
    return {Sample(all, bytes / 4, bytes), Sample(all, kSmall, bytes),
            Sample(all, kSmall, bytes / 4)};
}

static std::vector<Workload> Choose(const Arguments &arguments, bool direct) {
    const uint64_t operations = Number(arguments, "operations");
    const std::string &tree = arguments.at("tree"), &only = arguments.at("only");
    std::vector<Workload> all = LevelDb(operations, direct ? operations : (operations + 99) / 100),
                          chosen;
    if (only.rfind("leveldb", 0) != 0) {
        const auto [mixed, small, text] = Samples(arguments);
        all.insert(all.end(), {Snappy("snappy-tree", tree, mixed),
                               Snappy("snappy-small", tree, small), WordCount(tree, text)});
    }
    for (Workload &workload : all)
        if (workload.name.rfind(only, 0) == 0)
            chosen.push_back(std::move(workload));
    if (chosen.empty())
        throw std::runtime_error("no workload's name starts with " + only);
    return chosen;
}

// Runs one workload in every way, and returns that as JSON.
static std::string Race(const Workload &workload, const std::vector<Way> &ways, uint64_t rounds,
                        bool count) {
    std::cerr << workload.name << '\n';
    for (const Way &way : ways)
        Apart([&] { way.Clear(""), workload.prepare(way); });
    const auto reset = [&](const Way &way) { Apart([&] { workload.reset(way), way.Settle(); }); };

    std::optional<uint64_t> agreed;
    std::vector<std::ostringstream> costs(ways.size());
    for (uint64_t round = 0; round < rounds; round++) {
        for (size_t turn = 0; turn < ways.size(); turn++) {
            const size_t index = (round + turn) % ways.size();
            const Way &way = ways[index];
            reset(way);
            const Cost cost = Measure([&] { return workload.run(way); });
            const uint64_t digest =
                cost.result + Measure([&] { return workload.digest(way); }).result;
            if (digest != agreed.value_or(digest))
                throw std::runtime_error(workload.name + ": " + way.name() +
                                         " gave another result");
            agreed = digest;
            costs[index] << (round ? "," : "") << "{\"seconds\":" << cost.seconds
                         << ",\"processor_seconds\":" << cost.processor_seconds
                         << ",\"kernel_seconds\":" << cost.kernel_seconds
                         << ",\"faults\":" << cost.faults << ",\"footprint\":" << cost.footprint
                         << '}';
        }
    }

    std::ostringstream json;
    json << "{\"name\":" << std::quoted(workload.name) << ",\"operations\":" << workload.operations
         << ",\"bytes\":" << workload.bytes << ",\"digest\":\"" << std::hex << *agreed << std::dec
         << "\",\"ways\":[";
    for (size_t index = 0; index < ways.size(); index++) {
        const Way &way = ways[index];
        json << (index ? "," : "") << "\n{\"way\":\"" << way.name() << '"';
        if (count) {
            reset(way);
            json << ",\"system_calls\":" << CountSystemCalls([&] { workload.run(way); });
        }
        json << ",\"rounds\":[" << costs[index].str() << "]}";
        Apart([&] { way.Clear(""); });
    }
    return json.str() + "]}";
}

static std::string Report(const Arguments &arguments, Place &place) {
    place.FindMedium();
    std::ostringstream json;
    json << std::boolalpha << "{\"format\":1,\"kernel\":" << std::quoted(Kernel())
         << ",\"processor\":" << std::quoted(Processor())
         << ",\"cores\":" << std::thread::hardware_concurrency();
    if (!place.file_system.empty())
        json << ",\"file_system\":" << std::quoted(place.file_system);
    json << ",\"dax\":" << place.dax << ",\"direct\":" << place.direct << ",\"workloads\":[";
    const char *separator = "\n";
    for (const Workload &workload : Choose(arguments, place.direct))
        json << std::exchange(separator, ",\n")
             << Race(workload, place.ways, Number(arguments, "rounds"),
                     !arguments.count("no-count"));
    return json.str() + "]}\n";
}

int main(int argc, char **argv) {
    const Arguments arguments = Parse(argc, argv);
    Place place;
    int status = 0;
    try {
        if (arguments.count("list")) {
            std::set<std::string> names;
            for (const auto &files : Samples(arguments))
                for (const File &file : files)
                    if (names.insert(file.name).second)
                        std::cout << file.name << '\0';
            return 0;
        }
        place = arguments.count("dir") ? Place::Directory(arguments.at("dir"))
                                       : Place::Module(arguments.at("module"));
        CheckSystem((std::cout << Report(arguments, place)).flush().good(), "standard output");
    } catch (const std::exception &error) {
        std::cerr << "error: " << error.what() << '\n';
        status = 1;
    }
    std::error_code ignored;
    if (!place.scratch.empty())
        std::filesystem::remove_all(place.scratch, ignored);
    return status;
}
