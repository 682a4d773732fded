/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/reader/ftrace/records.h"

#include "consumerd/reader/event.h"
#include "consumerd/reader/ftrace/file.h"

#include <errno.h>

/* A page begins with its time, then a long that holds these. */
#define TIME_SIZE 8
#define LENGTH_MASK ((UINT64_C(1) << 27) - 1)
#define LOSS_COUNTED (UINT64_C(1) << 30)
#define LOSS (UINT64_C(1) << 31)

/* A record begins with a word that holds its type and the time since the last one. */
#define WORD 4
#define TYPE_BITS 5
#define DELTA_BITS 27
#define STAMP_MASK ((UINT64_C(1) << (32 + DELTA_BITS)) - 1)

/* Any other type is an event's length in words. These have a second word. */
enum type {
	TYPE_LONG_EVENT = 0,
	TYPE_PADDING = 29,
	TYPE_TIME_EXTEND = 30,
	TYPE_TIME_STAMP = 31,
};

bool nd_ftrace_records_init(struct nd_ftrace_records *records, struct nd_ftrace_machine machine,
			    const uint8_t *page, size_t size, size_t page_size)
{
	size_t start = TIME_SIZE + machine.long_size;

	*records = (struct nd_ftrace_records){.big_endian = machine.big_endian};
	if (size < start)
		return false;

	uint64_t commit = nd_dat_number(page + TIME_SIZE, machine.long_size, machine.big_endian);
	size_t end = start + (commit & LENGTH_MASK);
	if (end > page_size)
		return false;
	records->time = nd_dat_number(page, TIME_SIZE, machine.big_endian);
	records->next = page + start;
	records->end = page + MIN(end, size);
	if ((commit & LOSS) && (commit & LOSS_COUNTED) && end + machine.long_size <= size)
		records->lost = nd_dat_number(page + end, machine.long_size, machine.big_endian);
	else if (commit & LOSS)
		records->lost = ND_UNKNOWN_COUNT;
	return true;
}

int nd_ftrace_records_next(struct nd_ftrace_records *records, struct nd_ftrace_record *record)
{
	bool big = records->big_endian;

	while (records->next != records->end) {
		const uint8_t *at = records->next;
		size_t left = records->end - at;

		records->next = records->end;
		if (left < WORD)
			return -EBADMSG;

		uint32_t first = nd_dat_number(at, WORD, big);
		uint32_t type = big ? first >> DELTA_BITS : first & ((1 << TYPE_BITS) - 1);
		uint32_t delta = big ? first & ((1 << DELTA_BITS) - 1) : first >> TYPE_BITS;
		if (type == TYPE_PADDING && delta == 0)
			return 0; /* it fills the page */
		if (left < 2 * WORD)
			return -EBADMSG;

		uint64_t second = nd_dat_number(at + WORD, WORD, big);
		if (type == TYPE_TIME_EXTEND || type == TYPE_TIME_STAMP) {
			if (type == TYPE_TIME_STAMP)
				records->time &= ~STAMP_MASK;
			records->time += (second << DELTA_BITS) + delta;
			records->next = at + 2 * WORD;
			continue;
		}

		bool sized = type == TYPE_LONG_EVENT || type == TYPE_PADDING;
		uint64_t header = sized ? 2 * WORD : WORD;
		uint64_t total = WORD + (sized ? ND_ROUND_UP(second, WORD) : type * WORD);
		if (total < header || total > left)
			return -EBADMSG;
		records->time += delta;
		records->next = at + total;
		if (type != TYPE_PADDING) {
			*record = (struct nd_ftrace_record){at + header, total - header};
			return 1;
		}
	}
	return 0;
}
