/* SPDX-License-Identifier: GPL-2.0-only */
/* Preloaded into the command of `record`. LTTng-UST remembers a thread's numbers and name, so a
 * forked child would record its parent's unless the tracer is told. LTTng's own helper does that
 * too, but makes every program load the tracer. This one acts only where it is loaded already. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define TRACER "liblttng-ust.so.1"
#define ITS_HELPER "liblttng-ust-fork.so"

typedef void hook(sigset_t *mask);

static pid_t (*next_fork)(void);
static int (*next_daemon)(int, int);

/* Early, as a fork may come from a signal handler. Another constructor may fork earlier still. */
static __attribute__((constructor)) void find_next(void)
{
	next_fork = dlsym(RTLD_NEXT, "fork");
	next_daemon = dlsym(RTLD_NEXT, "daemon");
}

struct tracer {
	bool is_loaded, has_helper;
	hook *in_parent, *in_child;
	sigset_t mask;
};

static int note_object(struct dl_phdr_info *object, size_t size, void *context)
{
	struct tracer *tracer = context;

	tracer->is_loaded |= strstr(object->dlpi_name, TRACER) != NULL;
	tracer->has_helper |= strstr(object->dlpi_name, ITS_HELPER) != NULL;
	return 0;
}

/* By its handle, as Python and Java load it privately. */
static void before_fork(struct tracer *tracer)
{
	if (!next_fork)
		find_next();
	dl_iterate_phdr(note_object, tracer);

	void *library = tracer->is_loaded && !tracer->has_helper
				? dlopen(TRACER, RTLD_LAZY | RTLD_NOLOAD)
				: NULL;
	if (!library)
		return;
	tracer->in_parent = dlsym(library, "lttng_ust_after_fork_parent");
	tracer->in_child = dlsym(library, "lttng_ust_after_fork_child");
	((hook *)dlsym(library, "lttng_ust_before_fork"))(&tracer->mask);
}

static int after_fork(struct tracer *tracer, int result)
{
	const int saved = errno;

	if (tracer->in_child)
		(result == 0 ? tracer->in_child : tracer->in_parent)(&tracer->mask);
	errno = saved;
	return result;
}

pid_t fork(void)
{
	struct tracer tracer = {0};

	before_fork(&tracer);
	return after_fork(&tracer, next_fork());
}

int daemon(int nochdir, int noclose)
{
	struct tracer tracer = {0};

	before_fork(&tracer);
	return after_fork(&tracer, next_daemon(nochdir, noclose));
}
