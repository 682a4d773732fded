/* SPDX-License-Identifier: GPL-2.0-only */
/* deny FEATURE[,FEATURE]... COMMAND: runs a command without what containers and some distributions
 * withhold. Each feature fails with the error that it gives there. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <string.h>
#include <unistd.h>

/* clang-format off */
#define HAS(argument, flags) {argument, SCMP_CMP_MASKED_EQ, flags, flags}

static const struct rule {
	const char *feature;
	const char *system_call;
	int error;
	unsigned condition_count;
	struct scmp_arg_cmp conditions[2];
} rules[] = {
	{"io_uring", "io_uring_setup", EPERM, 0, {}},
	{"mbind", "mbind", EPERM, 0, {}},
	{"mbind", "get_mempolicy", EPERM, 0, {}},
	{"mbind", "set_mempolicy", EPERM, 0, {}},
	{"O_DIRECT", "open", EINVAL, 1, {HAS(1, O_DIRECT)}},
	{"O_DIRECT", "openat", EINVAL, 1, {HAS(2, O_DIRECT)}},
	{"O_DIRECT", "fcntl", EINVAL, 2, {{1, SCMP_CMP_EQ, F_SETFL, 0}, HAS(2, O_DIRECT)}},
	{0},
};
/* clang-format on */

static void deny(scmp_filter_ctx filter, const char *feature)
{
	int added = 0;

	for (const struct rule *rule = rules; rule->feature; rule++) {
		if (strcmp(rule->feature, feature) != 0)
			continue;
		if (seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(rule->error),
					   seccomp_syscall_resolve_name(rule->system_call),
					   rule->condition_count, rule->conditions) < 0)
			errx(1, "cannot deny %s", rule->system_call);
		added++;
	}
	if (!added)
		errx(2, "'%s' is none of io_uring, mbind and O_DIRECT", feature);
}

int main(int argc, char **argv)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (argc < 3)
		errx(2, "usage: deny FEATURE[,FEATURE]... COMMAND");
	if (!filter)
		errx(1, "cannot make a filter");
	for (const char *feature; (feature = strsep(&argv[1], ","));)
		deny(filter, feature);
	if (seccomp_load(filter) < 0)
		errx(1, "cannot load the filter");
	execvp(argv[2], argv + 2);
	err(1, "running %s", argv[2]);
}
