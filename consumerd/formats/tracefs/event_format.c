/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/tracefs/event_format.h"

#include "common/macros.h"
#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LINE 1024
#define AS_LONG 0

struct c_type {
	const char *pattern;
	unsigned size;
	bool is_signed;
};

/* A format does not say how large an element is, unless it gives the array's length as a number. */
static const struct c_type *find_type(const char *type)
{
	static const struct c_type types[] = {
		{"*\\**", AS_LONG, false},
		{"?(__)s8|int8_t|signed char", 1, true},
		{"?(__)s16|int16_t|?(signed )short?( int)", 2, true},
		{"?(__)s32|int32_t|?(signed )int|pid_t", 4, true},
		{"?(__)s64|int64_t|?(signed )long long?( int)|loff_t|ktime_t|time64_t", 8, true},
		{"?(signed )long?( int)|ssize_t|off_t", AS_LONG, true},
		{"?(__)u8|?(u_|u)char|u?(_)int8_t|unsigned char|bool", 1, false},
		{"?(__)u16|__[lb]e16|u?(_)int16_t|unsigned short?( int)|u?(_)short|umode_t", 2,
		 false},
		{"?(__)u32|__[lb]e32|u?(_)int32_t|unsigned?( int)|u?(_)int|[ug]id_t|dev_t|gfp_t", 4,
		 false},
		{"?(__)u64|__[lb]e64|u?(_)int64_t|unsigned long long?( int)|sector_t", 8, false},
		{"unsigned long?( int)|u?(_)long|size_t|uintptr_t|cpumask_t", AS_LONG, false},
	};

	for (const struct c_type *known = types; known < types + ND_ARRAY_SIZE(types); known++) {
		char pattern[128];

		snprintf(pattern, sizeof(pattern), "?(const )@(%s)", known->pattern);
		if (fnmatch(pattern, type, FNM_EXTMATCH) == 0)
			return known;
	}
	return NULL;
}

/* Returns what follows the bracket that matches the one at `at`, or NULL. */
static const char *skip_brackets(const char *at)
{
	bool quoted = false;

	for (unsigned depth = 0; *at; at++) {
		quoted ^= *at == '"';
		if (!quoted && strchr("([", *at))
			depth++;
		else if (!quoted && strchr(")]", *at) && --depth == 0)
			return at + 1;
	}
	return NULL;
}

static bool is_word(const char *at, size_t length, const char *word)
{
	return length == strlen(word) && memcmp(at, word, length) == 0;
}

/* The last word is the name, so each word moves the one before it into the type. */
static bool add_word(struct nd_field_format *field, const char *word, size_t length)
{
	size_t used = strlen(field->type), room = sizeof(field->type) - used;

	return (size_t)snprintf(field->type + used, room, "%s%s", used ? " " : "", field->name) <
		       room &&
	       (size_t)snprintf(field->name, sizeof(field->name), "%.*s", (int)length, word) <
		       sizeof(field->name);
}

struct dimensions {
	unsigned count;
	uint32_t length; /* of the only one; 0 unless it is a plain number */
};

static bool read_declaration(const char *at, struct nd_field_format *field,
			     struct dimensions *dimensions)
{
	while (at && *(at += strspn(at, " \t"))) {
		size_t length = *at == '*' ? 1 : strcspn(at, " \t*[(");
		char *end;

		if (*at == '[') {
			uint32_t number = strtoul(at + 1, &end, 10);

			dimensions->length = dimensions->count++ == 0 && *end == ']' ? number : 0;
			at = skip_brackets(at);
			continue;
		}
		if (*at == '(') { /* an attribute's arguments */
			at = skip_brackets(at);
			continue;
		}
		if (is_word(at, length, "__data_loc"))
			field->place = ND_PLACE_LOCATED;
		else if (is_word(at, length, "__rel_loc"))
			field->place = ND_PLACE_RELATIVE;
		else if (!is_word(at, length, "__attribute__") && !add_word(field, at, length))
			return false;
		at += length;
	}
	return at && (isalpha((unsigned char)*field->name) || *field->name == '_');
}

static bool is_number_size(uint32_t size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

static void size_elements(struct nd_field_format *field, struct dimensions dimensions,
			  unsigned long_size)
{
	field->is_array = dimensions.count > 0 || field->place != ND_PLACE_FIXED;
	field->element_size = field->size;
	if (field->is_array) {
		const struct c_type *type = find_type(field->type);

		field->element_size = type ? type->size ?: long_size : 0;
		/* user_events marks every type as signed whose name does not begin with u. */
		field->is_signed = type ? type->is_signed : field->is_signed;
		if (field->place == ND_PLACE_FIXED && dimensions.length > 0 &&
		    field->size % dimensions.length == 0)
			field->element_size = field->size / dimensions.length;
	}
	if (!is_number_size(field->element_size) ||
	    (field->place == ND_PLACE_FIXED && field->size % field->element_size != 0)) {
		field->is_array = true;
		field->element_size = 1;
		field->is_signed = false;
	}
}

static int read_field(char *line, unsigned long_size, struct nd_field_format *field)
{
	char *numbers = strstr(line, ";\toffset:");
	struct dimensions dimensions = {0};
	char sign = '0';

	*field = (struct nd_field_format){0};
	/* NOLINTNEXTLINE(cert-err34-c): any offset or size is checked against each record. */
	if (!numbers || sscanf(numbers, "; offset:%" SCNu32 "; size:%" SCNu32 "; signed:%c",
			       &field->offset, &field->size, &sign) < 2)
		return -EBADMSG;
	*numbers = '\0';
	if (!read_declaration(line, field, &dimensions) ||
	    (field->place != ND_PLACE_FIXED && field->size < ND_LOCATOR_SIZE))
		return -EBADMSG;
	field->is_signed = sign == '1';
	field->has_many_locators = field->place != ND_PLACE_FIXED && dimensions.count > 1;
	if (field->size == 0)
		field->place = ND_PLACE_TO_END;
	size_elements(field, dimensions, long_size);
	return 1;
}

int nd_event_format_next_field(const char **text, unsigned long_size, struct nd_field_format *field)
{
	static const char label[] = "\tfield:";
	char line[MAX_LINE];

	while (**text && !nd_starts_with(*text, "print fmt:")) {
		const char *start = *text;
		size_t length = strcspn(start, "\n");

		*text += length + (start[length] == '\n');
		if (*start != '\t')
			continue;
		if (length >= sizeof(line) || !nd_starts_with(start, label))
			return -EBADMSG;
		*(char *)mempcpy(line, start, length) = '\0';
		return read_field(line + strlen(label), long_size, field);
	}
	return 0;
}
