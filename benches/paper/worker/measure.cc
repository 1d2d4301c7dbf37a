// Runs a step in a child, so that its counts are its own and it inherits no mapping or thread.

#include "suite.h"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <ctime>

static pid_t Start(const std::function<void()> &step) {
    const pid_t child = fork();
    CheckSystem(child >= 0, "fork");
    if (child == 0) {
        try {
            step();
        } catch (const std::exception &error) {
            Fail(error.what());
        }
        _exit(0);
    }
    return child;
}

// A child that exited has said why.
static void CheckEnd(int status) {
    if (status != 0)
        throw std::runtime_error(WIFSIGNALED(status)
                                     ? "a step died of signal " + std::to_string(WTERMSIG(status))
                                     : "a step failed");
}

void Apart(const std::function<void()> &step) {
    int status;
    CheckSystem(waitpid(Start(step), &status, 0) > 0, "waitpid");
    CheckEnd(status);
}

static Cost SoFar() {
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
    return {now.count(),
            static_cast<double>(std::clock()) / CLOCKS_PER_SEC,
            usage.ru_stime.tv_sec + usage.ru_stime.tv_usec / 1e6,
            static_cast<uint64_t>(usage.ru_minflt + usage.ru_majflt),
            0,
            0};
}

Cost Measure(const std::function<uint64_t()> &step) {
    static void *const shared =
        mmap(nullptr, sizeof(Cost), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CheckSystem(shared != MAP_FAILED, "mmap");
    Apart([&] {
        const Cost before = SoFar();
        const uint64_t result = step();
        const Cost after = SoFar();
        *static_cast<Cost *>(shared) = {after.seconds - before.seconds,
                                        after.processor_seconds - before.processor_seconds,
                                        after.kernel_seconds - before.kernel_seconds,
                                        after.faults - before.faults,
                                        noted_footprint,
                                        result};
    });
    return *static_cast<Cost *>(shared);
}

// ptrace is the one counter that needs neither root nor a recent kernel. It is slow, so this run is
// never timed.
uint64_t CountSystemCalls(const std::function<void()> &step) {
    const pid_t child = Start([&] {
        CheckSystem(ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0,
                    "ptrace (--no-count does without it)");
        raise(SIGSTOP);
        step();
    });
    uint64_t stops = 0;
    for (bool first = true;; first = false) {
        int status;
        const pid_t thread = waitpid(-1, &status, __WALL);
        CheckSystem(thread > 0, "waitpid");
        if (!WIFSTOPPED(status)) {
            if (thread != child)
                continue;
            CheckEnd(status);
            // A call stops on its way in and on its way out.
            return stops / 2;
        }
        if (first)
            ptrace(PTRACE_SETOPTIONS, child, nullptr, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE);
        const int signal = WSTOPSIG(status);
        stops += signal == (SIGTRAP | 0x80);
        const bool is_ours = signal == SIGSTOP || (signal & ~0x80) == SIGTRAP;
        ptrace(PTRACE_SYSCALL, thread, nullptr, static_cast<long>(is_ours ? 0 : signal));
    }
}
