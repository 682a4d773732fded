/* SPDX-License-Identifier: GPL-2.0-only */
/* Walks one page of the kernel's ring buffer. It takes bytes, from a file or from anywhere else.
 * libtraceevent's kbuffer does the same, but believes the lengths that it finds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How the traced kernel stores numbers. */
struct nd_ftrace_machine {
	bool big_endian;
	unsigned long_size; /* 4 or 8 */
};

struct nd_ftrace_record {
	const uint8_t *bytes;
	size_t size;
};

struct nd_ftrace_records {
	const uint8_t *next, *end;
	const uint8_t *start; /* of the last record, with its header */
	bool big_endian;
	uint64_t time; /* of the last record */
	uint64_t lost; /* events before this page; UINT64_MAX if it does not say how many */
};

/* `size` is how much of the page there is. Returns false, and has no records, if it is damaged. */
bool nd_ftrace_records_init(struct nd_ftrace_records *records, struct nd_ftrace_machine machine,
			    const uint8_t *page, size_t size, size_t page_size);

/* Returns 1, or 0 at the end of the page, or -EBADMSG, which also ends it. */
int nd_ftrace_records_next(struct nd_ftrace_records *records, struct nd_ftrace_record *record);
