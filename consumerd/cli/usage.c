/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/commands.h"

#include "common/log.h"
#include "common/units.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
	MAX_OPTIONS = 32
};

static int reject_option(struct nd_error *err, int option, char **argv)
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

int nd_take_duration(void *result, const char *value, struct nd_error *err)
{
	return nd_duration_parse(value, result, err);
}

int nd_take_fine_duration(void *result, const char *value, struct nd_error *err)
{
	return nd_fine_duration_parse(value, result, err);
}

static int apply(const struct nd_option *option, struct nd_error *err)
{
	if (option->flag)
		*option->flag = true;
	if (option->text)
		*option->text = optarg;
	if (option->list)
		*nd_list_add(option->list) = optarg;
	if (!option->take || option->take(option->context, optarg, err) >= 0)
		return 0;
	return option->prefixed ? nd_wrap(err, "--%s", option->name) : err->code;
}

/* `modes` is how getopt's string of letters begins. */
static int parse(const struct nd_option *options, const char *help, const char *modes, int argc,
		 char **argv)
{
	struct option known[MAX_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
	char letters[2 * MAX_OPTIONS + 4], *end = stpcpy(stpcpy(letters, modes), "h");
	bool wants_help = false;
	struct nd_error err;

	for (int i = 0; options[i].name; i++) {
		bool has_value = options[i].text || options[i].list || options[i].take;

		assert(i < MAX_OPTIONS);
		known[i + 1] = (struct option){options[i].name, has_value, NULL,
					       options[i].letter ?: UCHAR_MAX + 1 + i};
		if (options[i].letter)
			end += sprintf(end, "%c%s", options[i].letter, has_value ? ":" : "");
	}
	for (int code; (code = getopt_long(argc, argv, letters, known, NULL)) != -1;) {
		const struct nd_option *option = options;

		while (option->name && known[option - options + 1].val != code)
			option++;
		if (code == 'h')
			wants_help = true;
		else if ((option->name ? apply(option, &err) : reject_option(&err, code, argv)) < 0)
			return nd_usage_fail(argv[0], &err);
	}
	if (wants_help)
		fputs(help, stdout);
	return wants_help ? ND_EXIT_DONE : ND_GO_ON;
}

int nd_usage_parse(const struct nd_option *options, const char *help, const char *stray_hint,
		   int argc, char **argv)
{
	int status = parse(options, help, ":", argc, argv);
	struct nd_error err;

	if (status != ND_GO_ON || !stray_hint || optind == argc)
		return status;
	nd_reject(&err, -EINVAL, "unexpected argument '%s'; %s", argv[optind], stray_hint);
	return nd_usage_fail(argv[0], &err);
}

int nd_usage_parse_prefix(const struct nd_option *options, const char *help, int argc, char **argv)
{
	return parse(options, help, "+:", argc, argv);
}
