/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain stats: counts, sums and durations, in groups. */
#include "consumerd/tools/stats/stats.h"

#include "common/cleanup.h"
#include "consumerd/cli/reader.h"

#include <ctype.h>
#include <errno.h>

enum {
	DEFAULT_TOP = 20
};

static const char help[] =
	"Usage: numadrain stats [OPTION]... PATH...\n\n"
	"Counts the events of LTTng traces and ftrace recordings, or times pairs of them.\n\n"
	"      --by WHAT        event (the default), thread, stack, cpu, channel, host, or a field;\n"
	"                       repeatable\n"
	"      --sum FIELD      add up this field, and sort by that\n"
	"      --between FROM,TO\n"
	"                       time each TO event from the last FROM with the same key, as in\n"
	"                       sched:sched_waking.pid,sched:sched_switch.next_pid\n"
	"      --top COUNT      how many groups to show; default 20\n"
	"      --json           print all groups as JSON\n" ND_FILTER_HELP
	"  -h, --help           print this text\n\n"
	"Exit status: 0 if everything could be read, whatever the tracer lost; 1 if not.\n";

struct options {
	struct nd_reader_options reader;
	struct nd_question question;
};

static bool parse_end(struct nd_pair_end *end, const char *text, size_t length)
{
	char *event = end->event = nd_allocated(strndup(text, length));
	char *dot = strchr(strrchr(event, ':') ?: event, '.');

	if (dot) {
		*dot = '\0';
		end->field = dot + 1;
	}
	return *event && !(dot && !dot[1]);
}

static int parse_between(void *context, const char *text, struct nd_error *err)
{
	struct nd_question *question = context;
	const char *comma = strchr(text, ',');

	if (question->from.event)
		return nd_reject(err, -EINVAL, "it can be given only once");
	if (!comma || strchr(comma + 1, ',') || !parse_end(&question->from, text, comma - text) ||
	    !parse_end(&question->to, comma + 1, strlen(comma + 1)))
		return nd_reject(err, -EINVAL,
				 "expected EVENT.FIELD,EVENT.FIELD, such as "
				 "sched:sched_waking.pid,sched:sched_switch.next_pid");
	return 0;
}

static int parse_top(void *top, const char *text, struct nd_error *err)
{
	char *end;

	*(size_t *)top = strtoull(text, &end, 10);
	return isdigit((unsigned char)*text) && !*end
		       ? 0
		       : nd_reject(err, -EINVAL, "'%s' is no count", text);
}

static int check_by(void *unused, const char *text, struct nd_error *err)
{
	return *text && !strchr(text, ',') ? 0
					   : nd_reject(err, -EINVAL, "give it once for each field");
}

static int check(const struct options *options, struct nd_error *err)
{
	const struct nd_question *question = &options->question;

	if (options->reader.input_count == 0)
		return nd_reject(err, -EINVAL, "stats needs a trace to read");
	if (options->reader.url_count > 0)
		return nd_reject(err, -EINVAL, "stats reads stored traces, not live sessions");
	if (question->from.event && (question->sum || options->reader.selection.patterns.count > 0))
		return nd_reject(
			err, -EINVAL,
			"--between names its own events and sums their times, so it takes no -e or --sum");
	return 0;
}

static void select_for_question(struct nd_selection *selection, struct nd_question *question)
{
	const struct nd_pair_end *ends[] = {&question->from, &question->to};

	for (size_t i = 0; i < ND_ARRAY_SIZE(ends) && ends[i]->event; i++) {
		*nd_list_add(&selection->patterns) = ends[i]->event;
		if (ends[i]->field)
			*nd_list_add(&selection->fields) = ends[i]->field;
	}
	if (question->by.count == 0 && !question->from.event)
		*nd_list_add(&question->by) = "event";
	for (ND_EACH(by, &question->by)) {
		if (nd_stats_is_field(*by))
			*nd_list_add(&selection->fields) = *by;
		selection->joins_stacks |= strcmp(*by, "stack") == 0;
	}
	if (question->sum)
		*nd_list_add(&selection->fields) = question->sum;
	for (ND_EACH(field, &selection->fields))
		selection->names_code |= strstr(*field, "debug_info") != NULL;
	selection->skips_fields = !selection->where && !nd_stats_needs_fields(question);
}

static int run(struct options *options)
{
	ND_CLEANUP(nd_reading_deinit)
	struct nd_reading reading = {.selection = &options->reader.selection, .news = -1};
	struct nd_cat_output out = {.fd = STDOUT_FILENO, .interrupted = &nd_stop_signal};
	struct nd_error err;

	if (check(options, &err) < 0)
		return nd_usage_fail("stats", &err);
	select_for_question(&options->reader.selection, &options->question);

	const int status = nd_reader_begin(&options->reader, &reading);
	if (status != ND_GO_ON)
		return status;

	ND_CLEANUP(nd_stats_deinit) struct nd_stats stats;
	nd_stats_init(&stats, &options->question);
	nd_stats_read_in_parallel(&stats, &reading, &nd_stop_signal);
	if (nd_stop_signal)
		return ND_EXIT_FAILED;
	nd_stats_print(&stats, &reading, &out);
	return nd_reader_end(&reading, &out);
}

int nd_command_stats(int argc, char **argv)
{
	struct options options = {.question.top = DEFAULT_TOP};
	struct nd_question *question = &options.question;
	struct nd_option known[] = {
		[ND_FILTER_OPTIONS] = {"by", .list = &question->by, .take = check_by,
				       .prefixed = true},
		{"sum", .text = &question->sum},
		{"between", .take = parse_between, question, .prefixed = true},
		{"top", .take = parse_top, &question->top, .prefixed = true},
		{"json", .flag = &question->json},
		{0},
	};
	int status = nd_reader_parse(&options.reader, known, help, argc, argv);

	if (status == ND_GO_ON)
		status = run(&options);
	nd_selection_deinit(&options.reader.selection);
	free((void *)question->by.items);
	free(question->from.event);
	free(question->to.event);
	if (nd_stop_signal)
		raise(nd_stop_signal);
	return status;
}
