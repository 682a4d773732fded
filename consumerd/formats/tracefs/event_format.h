/* SPDX-License-Identifier: GPL-2.0-only */
/* The fields in an event's `format` file, or in events/header_page. libtraceevent is no help here:
 * it gives up on attributes, guesses the size of an array's elements, and can crash on damage. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A locator holds a length in its upper half, and an offset in its lower. */
#define ND_LOCATOR_SIZE 4

enum nd_field_place {
	ND_PLACE_FIXED,
	ND_PLACE_TO_END,   /* of the record */
	ND_PLACE_LOCATED,  /* __data_loc: the field is a locator */
	ND_PLACE_RELATIVE, /* __rel_loc: likewise, but the offset counts from the locator's end */
};

struct nd_field_format {
	char name[128];
	char type[128]; /* of one element, without attributes, as in "const char *" */
	uint32_t offset, size;
	enum nd_field_place place;
	bool is_array;
	bool has_many_locators; /* a probe's array of strings */

	/* A field of an odd size, or of a type that is not known here, is an array of bytes. */
	uint32_t element_size;
	bool is_signed;
};

/* Reads the next field, and moves `*text` past it. Returns 1, 0 after the last, or -EBADMSG. */
int nd_event_format_next_field(const char **text, unsigned long_size,
			       struct nd_field_format *field);

/* print_format.c: the `print fmt` that ends an event's format. */

/* Some arrays of char hold addresses, UUIDs or registers, and only the way they are printed tells
 * them from strings. */
bool nd_print_format_shows_bytes(const char *format, const char *field);

/* clock.c: the clocks of tracefs's trace_clock. Not all of them count nanoseconds. */

/* The nanoseconds in one tick, or 0 if the name does not tell, as for x86-tsc and counter. */
uint32_t nd_clock_tick_ns(const char *clock);
