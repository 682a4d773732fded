/* SPDX-License-Identifier: GPL-2.0-only */
/* Preloaded into numadrain, so that one ring crashes each engine that drains it. That is the first
 * whose writers wake a drain thread. The file that $KILL_AT names keeps the inode of its pipe. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t read(int fd, void *data, size_t size)
{
	char thread[16] = "";
	struct stat pipe;

	prctl(PR_GET_NAME, thread);
	if (strstr(thread, "nd-drain") && fstat(fd, &pipe) == 0 && S_ISFIFO(pipe.st_mode)) {
		int file = open(getenv("KILL_AT") ?: "", O_RDWR | O_CLOEXEC);
		uint32_t poisoned = 0, inode = (uint32_t)pipe.st_ino;

		if (pread(file, &poisoned, sizeof(poisoned), 0) > 0 &&
		    (!poisoned || poisoned == inode) && pwrite(file, &inode, sizeof(inode), 0) > 0)
			__builtin_trap();
		close(file);
	}
	return syscall(SYS_read, fd, data, size);
}
