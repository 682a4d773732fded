/* SPDX-License-Identifier: GPL-2.0-only */

#include "common/units.h"
#include "consumerd/cli/commands.h"
#include "consumerd/tools/record/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <lttng/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	MAX_SUBBUFS = 65536,
};

#define MAX_SUBBUF_SIZE ND_GIB
#define NO_USUAL_CONTEXTS (UINT64_C(1) << 63) /* until the options are complete */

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

static const char help[] =
	"Usage: numadrain record [OPTION]... -- COMMAND [ARGUMENT]...\n"
	"       numadrain record [OPTION]... [-p PID,...]\n\n"
	"Records the LTTng-UST events of COMMAND and its children, the whole machine's ftrace\n"
	"events while it runs, or both. Exits with its status. Without a command, it records\n"
	"programs that run already, until Ctrl-C: those of -p, or else all.\n\n"
	"  -c, --config FILE        the configuration\n"
	"  -o, --output DIR         a new or empty folder; default ./numadrain-DATE-TIME\n"
	"  -p, --pid PID,...        running programs to record\n"
	"      --duration TIME      end the recording after this long\n"
	"      --max-size SIZE      or once it is this large\n"
	"  -u, --userspace PATTERN  events, such as 'app:*'; repeatable; default all, without -k\n"
	"      --python PATTERN     loggers of LTTng's Python agent; repeatable\n"
	"      --jul PATTERN        those of java.util.logging\n"
	"      --log4j PATTERN      those of Log4j\n"
	"  -t, --context TYPE,...   fields to add to vpid, vtid and procname; none removes those\n"
	"      --subbuf-size SIZE   of one sub-buffer, a power of two; default up to 4MiB\n"
	"      --num-subbuf COUNT   sub-buffers for each CPU, a power of two; default 8\n"
	"  -k, --kernel PATTERN     ftrace events, such as 'sched:*'; repeatable\n"
	"      --filter EXPRESSION  for those of the -k before it, such as 'prev_pid == 1'\n"
	"      --stacks PATTERN     ftrace events to record with the kernel's stack; repeatable\n"
	"      --function PATTERN   kernel functions whose calls to record; repeatable\n"
	"      --function-graph PATTERN\n"
	"                           the same, with their returns\n"
	"      --only-command       limit ftrace to the command and its children, or to -p\n"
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
	"Context types:";

static void print_contexts(void)
{
	for (size_t i = 0; i < ND_ARRAY_SIZE(contexts); i++)
		printf("%s%s", i % 10 ? " " : "\n  ", contexts[i].name);
	putchar('\n');
}

static int add_context(uint64_t *chosen, const char *name, size_t length, struct nd_error *err)
{
	if (length == strlen("none") && strncmp(name, "none", length) == 0) {
		*chosen |= NO_USUAL_CONTEXTS;
		return 0;
	}
	for (size_t i = 0; i < ND_ARRAY_SIZE(contexts); i++) {
		if (strncmp(contexts[i].name, name, length) == 0 && !contexts[i].name[length]) {
			*chosen |= UINT64_C(1) << contexts[i].type;
			return 0;
		}
	}
	return nd_reject(err, -EINVAL, "unknown context type '%.*s'", (int)length, name);
}

static int add_contexts(void *chosen, const char *list, struct nd_error *err)
{
	do {
		size_t length = strcspn(list, ",");

		if (add_context(chosen, list, length, err) < 0)
			return err->code;
		list += length;
	} while (*list++);
	return 0;
}

static int check_pattern(void *unused, const char *pattern, struct nd_error *err)
{
	if (!*pattern || strlen(pattern) >= LTTNG_SYMBOL_NAME_LEN)
		return nd_reject(err, -EINVAL, "an event pattern has 1 to %d characters",
				 LTTNG_SYMBOL_NAME_LEN - 1);
	/* No event has a comma in its name, so this would record nothing. */
	if (strchr(pattern, ','))
		return nd_reject(err, -EINVAL,
				 "'%s' is a list: give the option once for each pattern", pattern);
	return 0;
}

static int check_logger(void *unused, const char *pattern, struct nd_error *err)
{
	return strpbrk(pattern, "\"\\")
		       ? nd_reject(err, -EINVAL, "a logger's pattern has no quote or backslash")
		       : check_pattern(NULL, pattern, err);
}

static int add_pids(void *context, const char *list, struct nd_error *err)
{
	struct nd_record_options *options = context;
	char *end;

	do { /* pidof puts blanks between them, and pgrep newlines */
		const unsigned long pid = strtoul(list, &end, 10);

		if (!isdigit((unsigned char)*list) || !strchr(", \n", *end) || pid == 0 ||
		    pid > INT_MAX)
			return nd_reject(err, -EINVAL, "expected process IDs, such as 812,815");
		*nd_list_add(&options->pids) = (pid_t)pid;
		list = end + strspn(end, ", \n");
	} while (*list);
	return 0;
}

static int parse_max_size(void *result, const char *text, struct nd_error *err)
{
	uint64_t *size = result;

	if (nd_size_parse(text, size, err) < 0)
		return err->code;
	return *size < ND_MIB ? nd_reject(err, -ERANGE, "it is under 1 MiB; is its unit missing?")
			      : 0;
}

static bool is_power_of_two_within(uint64_t value, uint64_t low, uint64_t high)
{
	return value >= low && value <= high && (value & (value - 1)) == 0;
}

static int parse_subbuf_size(void *result, const char *text, struct nd_error *err)
{
	uint64_t *size = result, page = (uint64_t)getpagesize();

	if (nd_size_parse(text, size, err) < 0)
		return err->code;
	if (!is_power_of_two_within(*size, page, MAX_SUBBUF_SIZE))
		return nd_reject(err, -EINVAL, "'%s' is not a power of two from %s to %s", text,
				 nd_size_format(page).text, nd_size_format(MAX_SUBBUF_SIZE).text);
	return 0;
}

static int parse_subbuf_count(void *result, const char *text, struct nd_error *err)
{
	uint64_t *count = result;
	char *end;

	*count = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end ||
	    !is_power_of_two_within(*count, ND_MIN_SUBBUFS, MAX_SUBBUFS))
		return nd_reject(err, -EINVAL, "'%s' is not a power of two from %d to %d", text,
				 ND_MIN_SUBBUFS, MAX_SUBBUFS);
	return 0;
}

static int set_buffer(void *ftrace, const char *text, struct nd_error *err)
{
	return nd_ftrace_set_buffer(ftrace, text, err);
}

static int set_clock(void *ftrace, const char *text, struct nd_error *err)
{
	return nd_ftrace_set_clock(ftrace, text, err);
}

static int add_events(void *ftrace, const char *text, struct nd_error *err)
{
	return nd_ftrace_add_events(ftrace, text, err);
}

static int add_stacks(void *ftrace, const char *text, struct nd_error *err)
{
	return nd_ftrace_add_stacks(ftrace, text, err);
}

static int add_functions(void *ftrace, const char *text, struct nd_error *err)
{
	return nd_ftrace_add_functions(ftrace, "function", text, err);
}

static int add_graphs(void *ftrace, const char *text, struct nd_error *err)
{
	return nd_ftrace_add_functions(ftrace, "function_graph", text, err);
}

static int add_filter(void *context, const char *text, struct nd_error *err)
{
	struct nd_record_options *options = context;

	if (!options->last_kernel_events)
		return nd_reject(err, -EINVAL, "--filter comes after the -k that it is for");
	return nd_ftrace_add_filter(&options->ftrace, options->last_kernel_events, text, err);
}

static int add_trigger(void *context, const char *text, struct nd_error *err)
{
	struct nd_flight_settings *flight = context;
	struct nd_trigger_settings *trigger = nd_flight_add_trigger(flight, err);
	char *over = strndupa(text, sizeof(*trigger));
	const char *from = strsep(&over, ","), *to = strsep(&over, ",");

	if (!trigger)
		return err->code;
	if (!over)
		return nd_reject(err, -EINVAL,
				 "expected FROM,TO,OVER, such as "
				 "sched:sched_waking.pid,sched:sched_switch.next_pid,5ms");
	if (nd_trigger_set_end(&trigger->from, from, err) < 0 ||
	    nd_trigger_set_end(&trigger->to, to, err) < 0 ||
	    nd_fine_duration_parse(over, &trigger->over, err) < 0)
		return err->code;
	return trigger->over > 0 ? 0 : nd_reject(err, -EINVAL, "its limit must be above 0");
}

static int add_trigger_filter(void *context, const char *text, struct nd_error *err)
{
	struct nd_flight_settings *flight = context;

	if (flight->trigger_count == 0)
		return nd_reject(err, -EINVAL, "it comes after the --trigger that it is for");

	struct nd_trigger_end *from = &flight->triggers[flight->trigger_count - 1].from;
	if (*from->filter)
		return nd_reject(err, -EINVAL, "a trigger has one; join them with && or ||");
	return nd_trigger_set_filter(from, text, err);
}

static int set_quota(void *context, const char *text, struct nd_error *err)
{
	struct nd_flight_settings *flight = context;

	if (nd_size_parse(text, &flight->quota, err) < 0)
		return err->code;
	if (flight->quota < ND_MIN_FLIGHT_QUOTA)
		return nd_reject(err, -ERANGE, "it is under %s",
				 nd_size_format(ND_MIN_FLIGHT_QUOTA).text);
	return 0;
}

static void choose_user_space(struct nd_record_options *options)
{
	for (enum nd_agent agent = 0; agent < ND_AGENT_COUNT; agent++)
		options->names_loggers |= options->loggers[agent].count > 0;
	options->has_user_space = options->patterns.count > 0 || options->names_loggers;
	if (options->has_user_space || *options->ftrace.events)
		return;
	options->has_user_space = true;
	*nd_list_add(&options->patterns) = "*";
	for (enum nd_agent agent = 0; agent < ND_AGENT_COUNT; agent++)
		*nd_list_add(&options->loggers[agent]) = "*";
}

static int check_subject(const struct nd_record_options *options, struct nd_error *err)
{
	const bool is_flight = nd_flight_is_on(&options->flight);

	if (options->command && options->pids.count > 0)
		return nd_reject(err, -EINVAL, "give either a command or -p");
	if (options->only_command && !options->command && options->pids.count == 0)
		return nd_reject(err, -EINVAL, "--only-command needs a command or -p");
	if (is_flight && options->has_user_space && !options->command)
		return nd_reject(
			err, -EINVAL,
			"a flight recorder for the user events of running programs is the service's: see its `flight` key");
	if (is_flight && options->max_size)
		return nd_reject(err, -EINVAL, "for snapshots, --quota sets the limit");
	return 0;
}

static int check(struct nd_record_options *options, bool has_ftrace_options, struct nd_error *err)
{
	if (options->output && !*options->output)
		return nd_reject(err, -EINVAL, "the output folder's name is empty");
	if (nd_flight_is_on(&options->flight) &&
	    strcmp(options->ftrace.clock, ND_FTRACE_DEFAULT_CLOCK) != 0)
		return nd_reject(err, -EINVAL, "snapshots are timed by the clock mono");
	/* The rest of ftrace takes an empty list for no recording. */
	if (*options->ftrace.tracer && !*options->ftrace.events)
		nd_ftrace_add_events(&options->ftrace, "sched:sched_process_exec", err);
	if (nd_flight_settings_complete(&options->flight, &options->ftrace, err) < 0)
		return err->code;

	bool has_kernel = *options->ftrace.events;
	if (!has_kernel && has_ftrace_options)
		return nd_reject(err, -EINVAL, "--buffer and --clock are for ftrace, and need -k");
	if (!has_kernel && options->only_command)
		return nd_reject(err, -EINVAL, "--only-command is for ftrace, and needs -k");
	choose_user_space(options);
	if (!options->has_user_space &&
	    (options->contexts || options->rings.subbuf_size || options->rings.subbuf_count))
		return nd_reject(
			err, -EINVAL,
			"-t, --subbuf-size and --num-subbuf are for LTTng-UST, and need -u beside -k");
	if (options->has_user_space && strcmp(options->ftrace.clock, ND_FTRACE_DEFAULT_CLOCK) != 0)
		return nd_reject(err, -EINVAL, "with -u, the clock must be LTTng's, which is mono");
	if (options->has_user_space && has_kernel && getenv("LTTNG_UST_CLOCK_PLUGIN"))
		return nd_reject(err, -EINVAL,
				 "LTTNG_UST_CLOCK_PLUGIN would put -u and -k on different clocks");
	options->contexts = options->contexts & NO_USUAL_CONTEXTS
				    ? options->contexts & ~NO_USUAL_CONTEXTS
				    : options->contexts | ND_THREAD_CONTEXTS;
	return check_subject(options, err);
}

int nd_record_options_parse(struct nd_record_options *options, int argc, char **argv)
{
	struct nd_flight_settings *flight = &options->flight;
	struct nd_ftrace_settings *ftrace = &options->ftrace;
	struct nd_rings *rings = &options->rings;
	bool is_flight = false, has_ftrace_options = false;
	struct nd_error err;
	const struct nd_option known[] = {
		{"config", 'c', .text = &options->config},
		{"output", 'o', .text = &options->output},
		{"userspace", 'u', .list = &options->patterns, .take = check_pattern},
		{"pid", 'p', .take = add_pids, options, true},
		{"duration", .take = nd_take_duration, &options->duration, true},
		{"max-size", .take = parse_max_size, &options->max_size, true},
		{"python", .list = &options->loggers[ND_AGENT_PYTHON], .take = check_logger},
		{"jul", .list = &options->loggers[ND_AGENT_JUL], .take = check_logger},
		{"log4j", .list = &options->loggers[ND_AGENT_LOG4J], .take = check_logger},
		{"context", 't', .take = add_contexts, &options->contexts},
		{"subbuf-size", .take = parse_subbuf_size, &rings->subbuf_size, .prefixed = true},
		{"num-subbuf", .take = parse_subbuf_count, &rings->subbuf_count, .prefixed = true},
		{"kernel", 'k', .text = &options->last_kernel_events, .take = add_events, ftrace},
		{"filter", .take = add_filter, options},
		{"stacks", .text = &options->last_kernel_events, .take = add_stacks, ftrace},
		{"function", .take = add_functions, ftrace},
		{"function-graph", .take = add_graphs, ftrace},
		{"only-command", .flag = &options->only_command},
		{"buffer", .flag = &has_ftrace_options, .take = set_buffer, ftrace, true},
		{"clock", .flag = &has_ftrace_options, .take = set_clock, ftrace, true},
		{"flight", .flag = &is_flight},
		{"before", .flag = &is_flight, .take = nd_take_duration, &flight->before, true},
		{"after", .flag = &is_flight, .take = nd_take_fine_duration, &flight->after, true},
		{"hold-off", .flag = &is_flight, .take = nd_take_fine_duration, &flight->hold_off,
		 true},
		{"quota", .flag = &is_flight, .take = set_quota, flight, true},
		{"trigger", .flag = &is_flight, .take = add_trigger, flight, true},
		{"trigger-filter", .flag = &is_flight, .take = add_trigger_filter, flight, true},
		{0},
	};

	*options = (struct nd_record_options){0};
	nd_ftrace_settings_init(ftrace);
	nd_flight_settings_init(flight);

	int status = nd_usage_parse_prefix(known, help, argc, argv);
	if (status == ND_EXIT_DONE)
		print_contexts();
	if (status != ND_GO_ON)
		return status;
	if (!is_flight)
		*flight = (struct nd_flight_settings){0};
	options->command = optind < argc ? argv + optind : NULL;
	/* As in `record -- $EMPTY`, which must not record the whole machine for ever. */
	if (optind == argc && strcmp(argv[argc - 1], "--") == 0) {
		nd_reject(&err, -EINVAL, "no command to record");
		return nd_usage_fail("record", &err);
	}
	return check(options, has_ftrace_options, &err) < 0 ? nd_usage_fail("record", &err)
							    : ND_GO_ON;
}

void nd_record_options_deinit(struct nd_record_options *options)
{
	free(options->patterns.items);
	free(options->pids.items);
	for (enum nd_agent agent = 0; agent < ND_AGENT_COUNT; agent++)
		free(options->loggers[agent].items);
}
