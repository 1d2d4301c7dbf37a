// The directory or the device that a run measures, and the machine.

#ifndef PLACE_H
#define PLACE_H

#include <mntent.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <filesystem>
#include <fstream>

#include "suite.h"

struct Place {
    std::string file_system; // "" for the module
    bool dax = false, direct = false;
    std::string scratch; // a directory to remove afterwards, or ""
    std::vector<Way> ways;

    static Place Directory(const std::string &dir) {
        Place place;
        place.FindMount(std::filesystem::canonical(dir));
        if (place.file_system == "tmpfs")
            setenv("PVMEM_FORCE_PMEM", "1", 1);
        else
            unsetenv("PVMEM_FORCE_PMEM");
        std::string &scratch = place.scratch = std::filesystem::canonical(dir) / "paper-XXXXXX";
        CheckSystem(mkdtemp(scratch.data()), dir);
        place.ways = {{Way::kBlock, scratch + "/block"},
                      {Way::kMmap, scratch + "/mmap"},
                      {Way::kObjects, scratch + "/objects.pvm"}};
        return place;
    }

    static Place Module(const std::string &device) {
        struct stat status;
        CheckSystem(stat(device.c_str(), &status) == 0, device);
        if (!S_ISCHR(status.st_mode))
            Fail(device + " is not one of the module's devices, such as /dev/pvmem0");
        Place place;
        place.ways = {{Way::kModule, device + ":pvmem-paper"}};
        return place;
    }

    void FindMedium() {
        direct = Measure([&] {
                     pvmem *store = ways.back().Open();
                     pvmem_stats stats = PVMEM_STATS_INIT;
                     Check(pvmem_stat(store, &stats));
                     Check(pvmem_close(store));
                     return stats.medium != PVMEM_MEDIUM_FILE;
                 }).result;
    }

  private:
    // The last mount above a directory is the one in use.
    void FindMount(const std::string &dir) {
        FILE *mounts = setmntent("/proc/mounts", "r");
        CheckSystem(mounts, "/proc/mounts");
        size_t longest = 0;
        while (const mntent *mount = getmntent(mounts)) {
            std::string above = mount->mnt_dir;
            if (above.back() != '/')
                above += '/';
            if (above.size() >= longest && (dir + '/').rfind(above, 0) == 0) {
                longest = above.size();
                file_system = mount->mnt_type;
                dax = hasmntopt(mount, "dax") && !hasmntopt(mount, "dax=never") &&
                      !hasmntopt(mount, "dax=inode");
            }
        }
        endmntent(mounts);
    }
};

inline std::string Kernel() {
    utsname name;
    uname(&name);
    return std::string(name.sysname) + " " + name.release;
}

inline std::string Processor() {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);)
        if (line.rfind("model name", 0) == 0)
            return line.substr(line.find(':') + 2);
    return "an unnamed processor";
}

#endif
