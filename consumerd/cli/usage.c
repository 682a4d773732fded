/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/commands.h"

#include "common/log.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>

enum {
	MAX_OPTIONS = 8
};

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

int nd_exit_with(enum nd_exit_status status, const struct nd_error *err)
{
	nd_log_error("%s", err->text);
	return status;
}

int nd_usage_parse(const struct nd_option *options, const char *help, const char *stray_hint,
		   int argc, char **argv)
{
	struct option known[MAX_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
	char letters[2 * MAX_OPTIONS + 3] = ":h", *end = letters + 2;
	bool wants_help = false;
	struct nd_error err;

	for (int i = 0; options[i].name; i++) {
		assert(i < MAX_OPTIONS);
		known[i + 1] = (struct option){options[i].name, !options[i].flag, NULL,
					       options[i].letter ?: UCHAR_MAX + 1 + i};
		if (options[i].letter)
			end += sprintf(end, "%c%s", options[i].letter, options[i].flag ? "" : ":");
	}
	for (int code; (code = getopt_long(argc, argv, letters, known, NULL)) != -1;) {
		const struct nd_option *option = options;

		while (option->name && known[option - options + 1].val != code)
			option++;
		if (code == 'h')
			wants_help = true;
		else if (option->flag)
			*option->flag = true;
		else if (option->text)
			*option->text = optarg;
		else if ((option->take ? option->take(option->context, optarg, &err)
				       : nd_usage_reject_option(&err, code, argv)) < 0)
			return nd_usage_fail(argv[0], &err);
	}
	if (wants_help) {
		fputs(help, stdout);
		return ND_EXIT_DONE;
	}
	if (!stray_hint || optind == argc)
		return ND_GO_ON;
	nd_reject(&err, -EINVAL, "unexpected argument '%s'; %s", argv[optind], stray_hint);
	return nd_usage_fail(argv[0], &err);
}
