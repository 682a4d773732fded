/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/guard.h"

#include "common/cleanup.h"
#include "common/macros.h"
#include "consumerd/engine/state/state.h"

#include <fcntl.h>
#include <lttng/ust-sigbus.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

DEFINE_LTTNG_UST_SIGBUS_STATE();

static const int guarded_signals[] = {SIGBUS, SIGSEGV, SIGABRT, SIGFPE, SIGILL};
static struct sigaction unguarded[NSIG];
static __thread sigjmp_buf *volatile current_escape;

/* The handler can take this lock, as nothing that holds it touches a shared mapping. */
static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER;
static CDS_LIST_HEAD(all_files);

void nd_guard_add_files(struct nd_guarded_files *files, const int *fds, unsigned count)
{
	*files = (struct nd_guarded_files){.fds = fds, .count = count};
	pthread_mutex_lock(&files_lock);
	cds_list_add(&files->link, &all_files);
	pthread_mutex_unlock(&files_lock);
}

void nd_guard_remove_files(struct nd_guarded_files *files)
{
	pthread_mutex_lock(&files_lock);
	if (ND_TAKE(files->fds))
		cds_list_del(&files->link);
	pthread_mutex_unlock(&files_lock);
}

void nd_guard_set_escape(sigjmp_buf *escape)
{
	current_escape = escape;
}

/* `line` is "START-END PERMISSIONS OFFSET DEVICE INODE ...". Returns 0 unless it is a shared
 * mapping that contains `address`. */
static ino_t inode_if_contains(char *line, uintptr_t address)
{
	uintptr_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);

	if (address < start || address >= end || strncmp(line, " rw-s ", 6) != 0)
		return 0;
	for (int field = 0; field < 3 && line; field++)
		line = strchr(line + 1, ' ');
	return line ? strtoull(line, NULL, 10) : 0;
}

/* The library maps a ring, and starts its timer, before it tells where. So the kernel is asked,
 * without stdio, which a handler may not use. */
static ino_t inode_shared_at(uintptr_t address)
{
	ND_CLEANUP(nd_closep) int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
	char block[4096], line[128];
	size_t length = 0;
	ino_t inode = 0;

	for (ssize_t size; !inode && (size = read(maps, block, sizeof(block))) > 0;)
		for (ssize_t i = 0; i < size && !inode; i++)
			if (block[i] == '\n') {
				line[length] = '\0';
				length = 0;
				inode = inode_if_contains(line, address);
			} else if (length < sizeof(line) - 1) {
				line[length++] = block[i];
			}
	return inode;
}

/* Devices are not compared: on btrfs and overlayfs, `stat` and /proc/self/maps disagree. */
static bool is_in_a_ring(const void *address)
{
	ino_t inode = inode_shared_at((uintptr_t)address);
	const struct nd_guarded_files *files;
	struct stat file;
	bool found = false;

	if (!inode)
		return false;
	pthread_mutex_lock(&files_lock);
	cds_list_for_each_entry(files, &all_files, link)
		for (unsigned i = 0; i < files->count && !found; i++)
			found = fstat(files->fds[i], &file) == 0 && file.st_ino == inode;
	pthread_mutex_unlock(&files_lock);
	return found;
}

/* The library's read timer has a thread of its own, which we cannot wrap. Zeros tell it that the
 * ring has no reader, and tell us that the ring is damaged. */
static int put_zeros_at(void *address)
{
	uintptr_t page_size = (uintptr_t)getpagesize();
	char *page = (char *)address - (uintptr_t)address % page_size;

	return mmap(page, page_size, PROT_READ | PROT_WRITE,
		    MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED
		       ? -1
		       : 0;
}

static void handle_fault(int signal, siginfo_t *info, void *context)
{
	bool from_outside = info->si_code <= 0 && info->si_pid != getpid();

	if (current_escape && !from_outside) {
		/* The library was inside its own guard, and will not get to leave it. */
		lttng_ust_sigbus_state.jmp_ready = 0;
		CDS_INIT_LIST_HEAD(&lttng_ust_sigbus_state.head);
		siglongjmp(*current_escape, 1);
	}
	if (signal == SIGBUS && info->si_code == BUS_ADRERR && is_in_a_ring(info->si_addr) &&
	    put_zeros_at(info->si_addr) == 0)
		return;

	if (nd_crash_counter && !from_outside)
		++*nd_crash_counter;
	nd_crash_counter = NULL;
	sigaction(signal, &unguarded[signal], NULL);
	if (info->si_code <= 0)
		raise(signal); /* it was sent, so returning would not bring it back */
}

void nd_guard_install(void)
{
	struct sigaction action = {.sa_sigaction = handle_fault,
				   .sa_flags = SA_SIGINFO | SA_NODEFER};

	for (size_t i = 0; i < ND_ARRAY_SIZE(guarded_signals); i++)
		sigaction(guarded_signals[i], &action, &unguarded[guarded_signals[i]]);
}
