/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/reader/ftrace/formats.h"

#include "common/cleanup.h"
#include "consumerd/reader/ftrace/addresses.h"
#include "consumerd/reader/ftrace/file.h"

#include <ctype.h>
#include <errno.h>
#include <event-parse.h>

/* Every record begins with its type, two bytes of flags, and its task. */
#define TYPE_SIZE 2
#define PID_OFFSET 4
#define PID_SIZE 4

#define LOCATOR_SIZE 4

enum place {
	PLACE_FIXED,
	PLACE_TO_END,	/* of the record */
	PLACE_LOCATED,	/* the field holds a length and an offset in the record */
	PLACE_RELATIVE, /* likewise, but the offset counts from the field's end */
};

enum shape {
	SHAPE_NUMBER,
	SHAPE_ARRAY,
	SHAPE_STRING,
	SHAPE_MESSAGE, /* a string whose last newline is not part of it */
};

struct field {
	const char *name;
	uint32_t offset, size, number_size;
	enum place place;
	enum shape shape;
	enum nd_field_type number_type;
	struct nd_addresses *labels;
};

struct format {
	char *name; /* NULL for a type that has no format */
	bool selected;
	ND_LIST(struct field) fields;
};

struct nd_ftrace_formats {
	struct tep_handle *tep;
	struct nd_ftrace_machine machine;
	const struct nd_selection *selection;
	ND_LIST(struct format) by_type;
	struct nd_addresses symbols, strings;
};

static bool is_number_size(size_t size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

/* libtraceevent can crash on a bracket or a quote that is left open, or on a stray byte. */
static bool is_safe_to_parse(const char *text, size_t length)
{
	bool in_brackets = false;
	unsigned parentheses = 0;

	for (const char *at = text; at < text + length; at++) {
		if (*at == '[' || *at == ']') {
			if (in_brackets == (*at == '['))
				return false;
			in_brackets = !in_brackets;
		} else if (*at == '(') {
			parentheses++;
		} else if (*at == ')') {
			if (parentheses-- == 0)
				return false;
		} else if (*at == ';' || *at == '\n') {
			if (in_brackets || parentheses > 0)
				return false;
		} else if ((!isprint((unsigned char)*at) && *at != '\t') || strchr("\"'\\", *at)) {
			return false;
		}
	}
	return !in_brackets && parentheses == 0;
}

struct nd_ftrace_formats *nd_ftrace_formats_new(char *header_page, bool big_endian,
						const struct nd_selection *selection)
{
	struct nd_ftrace_formats *formats = nd_allocated(calloc(1, sizeof(*formats)));

	tep_set_loglevel(TEP_LOG_NONE);
	formats->tep = nd_allocated(tep_alloc());
	formats->selection = selection;
	if (*header_page && is_safe_to_parse(header_page, strlen(header_page)))
		tep_parse_header_page(formats->tep, header_page, strlen(header_page), sizeof(long));

	int long_size = tep_get_header_page_size(formats->tep);
	if (long_size != 4 && long_size != 8) {
		nd_ftrace_formats_free(formats);
		return NULL;
	}
	tep_set_long_size(formats->tep, long_size);
	formats->machine = (struct nd_ftrace_machine){big_endian, long_size};
	return formats;
}

void nd_ftrace_formats_free(struct nd_ftrace_formats *formats)
{
	if (!formats)
		return;
	for (ND_EACH(format, &formats->by_type)) {
		free(format->name);
		free(format->fields.items);
	}
	free(formats->by_type.items);
	nd_addresses_deinit(&formats->symbols);
	nd_addresses_deinit(&formats->strings);
	tep_free(formats->tep);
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

static void choose_place(struct field *field, const struct tep_format_field *parsed)
{
	/* A stack's format claims eight callers, however many it has. */
	bool is_stack = strcmp(parsed->event->name, "kernel_stack") == 0 && !parsed->next;

	if ((parsed->flags & TEP_FIELD_IS_DYNAMIC) && parsed->size == LOCATOR_SIZE)
		field->place =
			parsed->flags & TEP_FIELD_IS_RELATIVE ? PLACE_RELATIVE : PLACE_LOCATED;
	else if (parsed->size == 0 || is_stack)
		field->place = PLACE_TO_END;
}

static void choose_shape(struct field *field, const struct tep_format_field *parsed)
{
	bool is_array = (parsed->flags & TEP_FIELD_IS_ARRAY) || field->place != PLACE_FIXED;
	/* The library also takes arrays of u8 for strings, but those hold addresses and the like.
	 */
	bool is_text = strstr(parsed->type, "char") && !strstr(parsed->type, "unsigned") &&
		       !strchr(parsed->type, '*');

	field->number_size = is_array ? parsed->elementsize : field->size;
	if (is_array && is_text)
		field->shape = field->place == PLACE_TO_END ? SHAPE_MESSAGE : SHAPE_STRING;
	else if (is_array || !is_number_size(field->size))
		field->shape = SHAPE_ARRAY;
	if (!is_number_size(field->number_size))
		field->number_size = 1;
}

static struct field plan_field(struct nd_ftrace_formats *formats,
			       const struct tep_format_field *parsed)
{
	struct field field = {.name = parsed->name, .offset = parsed->offset, .size = parsed->size};

	choose_place(&field, parsed);
	choose_shape(&field, parsed);
	if (field.number_size == formats->machine.long_size && names_code(field.name))
		field.labels = &formats->symbols;
	else if (strcmp(parsed->type, "const char *") == 0 &&
		 strcmp(parsed->event->system, "syscalls") != 0)
		field.labels = &formats->strings;

	if (field.labels || (parsed->flags & TEP_FIELD_IS_POINTER))
		field.number_type = ND_FIELD_HEX;
	else if (parsed->flags & TEP_FIELD_IS_SIGNED)
		field.number_type = ND_FIELD_SIGNED;
	return field;
}

/* The library evaluates parts of a print format as it parses. We do not print with it, so it need
 * not see what a file has there. */
static struct tep_event *parse_fields(struct tep_handle *tep, const char *system, const char *text)
{
	const char *print_format = strstr(text, "\nprint fmt:");
	ND_CLEANUP(nd_freep) char *harmless = NULL;
	struct tep_event *parsed = NULL;

	if (!print_format || !is_safe_to_parse(text, print_format - text))
		return NULL;

	int size = asprintf(&harmless, "%.*s\nprint fmt: \"\"\n", (int)(print_format - text), text);
	tep_parse_format(tep, &parsed, nd_allocated(size < 0 ? NULL : harmless), size, system);
	return parsed;
}

void nd_ftrace_formats_add_event(struct nd_ftrace_formats *formats, const char *system,
				 const char *text)
{
	struct tep_event *parsed = parse_fields(formats->tep, system, text);

	if (!parsed || parsed->id < 0 || parsed->id > UINT16_MAX)
		return;
	while (formats->by_type.count <= (size_t)parsed->id)
		(void)nd_list_add(&formats->by_type);

	struct format *format = &formats->by_type.items[parsed->id];
	if (format->name)
		return;
	if (asprintf(&format->name, "%s:%s", system, parsed->name) < 0)
		nd_allocated(NULL);
	format->selected = nd_selection_has_name(formats->selection, format->name);
	for (const struct tep_format_field *field = parsed->format.fields; field;
	     field = field->next)
		*nd_list_add(&format->fields) = plan_field(formats, field);
}

void nd_ftrace_formats_add_task_names(struct nd_ftrace_formats *formats, const char *saved_cmdlines)
{
	tep_parse_saved_cmdlines(formats->tep, saved_cmdlines);
}

void nd_ftrace_formats_update_task_names(struct nd_ftrace_formats *formats, char *saved_cmdlines)
{
	for (char *line, *name; (line = strsep(&saved_cmdlines, "\n"));) {
		int pid = (int)strtol(line, &name, 10);

		if (pid > 0 && *name++ == ' ' &&
		    strcmp(name, tep_data_comm_from_pid(formats->tep, pid)) != 0)
			tep_override_comm(formats->tep, name, pid);
	}
}

static int32_t task_of(const struct nd_ftrace_formats *formats, struct nd_ftrace_record record)
{
	return nd_dat_number(record.bytes + PID_OFFSET, PID_SIZE, formats->machine.big_endian);
}

bool nd_ftrace_formats_know_task(struct nd_ftrace_formats *formats, struct nd_ftrace_record record)
{
	return record.size < PID_OFFSET + PID_SIZE ||
	       tep_is_pid_registered(formats->tep, task_of(formats, record));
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

/* Returns false if the field lies outside the record. */
static bool add_field(struct nd_fields *fields, const struct field *plan,
		      struct nd_ftrace_record record, bool big_endian)
{
	uint64_t offset = plan->offset, size = plan->size;

	if (plan->place == PLACE_TO_END)
		size = record.size - MIN(offset, record.size);
	if (offset + size > record.size)
		return false;
	if (plan->place == PLACE_LOCATED || plan->place == PLACE_RELATIVE) {
		uint32_t locator = nd_dat_number(record.bytes + offset, LOCATOR_SIZE, big_endian);

		offset = (locator & UINT16_MAX) +
			 (plan->place == PLACE_RELATIVE ? offset + size : 0);
		size = locator >> 16;
		if (offset + size > record.size)
			return false;
	}

	const uint8_t *bytes = record.bytes + offset;
	if (plan->shape == SHAPE_NUMBER) {
		add_number(fields, plan->name, plan, bytes, big_endian);
	} else if (plan->shape == SHAPE_ARRAY) {
		nd_fields_add(fields, plan->name, ND_FIELD_LIST);
		for (size_t at = 0; at + plan->number_size <= size; at += plan->number_size)
			add_number(fields, NULL, plan, bytes + at, big_endian);
		nd_fields_add(fields, NULL, ND_FIELD_LIST_END);
	} else {
		size_t length = strnlen((const char *)bytes, size);

		if (plan->shape == SHAPE_MESSAGE && length > 0 && bytes[length - 1] == '\n')
			length--;
		nd_fields_add_string(fields, plan->name, (const char *)bytes, length);
	}
	return true;
}

int nd_ftrace_decode(struct nd_ftrace_formats *formats, struct nd_ftrace_record record,
		     struct nd_event *event)
{
	bool big_endian = formats->machine.big_endian;

	if (record.size < PID_OFFSET + PID_SIZE)
		return -EBADMSG;

	size_t type = nd_dat_number(record.bytes, TYPE_SIZE, big_endian);
	if (type >= formats->by_type.count || !formats->by_type.items[type].name)
		return -ENOENT;

	const struct format *format = &formats->by_type.items[type];
	if (!format->selected)
		return 0;
	event->name = format->name;
	event->context.count = event->payload.count = 0;

	int32_t pid = task_of(formats, record);
	const char *comm = tep_data_comm_from_pid(formats->tep, pid);
	nd_fields_add(&event->context, "pid", ND_FIELD_SIGNED)->integer = pid;
	nd_fields_add_string(&event->context, "comm", comm, strlen(comm));
	for (ND_EACH(field, &format->fields))
		if (!add_field(&event->payload, field, record, big_endian))
			return -EBADMSG;
	return 1;
}
