/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/cat/chrome/spans.h"

#include "common/macros.h"
#include "common/text.h"
#include "consumerd/tools/cat/format.h"

/* A system call's word comes before its name, as in sys_enter_read and syscall_exit_read. */
static const char *find_word(const char *name)
{
	static const char *const calls[] = {"sys_", "syscall_", "compat_syscall_"};
	const char *own = strchr(name, ':') ? strchr(name, ':') + 1 : name;

	for (size_t i = 0; i < ND_ARRAY_SIZE(calls); i++)
		if (nd_starts_with(own, calls[i]))
			return own + strlen(calls[i]);
	return strrchr(own, '_') ? strrchr(own, '_') + 1 : own;
}

void nd_span_edge_of(const char *name, struct nd_span_edge *edge)
{
	static const char *const words[] = {"begin", "entry", "enter", "end", "exit"};
	const char *word = find_word(name), *rest = strchrnul(word, '_');

	edge->kind = ND_NO_EDGE;
	edge->is_interrupt = false;
	for (size_t i = 0; i < ND_ARRAY_SIZE(words); i++)
		if (nd_starts_with(word, words[i]) && word + strlen(words[i]) == rest)
			edge->kind = i < 3 ? ND_SPAN_BEGINS : ND_SPAN_ENDS;
	if (word == name || strlen(name) >= sizeof(edge->stem))
		edge->kind = ND_NO_EDGE;
	if (edge->kind == ND_NO_EDGE)
		return;
	stpcpy(mempcpy(edge->stem, name, word - 1 - name), rest);
	edge->is_interrupt = nd_starts_with(name, "irq") || nd_starts_with(name, "x86_irq");
}

static const struct nd_field *find_subject(const struct nd_event *event, const char *stem)
{
	if (strcmp(stem, "ftrace:funcgraph") == 0)
		return nd_event_find(event, "func");
	if (strcmp(stem, "raw_syscalls:sys") == 0)
		return nd_event_find(event, "id");
	if (strstr(stem, "irq_handler"))
		return nd_event_find(event, "name");
	if (!nd_starts_with(stem, "lttng_ust_cyg_profile"))
		return NULL;

	const struct nd_field *function = nd_event_find(event, "debug_info.func");
	return function && function->type == ND_FIELD_STRING && function->string.length > 0
		       ? function
		       : nd_event_find(event, "addr");
}

void nd_put_span_name(struct nd_cat_output *out, const struct nd_event *begin, const char *stem)
{
	const struct nd_field *subject = find_subject(begin, stem);

	if (!subject || subject->type > ND_FIELD_STRING || subject->label) {
		nd_put_json_string(out, subject && subject->label ? subject->label : stem);
		return;
	}
	nd_put(out, subject->type == ND_FIELD_SIGNED ? "\"system call " : "\"");
	if (subject->type == ND_FIELD_STRING) { /* the library adds an offset to a function */
		const char *text = subject->string.bytes;
		const char *offset = memrchr(text, '+', subject->string.length);

		nd_put_escaped(out, text, offset ? (size_t)(offset - text) : subject->string.length,
			       ND_ESCAPES_JSON);
	} else {
		nd_put_value(out, subject);
	}
	nd_put(out, "\"");
}
