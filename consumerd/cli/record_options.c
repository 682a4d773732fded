/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/cli/record_options.h"

#include "common/units.h"
#include "consumerd/cli/commands.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <lttng/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	OPTION_SUBBUF_SIZE = 256,
	OPTION_NUM_SUBBUF,
	OPTION_FILTER,
	OPTION_BUFFER,
	OPTION_CLOCK,
	MAX_SUBBUFS = 65536,
};

#define MAX_SUBBUF_SIZE ND_GIB

static const struct context {
	const char *name;
	enum lttng_event_context_type type;
} contexts[] = {
	{"vpid", LTTNG_EVENT_CONTEXT_VPID},
	{"vtid", LTTNG_EVENT_CONTEXT_VTID},
	{"procname", LTTNG_EVENT_CONTEXT_PROCNAME},
	{"pthread_id", LTTNG_EVENT_CONTEXT_PTHREAD_ID},
	{"ip", LTTNG_EVENT_CONTEXT_IP},
	{"vuid", LTTNG_EVENT_CONTEXT_VUID},
	{"veuid", LTTNG_EVENT_CONTEXT_VEUID},
	{"vsuid", LTTNG_EVENT_CONTEXT_VSUID},
	{"vgid", LTTNG_EVENT_CONTEXT_VGID},
	{"vegid", LTTNG_EVENT_CONTEXT_VEGID},
	{"vsgid", LTTNG_EVENT_CONTEXT_VSGID},
	{"cgroup_ns", LTTNG_EVENT_CONTEXT_CGROUP_NS},
	{"ipc_ns", LTTNG_EVENT_CONTEXT_IPC_NS},
	{"mnt_ns", LTTNG_EVENT_CONTEXT_MNT_NS},
	{"net_ns", LTTNG_EVENT_CONTEXT_NET_NS},
	{"pid_ns", LTTNG_EVENT_CONTEXT_PID_NS},
	{"time_ns", LTTNG_EVENT_CONTEXT_TIME_NS},
	{"user_ns", LTTNG_EVENT_CONTEXT_USER_NS},
	{"uts_ns", LTTNG_EVENT_CONTEXT_UTS_NS},
};

void nd_record_print_help(void)
{
	fputs("Usage: numadrain record [OPTION]... -- COMMAND [ARGUMENT]...\n\n"
	      "Records the LTTng-UST events of COMMAND and its children, the whole machine's ftrace\n"
	      "events while it runs, or both. Exits with its status.\n\n"
	      "  -c, --config FILE        the configuration\n"
	      "  -o, --output DIR         a new or empty folder; default ./numadrain-DATE-TIME\n"
	      "  -u, --userspace PATTERN  events, such as 'app:*'; repeatable; default all, without -k\n"
	      "  -t, --context TYPE,...   fields to add to each event; repeatable\n"
	      "      --subbuf-size SIZE   of one sub-buffer, a power of two; default up to 4MiB\n"
	      "      --num-subbuf COUNT   sub-buffers for each CPU, a power of two; default 8\n"
	      "  -k, --kernel PATTERN     ftrace events, such as 'sched:*'; repeatable\n"
	      "      --filter EXPRESSION  for those of the -k before it, such as 'prev_pid == 1'\n"
	      "      --buffer SIZE        of each CPU's ftrace ring; default 4MiB\n"
	      "      --clock NAME         ftrace's; default mono, which is LTTng's\n"
	      "  -h, --help\n\n"
	      "With any of these, it keeps events in memory, and writes a snapshot when something fires:\n"
	      "a trigger, SIGUSR1, or the command, by `numadrain snapshot` or <numadrain/fire.h>.\n\n"
	      "      --flight             with the defaults\n"
	      "      --before TIME        history to keep; default 10s\n"
	      "      --after TIME         to record after a firing; default 1s\n"
	      "      --hold-off TIME      between snapshots; default as --before\n"
	      "      --quota SIZE         for all snapshots; default 16 times the reserves\n"
	      "      --trigger FROM,TO,OVER\n"
	      "                           such as sched:sched_waking.pid,sched:sched_switch.next_pid,5ms\n"
	      "      --trigger-filter EXPRESSION\n"
	      "                           for the FROM events of the --trigger before it\n\n"
	      "Context types:",
	      stdout);
	for (size_t i = 0; i < ND_ARRAY_SIZE(contexts); i++)
		printf("%s%s", i % 10 ? " " : "\n  ", contexts[i].name);
	putchar('\n');
}

static int add_context(struct nd_record_options *options, const char *name, size_t length,
		       struct nd_error *err)
{
	for (size_t i = 0; i < ND_ARRAY_SIZE(contexts); i++) {
		if (strncmp(contexts[i].name, name, length) == 0 && !contexts[i].name[length]) {
			options->contexts |= UINT64_C(1) << contexts[i].type;
			return 0;
		}
	}
	return nd_reject(err, -EINVAL, "unknown context type '%.*s'", (int)length, name);
}

static int add_contexts(struct nd_record_options *options, const char *list, struct nd_error *err)
{
	do {
		size_t length = strcspn(list, ",");

		if (add_context(options, list, length, err) < 0)
			return err->code;
		list += length;
	} while (*list++);
	return 0;
}

static int add_pattern(struct nd_record_options *options, const char *pattern, struct nd_error *err)
{
	if (!*pattern || strlen(pattern) >= LTTNG_SYMBOL_NAME_LEN)
		return nd_reject(err, -EINVAL, "an event pattern has 1 to %d characters",
				 LTTNG_SYMBOL_NAME_LEN - 1);
	/* No event has a comma in its name, so this would record nothing. */
	if (strchr(pattern, ','))
		return nd_reject(err, -EINVAL, "'%s' is a list: give -u once for each pattern",
				 pattern);
	options->patterns[options->pattern_count++] = pattern;
	return 0;
}

static bool is_power_of_two_within(uint64_t value, uint64_t low, uint64_t high)
{
	return value >= low && value <= high && (value & (value - 1)) == 0;
}

static int parse_subbuf_size(const char *text, uint64_t *size, struct nd_error *err)
{
	uint64_t page = (uint64_t)getpagesize();

	if (nd_size_parse(text, size, err) < 0)
		return nd_wrap(err, "--subbuf-size");
	if (!is_power_of_two_within(*size, page, MAX_SUBBUF_SIZE))
		return nd_reject(err, -EINVAL,
				 "--subbuf-size: '%s' is not a power of two from %s to %s", text,
				 nd_size_format(page).text, nd_size_format(MAX_SUBBUF_SIZE).text);
	return 0;
}

static int parse_subbuf_count(const char *text, uint64_t *count, struct nd_error *err)
{
	char *end;

	*count = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end ||
	    !is_power_of_two_within(*count, ND_MIN_SUBBUFS, MAX_SUBBUFS))
		return nd_reject(err, -EINVAL,
				 "--num-subbuf: '%s' is not a power of two from %d to %d", text,
				 ND_MIN_SUBBUFS, MAX_SUBBUFS);
	return 0;
}

static int apply_kernel_option(struct nd_record_options *options, int option, struct nd_error *err)
{
	struct nd_ftrace_settings *ftrace = &options->ftrace;

	options->has_ftrace_options = true;
	if (option == OPTION_BUFFER)
		return nd_ftrace_set_buffer(ftrace, optarg, err) < 0 ? nd_wrap(err, "--buffer") : 0;
	if (option == OPTION_CLOCK)
		return nd_ftrace_set_clock(ftrace, optarg, err) < 0 ? nd_wrap(err, "--clock") : 0;
	if (option == 'k') {
		options->last_kernel_events = optarg;
		return nd_ftrace_add_events(ftrace, optarg, err);
	}
	if (!options->last_kernel_events)
		return nd_reject(err, -EINVAL, "--filter comes after the -k that it is for");
	return nd_ftrace_add_filter(ftrace, options->last_kernel_events, optarg, err);
}

static int check_domains(struct nd_record_options *options, struct nd_error *err)
{
	if (nd_flight_is_on(&options->flight) &&
	    strcmp(options->ftrace.clock, ND_FTRACE_DEFAULT_CLOCK) != 0)
		return nd_reject(err, -EINVAL, "snapshots are timed by the clock mono");
	if (nd_flight_settings_complete(&options->flight, &options->ftrace, err) < 0)
		return err->code;

	bool has_kernel = *options->ftrace.events;
	if (!has_kernel && options->has_ftrace_options)
		return nd_reject(err, -EINVAL, "--buffer and --clock are for ftrace, and need -k");
	if (!has_kernel && options->pattern_count == 0)
		options->patterns[options->pattern_count++] = "*";
	if (options->pattern_count == 0 &&
	    (options->contexts || options->rings.subbuf_size || options->rings.subbuf_count))
		return nd_reject(
			err, -EINVAL,
			"-t, --subbuf-size and --num-subbuf are for LTTng-UST, and need -u beside -k");
	if (options->pattern_count > 0 &&
	    strcmp(options->ftrace.clock, ND_FTRACE_DEFAULT_CLOCK) != 0)
		return nd_reject(err, -EINVAL, "with -u, the clock must be LTTng's, which is mono");
	if (options->pattern_count > 0 && has_kernel && getenv("LTTNG_UST_CLOCK_PLUGIN"))
		return nd_reject(err, -EINVAL,
				 "LTTNG_UST_CLOCK_PLUGIN would put -u and -k on different clocks");
	return 0;
}

static int apply_option(struct nd_record_options *options, int option, char **argv,
			struct nd_error *err)
{
	switch (option) {
	case 'c':
		options->config = optarg;
		return 0;
	case 'o':
		options->output = optarg;
		return *optarg ? 0 : nd_reject(err, -EINVAL, "the output folder's name is empty");
	case 'u':
		return add_pattern(options, optarg, err);
	case 'k':
	case OPTION_FILTER:
	case OPTION_BUFFER:
	case OPTION_CLOCK:
		return apply_kernel_option(options, option, err);
	case ND_OPTION_FLIGHT ... ND_OPTION_TRIGGER_FILTER:
		return nd_flight_option_apply(&options->flight, option, optarg, err);
	case 't':
		return add_contexts(options, optarg, err);
	case OPTION_SUBBUF_SIZE:
		return parse_subbuf_size(optarg, &options->rings.subbuf_size, err);
	case OPTION_NUM_SUBBUF:
		return parse_subbuf_count(optarg, &options->rings.subbuf_count, err);
	case 'h':
		options->help = true;
		return 0;
	default:
		return nd_usage_reject_option(err, option, argv);
	}
}

int nd_record_options_parse(struct nd_record_options *options, int argc, char **argv,
			    struct nd_error *err)
{
	static const struct option known[] = {
		{"config", required_argument, NULL, 'c'},
		{"output", required_argument, NULL, 'o'},
		{"userspace", required_argument, NULL, 'u'},
		{"context", required_argument, NULL, 't'},
		{"subbuf-size", required_argument, NULL, OPTION_SUBBUF_SIZE},
		{"num-subbuf", required_argument, NULL, OPTION_NUM_SUBBUF},
		{"kernel", required_argument, NULL, 'k'},
		{"filter", required_argument, NULL, OPTION_FILTER},
		{"buffer", required_argument, NULL, OPTION_BUFFER},
		{"clock", required_argument, NULL, OPTION_CLOCK},
		{"flight", no_argument, NULL, ND_OPTION_FLIGHT},
		{"before", required_argument, NULL, ND_OPTION_BEFORE},
		{"after", required_argument, NULL, ND_OPTION_AFTER},
		{"hold-off", required_argument, NULL, ND_OPTION_HOLD_OFF},
		{"quota", required_argument, NULL, ND_OPTION_QUOTA},
		{"trigger", required_argument, NULL, ND_OPTION_TRIGGER},
		{"trigger-filter", required_argument, NULL, ND_OPTION_TRIGGER_FILTER},
		{"help", no_argument, NULL, 'h'},
		{0},
	};

	*options = (struct nd_record_options){.patterns = calloc(argc, sizeof(char *))};
	if (!options->patterns)
		return nd_fail(err, -ENOMEM, "reading the options");
	nd_ftrace_settings_init(&options->ftrace);
	for (int option; (option = getopt_long(argc, argv, "+:c:o:u:k:t:h", known, NULL)) != -1;)
		if (apply_option(options, option, argv, err) < 0)
			return err->code;

	options->command = argv + optind;
	if (!options->command[0] && !options->help)
		return nd_reject(err, -EINVAL, "no command to record");
	return check_domains(options, err);
}

void nd_record_options_deinit(struct nd_record_options *options)
{
	free(options->patterns);
}
