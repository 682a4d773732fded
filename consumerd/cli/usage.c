/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/commands.h"

#include "common/log.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>

int nd_usage_reject_option(struct nd_error *err, int option, char **argv)
{
	if (option == ':')
		return nd_reject(err, -EINVAL, "%s needs a value", argv[optind - 1]);
	if (isascii(optopt) && isprint(optopt))
		return nd_reject(err, -EINVAL, "unknown option '-%c'", optopt);
	return nd_reject(err, -EINVAL, "unknown option '%s'", argv[optind - 1]);
}

int nd_usage_fail(const char *command, const struct nd_error *err)
{
	nd_log_error("%s; see numadrain %s --help", err->text, command);
	return ND_EXIT_USAGE;
}
