/* SPDX-License-Identifier: GPL-2.0-only */
/* Memory, mappings, threads and descriptors that are not a trace's files. */
#include "tests/unit/faults/holdings.h"
#include "tests/unit/faults/wrap.h"

#include <errno.h>
#include <glob.h>
#include <liburing.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#define NO_MEMORY(name) FAILS(name, FAMILY_MEMORY, ENOMEM)

#define WRAP_ALLOCATOR(name, parameters, arguments)                                       \
	WRAP(void *, name, parameters)                                                    \
	{                                                                                 \
		return NO_MEMORY(name) ? NULL : holdings_add_block(REAL(name) arguments); \
	}

WRAP_ALLOCATOR(malloc, (size_t size), (size))
WRAP_ALLOCATOR(calloc, (size_t count, size_t size), (count, size))
WRAP_ALLOCATOR(strdup, (const char *text), (text))
WRAP_ALLOCATOR(mnt_get_mountpoint, (const char *path), (path))

/* The engine looks for many files that few machines have. Those are not worth a run each. */
WRAP(FILE *, fopen64, (const char *path, const char *mode))
{
	if (access(path, F_OK) == 0 && FAILS(fopen, FAMILY_OTHER, EMFILE))
		return NULL;
	return holdings_add_block(REAL(fopen64)(path, mode));
}

WRAP(void, free, (void *block))
{
	holdings_remove_block(block);
	REAL(free)(block);
}

WRAP(void *, realloc, (void *block, size_t size))
{
	if (NO_MEMORY(realloc))
		return NULL;
	holdings_remove_block(block);
	return holdings_add_block(REAL(realloc)(block, size));
}

WRAP(void *, reallocarray, (void *block, size_t count, size_t size))
{
	return __wrap_realloc(block, count * size);
}

WRAP(char *, realpath, (const char *path, char *buffer))
{
	if (NO_MEMORY(realpath))
		return NULL;
	return buffer ? REAL(realpath)(path, buffer)
		      : holdings_add_block(REAL(realpath)(path, NULL));
}

__attribute__((format(printf, 2, 3))) WRAP(int, asprintf, (char **text, const char *format, ...))
{
	va_list arguments;

	if (NO_MEMORY(asprintf))
		return -1;
	va_start(arguments, format);
	int length = vasprintf(text, format, arguments);
	va_end(arguments);
	holdings_add_block(*text);
	return length;
}

WRAP(ssize_t, getdelim, (char **text, size_t *capacity, int delimiter, FILE *file))
{
	if (NO_MEMORY(getdelim))
		return -1;
	holdings_remove_block(*text);
	ssize_t length = REAL(getdelim)(text, capacity, delimiter, file);
	holdings_add_block(*text);
	return length;
}

WRAP(int, glob64, (const char *pattern, int flags, void *on_error, glob_t *found))
{
	if (NO_MEMORY(glob))
		return GLOB_NOSPACE;
	if (flags & GLOB_APPEND)
		holdings_remove_block((void *)found->gl_pathv);
	int r = REAL(glob64)(pattern, flags, on_error, found);
	holdings_add_block((void *)found->gl_pathv);
	return r;
}

WRAP(void, globfree64, (glob_t * found))
{
	holdings_remove_block((void *)found->gl_pathv);
	REAL(globfree64)(found);
}

static _Thread_local struct {
	FILE *file;
	char **text;
} memstream;

WRAP(FILE *, open_memstream, (char **text, size_t *size))
{
	if (NO_MEMORY(open_memstream))
		return NULL;
	memstream.text = text;
	memstream.file = holdings_add_block(REAL(open_memstream)(text, size));
	return memstream.file;
}

/* When glibc cannot resize a memory stream's text, it gives NULL and still returns 0. */
WRAP(int, fclose, (FILE * file))
{
	bool in_memory = file == memstream.file;

	holdings_remove_block(file);
	int r = REAL(fclose)(file);
	if (!in_memory)
		return r;
	memstream.file = NULL;
	if (NO_MEMORY(fclose)) {
		REAL(free)(*memstream.text);
		*memstream.text = NULL;
	}
	holdings_add_block(*memstream.text);
	return r;
}

static long pages_in(size_t size)
{
	return ((long)size + getpagesize() - 1) / getpagesize();
}

WRAP(void *, mmap64, (void *at, size_t size, int access, int flags, int fd, off_t offset))
{
	void *mapping =
		NO_MEMORY(mmap) ? MAP_FAILED : REAL(mmap64)(at, size, access, flags, fd, offset);

	if (mapping != MAP_FAILED && !(flags & MAP_FIXED))
		holdings_add_pages(pages_in(size));
	return mapping;
}

WRAP(int, munmap, (void *at, size_t size))
{
	holdings_add_pages(-pages_in(size));
	return REAL(munmap)(at, size);
}

WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument))
{
	int r = FAILS(pthread_create, FAMILY_MEMORY, EAGAIN)
			? EAGAIN
			: REAL(pthread_create)(thread, attributes, run, argument);

	holdings_add_threads(r == 0);
	return r;
}

WRAP(int, pthread_join, (pthread_t thread, void **result))
{
	holdings_add_threads(-1);
	return REAL(pthread_join)(thread, result);
}

WRAP(int, io_uring_queue_init, (unsigned entries, struct io_uring *ring, unsigned flags))
{
	return NO_MEMORY(io_uring_queue_init) ? -ENOMEM
					      : REAL(io_uring_queue_init)(entries, ring, flags);
}

WRAP_CALL(int, mlock, ENOMEM, (const void *at, size_t size), (at, size))
WRAP_CALL(int, memfd_create, EMFILE, (const char *name, unsigned flags), (name, flags))
WRAP_CALL(int, eventfd, EMFILE, (unsigned count, int flags), (count, flags))
WRAP_CALL(int, epoll_create1, EMFILE, (int flags), (flags))
WRAP_CALL(int, epoll_ctl, ENOMEM, (int epoll, int change, int fd, struct epoll_event *event),
	  (epoll, change, fd, event))
