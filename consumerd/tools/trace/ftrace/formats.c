/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/formats.h"

#include "common/cleanup.h"
#include "common/text.h"
#include "consumerd/formats/tracefs/event_format.h"
#include "consumerd/tools/trace/ftrace/addresses.h"
#include "consumerd/tools/trace/ftrace/file.h"
#include "consumerd/tools/trace/ftrace/printing.h"

#include <errno.h>
#include <string.h>

/* Every record begins with its type, two bytes of flags, and its task. */
#define TYPE_SIZE 2
#define PID_OFFSET 4
#define PID_SIZE 4

/* kernel_stack's first field is the number of its callers. */
#define STACK_EVENT "ftrace:kernel_stack"
#define STACK_DEPTH_OFFSET 8
#define STACK_DEPTH_SIZE 4

enum shape {
	SHAPE_NUMBER,
	SHAPE_ARRAY,
	SHAPE_STRING,
	SHAPE_FETCHED, /* a probe's string, which is absent if its address could not be read */
	SHAPE_MESSAGE, /* a string whose last newline is not part of it */
	SHAPE_STACK,
};

struct field {
	char *name;
	uint32_t offset, size, number_size;
	enum nd_field_place place;
	bool has_many_locators;
	enum shape shape;
	enum nd_field_type number_type;
	struct nd_addresses *labels;
};

struct format {
	char *name; /* NULL for a type that has no format */
	bool selected;
	char *unparsed; /* its text, until the printer needs it */
	bool is_printable;
	ND_LIST(struct field) fields;
};

struct nd_ftrace_formats {
	struct nd_ftrace_machine machine;
	const struct nd_selection *selection;
	ND_LIST(struct format) by_type;
	struct nd_addresses symbols, strings;
	struct nd_tasks tasks;
	struct nd_ftrace_printer *printer; /* if the selection prints */
};

/* A page's count of bytes is a long. */
static unsigned find_long_size(const char *header_page)
{
	struct nd_field_format field;

	while (nd_event_format_next_field(&header_page, sizeof(long), &field) > 0)
		if (strcmp(field.name, "commit") == 0)
			return field.size;
	return 0;
}

struct nd_ftrace_formats *nd_ftrace_formats_new(const char *header_page, bool big_endian,
						const struct nd_selection *selection)
{
	unsigned long_size = find_long_size(header_page);

	if (long_size != 4 && long_size != 8)
		return NULL;

	struct nd_ftrace_formats *formats = nd_allocated(calloc(1, sizeof(*formats)));
	formats->selection = selection;
	formats->machine = (struct nd_ftrace_machine){big_endian, long_size};
	return formats;
}

static void clear_format(struct format *format)
{
	for (ND_EACH(field, &format->fields))
		free(field->name);
	free(format->fields.items);
	free(format->name);
	free(format->unparsed);
	*format = (struct format){0};
}

void nd_ftrace_formats_free(struct nd_ftrace_formats *formats)
{
	if (!formats)
		return;
	for (ND_EACH(format, &formats->by_type))
		clear_format(format);
	free(formats->by_type.items);
	nd_ftrace_printer_free(formats->printer);
	nd_addresses_deinit(&formats->symbols);
	nd_addresses_deinit(&formats->strings);
	nd_tasks_deinit(&formats->tasks);
	free(formats);
}

struct nd_ftrace_machine nd_ftrace_formats_machine(const struct nd_ftrace_formats *formats)
{
	return formats->machine;
}

static bool names_code(const char *name)
{
	static const char *const names[] = {"ip",     "parent_ip", "func",    "function",
					    "caller", "call_site", "callback"};

	for (size_t i = 0; i < ND_ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

static enum shape choose_shape(const char *event, const char *text,
			       const struct nd_field_format *field)
{
	bool is_char = strcmp(field->type, "char") == 0 || strcmp(field->type, "const char") == 0;

	if (!field->is_array)
		return SHAPE_NUMBER;
	if (strcmp(event, STACK_EVENT) == 0)
		return SHAPE_STACK;
	if (!is_char || strcmp(event, "ftrace:raw_data") == 0 ||
	    nd_print_format_shows_bytes(text, field->name))
		return SHAPE_ARRAY;
	if (field->place == ND_PLACE_TO_END)
		return SHAPE_MESSAGE;
	return strstr(text, " __probe_") ? SHAPE_FETCHED : SHAPE_STRING;
}

static struct field plan_field(struct nd_ftrace_formats *formats, const char *event,
			       const char *text, const struct nd_field_format *parsed)
{
	struct field field = {
		.name = nd_allocated(strdup(parsed->name)),
		.offset = parsed->offset,
		.size = parsed->size,
		.number_size = parsed->element_size,
		.place = parsed->place,
		.has_many_locators = parsed->has_many_locators,
		.shape = choose_shape(event, text, parsed),
	};
	bool is_bytes = parsed->is_array && strcmp(parsed->type, "char") == 0;

	/* Its format claims eight callers, however many it has. */
	if (field.shape == SHAPE_STACK)
		field.place = ND_PLACE_TO_END;
	if (field.number_size == formats->machine.long_size && names_code(field.name))
		field.labels = &formats->symbols;
	else if (strcmp(parsed->type, "const char *") == 0 && !nd_starts_with(event, "syscalls:"))
		field.labels = &formats->strings;

	if (field.labels || strchr(parsed->type, '*') || strcmp(parsed->type, "cpumask_t") == 0)
		field.number_type = ND_FIELD_HEX;
	else if (parsed->is_signed && !is_bytes)
		field.number_type = ND_FIELD_SIGNED;
	return field;
}

void nd_ftrace_formats_add_event(struct nd_ftrace_formats *formats, const char *system,
				 const char *text)
{
	struct nd_field_format parsed;
	char name[256], digits[6];
	int r = -EBADMSG;

	if (sscanf(text, "name: %255s ID: %5[0-9]", name, digits) != 2)
		return;

	size_t type = strtoul(digits, NULL, 10);
	while (formats->by_type.count <= type)
		(void)nd_list_add(&formats->by_type);

	struct format *format = &formats->by_type.items[type];
	if (format->name)
		return;
	if (asprintf(&format->name, "%s:%s", system, name) < 0)
		nd_allocated(NULL);
	format->selected = nd_selection_has_name(formats->selection, format->name);
	if (formats->selection->prints && format->selected)
		format->unparsed = nd_allocated(strdup(text));

	/* A blank line ends the fields that all events have. */
	const char *rest = strstr(text, "\n\n");
	while (rest &&
	       (r = nd_event_format_next_field(&rest, formats->machine.long_size, &parsed)) > 0)
		*nd_list_add(&format->fields) = plan_field(formats, format->name, text, &parsed);
	if (r < 0)
		clear_format(format);
}

void nd_ftrace_formats_add_task_names(struct nd_ftrace_formats *formats, const char *saved_cmdlines)
{
	nd_tasks_learn(&formats->tasks, saved_cmdlines);
}

static int32_t task_of(const struct nd_ftrace_formats *formats, struct nd_ftrace_record record)
{
	return nd_dat_number(record.bytes + PID_OFFSET, PID_SIZE, formats->machine.big_endian);
}

bool nd_ftrace_formats_know_task(struct nd_ftrace_formats *formats, struct nd_ftrace_record record)
{
	return record.size < PID_OFFSET + PID_SIZE ||
	       nd_tasks_find(&formats->tasks, task_of(formats, record));
}

void nd_ftrace_formats_take_symbols(struct nd_ftrace_formats *formats, char *kallsyms)
{
	formats->symbols = (struct nd_addresses){.text = kallsyms, .of_code = true};
}

void nd_ftrace_formats_take_strings(struct nd_ftrace_formats *formats, char *printk_formats)
{
	formats->strings = (struct nd_addresses){.text = printk_formats};
}

static void add_number(struct nd_fields *fields, const char *name, const struct field *plan,
		       const uint8_t *bytes, bool big_endian)
{
	struct nd_field *field = nd_fields_add(fields, name, plan->number_type);
	unsigned spare_bits = 64 - 8 * plan->number_size;

	field->integer = nd_dat_number(bytes, plan->number_size, big_endian);
	if (plan->number_type == ND_FIELD_SIGNED)
		field->integer = (int64_t)(field->integer << spare_bits) >> spare_bits;
	if (plan->labels) {
		field->labelled = true;
		field->label = nd_addresses_find(plan->labels, field->integer);
	}
}

static void add_value(struct nd_fields *fields, const char *name, const struct field *plan,
		      const uint8_t *bytes, size_t size, bool big_endian)
{
	if (plan->shape == SHAPE_NUMBER) {
		add_number(fields, name, plan, bytes, big_endian);
	} else if (plan->shape == SHAPE_ARRAY || plan->shape == SHAPE_STACK) {
		nd_fields_add(fields, name, ND_FIELD_LIST);
		for (size_t at = 0; at + plan->number_size <= size; at += plan->number_size)
			add_number(fields, NULL, plan, bytes + at, big_endian);
		nd_fields_add(fields, NULL, ND_FIELD_LIST_END);
	} else if (plan->shape == SHAPE_FETCHED && size == 0) {
		nd_fields_add_string(fields, name, "(fault)", strlen("(fault)"));
	} else {
		size_t length = strnlen((const char *)bytes, size);

		if (plan->shape == SHAPE_MESSAGE && length > 0 && bytes[length - 1] == '\n')
			length--;
		nd_fields_add_string(fields, name, (const char *)bytes, length);
	}
}

/* These two return false if the value lies outside the record. */

static bool add_located(struct nd_fields *fields, const char *name, const struct field *plan,
			struct nd_ftrace_record record, uint64_t locator_offset, bool big_endian)
{
	uint32_t locator =
		nd_dat_number(record.bytes + locator_offset, ND_LOCATOR_SIZE, big_endian);
	uint64_t offset = locator & UINT16_MAX, size = locator >> 16;

	if (plan->place == ND_PLACE_RELATIVE)
		offset += locator_offset + ND_LOCATOR_SIZE;
	if (size == 0)
		offset = 0; /* a probe that faulted may have left anything there */
	if (offset + size > record.size)
		return false;
	add_value(fields, name, plan, record.bytes + offset, size, big_endian);
	return true;
}

static bool add_field(struct nd_fields *fields, const struct field *plan,
		      struct nd_ftrace_record record, bool big_endian)
{
	uint64_t offset = plan->offset, size = plan->size;

	if (plan->place == ND_PLACE_TO_END)
		size = record.size - MIN(offset, record.size);
	if (offset + size > record.size)
		return false;
	if (plan->shape == SHAPE_STACK && record.size >= STACK_DEPTH_OFFSET + STACK_DEPTH_SIZE)
		size = MIN(size,
			   plan->number_size * nd_dat_number(record.bytes + STACK_DEPTH_OFFSET,
							     STACK_DEPTH_SIZE, big_endian));
	if (plan->place == ND_PLACE_FIXED || plan->place == ND_PLACE_TO_END) {
		add_value(fields, plan->name, plan, record.bytes + offset, size, big_endian);
		return true;
	}
	if (!plan->has_many_locators)
		return add_located(fields, plan->name, plan, record, offset, big_endian);

	nd_fields_add(fields, plan->name, ND_FIELD_LIST);
	for (uint64_t at = 0; at + ND_LOCATOR_SIZE <= size; at += ND_LOCATOR_SIZE)
		if (!add_located(fields, NULL, plan, record, offset + at, big_endian))
			return false;
	nd_fields_add(fields, NULL, ND_FIELD_LIST_END);
	return true;
}

static struct format *format_of(const struct nd_ftrace_formats *formats,
				struct nd_ftrace_record record)
{
	const size_t type = nd_dat_number(record.bytes, TYPE_SIZE, formats->machine.big_endian);

	return type < formats->by_type.count && formats->by_type.items[type].name
		       ? &formats->by_type.items[type]
		       : NULL;
}

static void print(struct nd_ftrace_formats *formats, struct format *format,
		  struct nd_ftrace_record record, struct nd_event *event)
{
	ND_CLEANUP(nd_freep) char *text = ND_TAKE(format->unparsed);

	if (text)
		format->is_printable =
			nd_ftrace_printer_parse(formats->printer, format->name, text);
	free(event->printed);
	event->printed = format->is_printable ? nd_ftrace_print(formats->printer, record) : NULL;
}

bool nd_ftrace_join_stack(struct nd_ftrace_formats *formats, struct nd_ftrace_record record,
			  struct nd_event *event)
{
	const struct format *format =
		record.size < PID_OFFSET + PID_SIZE ? NULL : format_of(formats, record);

	if (!format || strcmp(format->name, STACK_EVENT) != 0 || event->name == format->name ||
	    task_of(formats, record) != (int32_t)event->context.items[0].integer)
		return false;
	for (ND_EACH(field, &format->fields)) {
		struct field renamed = *field;

		renamed.name = ND_STACK_FIELD;
		if (field->shape == SHAPE_STACK)
			return add_field(&event->context, &renamed, record,
					 formats->machine.big_endian);
	}
	return false;
}

int nd_ftrace_decode(struct nd_ftrace_formats *formats, struct nd_ftrace_record record,
		     struct nd_event *event)
{
	bool big_endian = formats->machine.big_endian;

	if (record.size < PID_OFFSET + PID_SIZE)
		return -EBADMSG;

	struct format *format = format_of(formats, record);
	if (!format)
		return -ENOENT;
	if (!format->selected)
		return 0;
	event->name = format->name;
	event->context.count = event->payload.count = 0;
	if (formats->selection->skips_fields)
		return 1;
	/* Before any look-up of a string, as that cuts up their text. */
	if (formats->selection->prints && !formats->printer)
		formats->printer = nd_ftrace_printer_new(formats->machine, &formats->symbols,
							 formats->strings.text);

	int32_t pid = task_of(formats, record);
	const char *comm = nd_tasks_find(&formats->tasks, pid) ?: "<...>";
	nd_fields_add(&event->context, "pid", ND_FIELD_SIGNED)->integer = pid;
	nd_fields_add_string(&event->context, "comm", comm, strlen(comm));
	for (ND_EACH(field, &format->fields))
		if (!add_field(&event->payload, field, record, big_endian))
			return -EBADMSG;
	if (formats->printer)
		print(formats, format, record, event);
	return 1;
}
