/* SPDX-License-Identifier: GPL-2.0-only */
#include "config/ftrace.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define SEPARATORS ", \t\n"
#define MIN_BUFFER (64 * ND_KIB)
#define MAX_BUFFER (64 * ND_GIB)

void nd_ftrace_settings_init(struct nd_ftrace_settings *settings)
{
	*settings = (struct nd_ftrace_settings){.buffer = ND_FTRACE_DEFAULT_BUFFER,
						.clock = ND_FTRACE_DEFAULT_CLOCK};
}

/* tracefs has a slash where the other tools have a colon. */
static int append_patterns(char *list, size_t size, const char *patterns, struct nd_error *err)
{
	size_t used = strlen(list);

	patterns += strspn(patterns, SEPARATORS);
	if (!*patterns)
		return nd_reject(err, -EINVAL, "an event pattern is empty");
	for (; *patterns; patterns += strspn(patterns, SEPARATORS)) {
		size_t length = strcspn(patterns, SEPARATORS);

		if (used + length + 2 > size)
			return nd_reject(err, -E2BIG, "the event patterns are over %zu bytes",
					 size - 1);
		if (used > 0)
			list[used++] = ',';
		for (; length > 0; length--, patterns++)
			list[used++] = (char)(*patterns == '/' ? ':' : *patterns);
		list[used] = '\0';
	}
	return 0;
}

int nd_ftrace_add_events(struct nd_ftrace_settings *settings, const char *patterns,
			 struct nd_error *err)
{
	return append_patterns(settings->events, sizeof(settings->events), patterns, err);
}

int nd_ftrace_add_stacks(struct nd_ftrace_settings *settings, const char *patterns,
			 struct nd_error *err)
{
	return append_patterns(settings->stacks, sizeof(settings->stacks), patterns, err)
		       ?: nd_ftrace_add_events(settings, patterns, err);
}

int nd_ftrace_add_functions(struct nd_ftrace_settings *settings, const char *tracer,
			    const char *patterns, struct nd_error *err)
{
	if (*settings->tracer && strcmp(settings->tracer, tracer) != 0)
		return nd_reject(err, -EINVAL, "give either --function or --function-graph");
	/* After a colon the kernel takes commands, which can stop tracing or dump it. */
	if (strpbrk(patterns, ":/!"))
		return nd_reject(err, -EINVAL,
				 "'%.60s' is no pattern of functions, such as 'vfs_*'", patterns);
	stpcpy(settings->tracer, tracer);
	return append_patterns(settings->functions, sizeof(settings->functions), patterns, err);
}

int nd_ftrace_add_filter(struct nd_ftrace_settings *settings, const char *patterns,
			 const char *text, struct nd_error *err)
{
	if (settings->filter_count == ND_MAX_FTRACE_FILTERS)
		return nd_reject(err, -E2BIG, "there are more than %d filters",
				 ND_MAX_FTRACE_FILTERS);

	struct nd_ftrace_filter *filter = &settings->filters[settings->filter_count++];
	if (!text[strspn(text, SEPARATORS)])
		return nd_reject(err, -EINVAL, "the filter is empty");
	if (!memccpy(filter->text, text, '\0', sizeof(filter->text)))
		return nd_reject(err, -E2BIG, "the filter is over %zu bytes",
				 sizeof(filter->text) - 1);
	return append_patterns(filter->events, sizeof(filter->events), patterns, err);
}

int nd_ftrace_set_buffer(struct nd_ftrace_settings *settings, const char *size,
			 struct nd_error *err)
{
	if (nd_size_parse(size, &settings->buffer, err) < 0)
		return err->code;
	if (settings->buffer < MIN_BUFFER || settings->buffer > MAX_BUFFER)
		return nd_reject(err, -ERANGE, "'%.60s' is not from %s to %s%s", size,
				 nd_size_format(MIN_BUFFER).text, nd_size_format(MAX_BUFFER).text,
				 settings->buffer < MIN_BUFFER ? "; is its unit missing?" : "");
	return 0;
}

int nd_ftrace_set_clock(struct nd_ftrace_settings *settings, const char *name, struct nd_error *err)
{
	if (!*name || strlen(name) >= sizeof(settings->clock) || strpbrk(name, SEPARATORS "[]"))
		return nd_reject(err, -EINVAL, "'%.60s' cannot be a clock's name", name);
	memset(settings->clock, 0, sizeof(settings->clock));
	for (size_t i = 0; name[i]; i++)
		settings->clock[i] = (char)tolower((unsigned char)name[i]);
	return 0;
}

/* memcmp is enough: there is no padding, and the rest of each string's array is zeroed. */
bool nd_ftrace_settings_equal(const struct nd_ftrace_settings *a,
			      const struct nd_ftrace_settings *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}
