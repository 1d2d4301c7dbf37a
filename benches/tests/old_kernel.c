/*
 * old_kernel PROGRAM [ARG...]: runs it with all that Linux 3.9 lacks refused, as that kernel would
 * refuse it, and fallocate too. It first checks that the filter does so.
 */

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field)                   BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE(error)                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define REFUSE_IF(test, value, error) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, 1), REFUSE(error)
/* Decides `call` by one argument. */
#define CALL(call, index, test, value, error)                                                      \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4), LOAD(args[index]),                            \
        REFUSE_IF(test, value, error), ALLOW

static struct sock_filter rules[] = {
    LOAD(nr),
    /* The last call that 3.9 has. */
    REFUSE_IF(BPF_JGT, SYS_finit_module, ENOSYS),
    REFUSE_IF(BPF_JEQ, SYS_fallocate, EOPNOTSUPP),
    CALL(SYS_mmap, 3, BPF_JSET, MAP_SYNC | MAP_FIXED_NOREPLACE, EINVAL),
    CALL(SYS_madvise, 2, BPF_JGT, MADV_DODUMP, EINVAL),
    CALL(SYS_openat, 2, BPF_JSET, O_TMPFILE & ~O_DIRECTORY, EISDIR),
    /* The three commands of OFD locks are 36 to 38. */
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 4),
    LOAD(args[1]),
    BPF_STMT(BPF_ALU | BPF_AND | BPF_K, ~3u),
    REFUSE_IF(BPF_JEQ, F_OFD_GETLK, EINVAL),
    ALLOW,
};

int main(int argc, char **argv) {
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    assert(argc > 1 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);

    /* With no filter, each of these would give another error. */
    assert(syscall(SYS_statx, -1, "", 0, 0, NULL) < 0 && errno == ENOSYS);
    assert(syscall(SYS_getrandom, NULL, 1, 0) < 0 && errno == ENOSYS);
    assert(fallocate(-1, 0, 0, 1) < 0 && errno == EOPNOTSUPP);
    assert(fcntl(-1, F_OFD_SETLK, NULL) < 0 && errno == EINVAL);
    assert(madvise(NULL, 1, MADV_POPULATE_WRITE) < 0 && errno == EINVAL);
    assert(mmap(NULL, 1, PROT_READ, MAP_SHARED_VALIDATE | MAP_SYNC, -1, 0) == MAP_FAILED &&
           errno == EINVAL);

    execvp(argv[1], argv + 1);
    perror(argv[1]);
    return 127;
}
