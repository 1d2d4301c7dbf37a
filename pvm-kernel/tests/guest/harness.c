// SPDX-License-Identifier: GPL-2.0
#include <grp.h>
#include <linux/mempolicy.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "harness.h"

int device = -1;

void check_same(long expected, long actual, const char *text, const char *file, int line)
{
	if (expected == actual)
		return;
	fprintf(stderr, "%s:%d: %s is %ld, not %ld\n", file, line, text, actual, expected);
	exit(1);
}

long check_ok(long result, const char *text, const char *file, int line)
{
	if (result >= 0)
		return result;
	fprintf(stderr, "%s:%d: %s: %s\n", file, line, text, strerror(errno));
	exit(1);
}

void wait_for(pid_t child)
{
	int outcome;

	ok(waitpid(child, &outcome, 0));
	same(0, outcome);
}

void in_child(void (*body)(void))
{
	pid_t child = ok(fork());

	if (child) {
		wait_for(child);
		return;
	}
	if (device < 0)
		device = ok(open(DEVICE, O_RDWR));
	body();
	exit(0);
}

void become(int user)
{
	ok(setgroups(0, NULL));
	ok(setresgid(user, user, user));
	ok(setresuid(user, user, user));
}

void on_threads(long count, void *(*body)(void *))
{
	pthread_t threads[8];
	long i;

	check(count <= 8);
	for (i = 0; i < count; i++)
		same(0, pthread_create(&threads[i], NULL, body, (void *)i));
	for (i = 0; i < count; i++)
		same(0, pthread_join(threads[i], NULL));
}

int write_file(const char *path, const char *text)
{
	int file = ok(open(path, O_WRONLY));
	int written = write(file, text, strlen(text));

	ok(close(file));
	return written;
}

int tell_driver(const char *driver, const char *file)
{
	char path[80];

	snprintf(path, sizeof(path), "/sys/bus/nd/drivers/%s/%s", driver, file);
	return write_file(path, "namespace0.0");
}

void rebind(void)
{
	ok(close(device));
	if (!access(DEVICE, F_OK))
		ok(tell_driver("pvmem", "unbind"));
	ok(tell_driver("pvmem", "bind"));
	device = ok(open(DEVICE, O_RDWR));
}

void claim(void)
{
	ok(tell_driver("pvmem", "claim"));
	device = ok(open(DEVICE, O_RDWR));
}

void format(void)
{
	ok(control(FORMAT, pvmem_format, .flags = PVMEM_FORMAT_FORCE,
		   .zones = { .persistent_limit = PVMEM_UNLIMITED,
			      .capacity_limit = PVMEM_UNLIMITED }));
}

void set_zones(uint64_t persistent_limit, uint64_t capacity_limit, uint64_t storage_floor)
{
	ok(control(SET_ZONES, pvmem_zones, .persistent_limit = persistent_limit,
		   .capacity_limit = capacity_limit, .storage_floor = storage_floor));
}

struct pvmem_status status(void)
{
	struct pvmem_status now;

	ok(ioctl(device, PVMEM_IOC_STATUS, &now));
	if (now.state == PVMEM_STATE_READY)
		same(now.size, now.metadata + now.persistent + now.capacity + now.swap + now.lent +
				       now.draining + now.retired + now.free);
	return now;
}

struct pvmem_block block_at(uint32_t index)
{
	struct pvmem_block block = { .index = index };

	ok(ioctl(device, PVMEM_IOC_BLOCK, &block));
	return block;
}

struct pvmem_open_args open_args(const char *name, uint64_t vmaid, uint32_t flags, uint64_t length)
{
	struct pvmem_open_args args = {
		.vmaid = vmaid, .length = length, .flags = flags, .mode = 0600
	};

	memcpy(args.guid, name, strnlen(name, sizeof(args.guid)));
	snprintf(args.name, sizeof(args.name), "app %s", name);
	return args;
}

int open_region(const char *name, uint64_t vmaid, uint32_t flags, uint64_t length)
{
	struct pvmem_open_args args = open_args(name, vmaid, flags, length);

	return ioctl(device, PVMEM_IOC_OPEN, &args);
}

int create(const char *name, uint64_t length)
{
	return ok(open_region(name, 0, CREATING | PVMEM_OPEN_EXCL, length));
}

int create_volatile(uint64_t length)
{
	return ok(control(OPEN, pvmem_open_args, .flags = PVMEM_OPEN_NOPERSIST, .length = length));
}

uint64_t allocated(int region)
{
	struct stat about;

	ok(fstat(region, &about));
	return about.st_blocks * 512;
}

int punch(int region, uint64_t offset, uint64_t length)
{
	return fallocate(region, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
}

char *map(int region, size_t length)
{
	return (char *)ok((long)mmap(NULL, length, PROT_READ | PROT_WRITE,
				     MAP_SHARED_VALIDATE | MAP_SYNC, region, 0));
}

char *map_small(int region, size_t length)
{
	char *bytes = map(region, length);

	ok(madvise(bytes, length, MADV_NOHUGEPAGE));
	return bytes;
}

static sigjmp_buf escape;

static void on_sigbus(int signal)
{
	siglongjmp(escape, signal);
}

bool raises_sigbus(char *address)
{
	bool raised = true;

	signal(SIGBUS, on_sigbus);
	if (!sigsetjmp(escape, true)) {
		__atomic_add_fetch(address, 1, __ATOMIC_SEQ_CST);
		--*address;
		raised = false;
	}
	signal(SIGBUS, SIG_DFL);
	return raised;
}

bool is_all(const char *bytes, size_t length, char value)
{
	return bytes[0] == value && !memcmp(bytes, bytes + 1, length - 1);
}

void stamp(char *bytes, size_t length, uint64_t seed)
{
	size_t at;

	for (at = 0; at < length; at += PAGE)
		*(uint64_t *)(bytes + at + at / PAGE % 512 * 8) = seed + at;
}

bool is_stamped(const char *bytes, size_t length, uint64_t seed)
{
	size_t at;

	for (at = 0; at < length; at += PAGE)
		if (*(const uint64_t *)(bytes + at + at / PAGE % 512 * 8) != seed + at)
			return false;
	return true;
}

int pin(void *address)
{
	int ends[2];

	ok(pipe(ends));
	same(PAGE, vmsplice(ends[1], &(struct iovec){ address, PAGE }, 1, 0));
	ok(close(ends[1]));
	return ends[0];
}

uint32_t lend(void)
{
	struct pvmem_lend args = { .index = PVMEM_ANY_BLOCK };
	struct pvmem_block block;
	char path[80], state[8] = "";
	int file;

	ok(ioctl(device, PVMEM_IOC_LEND, &args));
	block.index = args.index;
	ok(ioctl(device, PVMEM_IOC_BLOCK, &block));
	same(PVMEM_BLOCK_LENT, block.state);
	snprintf(path, sizeof(path), "/sys/devices/system/memory/memory%llu/state",
		 block.address / block.size);
	file = ok(open(path, O_RDONLY));
	ok(read(file, state, sizeof(state) - 1));
	ok(close(file));
	if (strcmp(state, "online\n"))
		ok(write_file(path, "online_movable"));
	return args.index;
}

char *map_on_lent_node(size_t length)
{
	unsigned long nodes = 1UL << status().node;
	long bytes = ok((long)mmap(NULL, length, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	int tries = 0;

	/* Linux 6.1 adds a node to the cpusets from a workqueue, after it has come online. */
	while (syscall(SYS_mbind, bytes, length, MPOL_BIND, &nodes, 8 * sizeof(nodes), 0)) {
		same(EINVAL, errno);
		check(++tries < 3000);
		usleep(10000);
	}
	return (char *)bytes;
}
