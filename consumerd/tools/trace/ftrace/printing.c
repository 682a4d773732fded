/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/printing.h"

#include <event-parse.h>
#include <string.h>

struct nd_ftrace_printer {
	struct tep_handle *tep;
	struct trace_seq text;
};

static char *find_symbol(void *symbols, unsigned long long *address, char **module)
{
	const struct nd_address *symbol = nd_addresses_find_entry(symbols, *address);

	*module = NULL;
	if (!symbol)
		return NULL;
	*address = symbol->value;
	return (char *)symbol->name;
}

struct nd_ftrace_printer *nd_ftrace_printer_new(struct nd_ftrace_machine machine,
						struct nd_addresses *symbols,
						const char *printk_formats)
{
	struct nd_ftrace_printer *printer = nd_allocated(malloc(sizeof(*printer)));
	struct tep_handle *tep = printer->tep = nd_allocated(tep_alloc());

	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_file_bigendian(tep, machine.big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	tep_set_long_size(tep, (int)machine.long_size);
	tep_set_function_resolver(tep, find_symbol, symbols);
	if (printk_formats)
		tep_parse_printk_formats(tep, printk_formats);
	trace_seq_init(&printer->text);
	return printer;
}

void nd_ftrace_printer_free(struct nd_ftrace_printer *printer)
{
	if (!printer)
		return;
	trace_seq_destroy(&printer->text);
	tep_reset_function_resolver(printer->tep);
	tep_free(printer->tep);
	free(printer);
}

bool nd_ftrace_printer_parse(struct nd_ftrace_printer *printer, const char *name,
			     const char *format)
{
	const char *system = strndupa(name, strcspn(name, ":"));
	struct tep_event *event = NULL;

	return tep_parse_format(printer->tep, &event, format, strlen(format), system) == 0 &&
	       event && !(event->flags & TEP_EVENT_FL_FAILED);
}

char *nd_ftrace_print(struct nd_ftrace_printer *printer, struct nd_ftrace_record record)
{
	struct tep_record wrapped = {.data = (void *)record.bytes, .size = (int)record.size};
	struct trace_seq *text = &printer->text;

	trace_seq_reset(text);
	tep_print_event(printer->tep, text, &wrapped, "%s", TEP_PRINT_INFO);
	return nd_allocated(strndup(
		text->buffer, text->len - (text->len && text->buffer[text->len - 1] == '\n')));
}
