/* SPDX-License-Identifier: GPL-2.0-only */
/* Preloaded into the command of `record`. LTTng-UST remembers a thread's numbers and name, so a
 * forked child would record its parent's unless the tracer is told. LTTng's own helper does that
 * too, but makes every program load the tracer. This one acts only where it is loaded already. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#define TRACER "liblttng-ust.so.1"
#define ITS_HELPER "liblttng-ust-fork.so.1"

typedef void hook(sigset_t *mask);

static pid_t (*next_fork)(void);
static int (*next_daemon)(int, int);

/* Another library's constructor may fork before this one has run. */
static __attribute__((constructor)) void find_next(void)
{
	next_fork = dlsym(RTLD_NEXT, "fork");
	next_daemon = dlsym(RTLD_NEXT, "daemon");
}

struct tracer {
	hook *in_parent, *in_child;
	sigset_t mask;
};

static void *find_loaded(const char *name)
{
	return dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
}

/* By its handle, as Python and Java load it privately. Of the loader's locks, dlopen takes only one
 * that a fork resets. */
static void before_fork(struct tracer *tracer)
{
	void *library = find_loaded(TRACER);

	if (!next_fork)
		find_next();
	if (!library || find_loaded(ITS_HELPER))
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
