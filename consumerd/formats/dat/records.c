/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/dat/records.h"

#include "common/macros.h"
#include "consumerd/formats/dat/format.h"
#include "consumerd/formats/dat/number.h"

#include <errno.h>

#define TIME_SIZE 8
#define WORD 4
#define STAMP_MASK ((UINT64_C(1) << (32 + ND_DELTA_BITS)) - 1)

bool nd_ftrace_records_init(struct nd_ftrace_records *records, struct nd_ftrace_machine machine,
			    const uint8_t *page, size_t size, size_t page_size)
{
	size_t start = TIME_SIZE + machine.long_size;

	*records = (struct nd_ftrace_records){.big_endian = machine.big_endian};
	if (size < start)
		return false;

	uint64_t commit = nd_dat_number(page + TIME_SIZE, machine.long_size, machine.big_endian);
	size_t end = start + (commit & ND_PAGE_LENGTH_MASK);
	if (end > page_size)
		return false;
	records->time = nd_dat_number(page, TIME_SIZE, machine.big_endian);
	records->next = page + start;
	records->end = page + MIN(end, size);
	if ((commit & ND_PAGE_LOSS) && (commit & ND_PAGE_LOSS_COUNTED) &&
	    end + machine.long_size <= size)
		records->lost = nd_dat_number(page + end, machine.long_size, machine.big_endian);
	else if (commit & ND_PAGE_LOSS)
		records->lost = UINT64_MAX;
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
		uint32_t type = big ? first >> ND_DELTA_BITS : first & ((1 << ND_TYPE_BITS) - 1);
		uint32_t delta = big ? first & ((1 << ND_DELTA_BITS) - 1) : first >> ND_TYPE_BITS;
		if (type == ND_TYPE_PADDING && delta == 0)
			return 0; /* it fills the page */
		if (left < 2 * WORD)
			return -EBADMSG;

		uint64_t second = nd_dat_number(at + WORD, WORD, big);
		if (type == ND_TYPE_TIME_EXTEND || type == ND_TYPE_TIME_STAMP) {
			if (type == ND_TYPE_TIME_STAMP)
				records->time &= ~STAMP_MASK;
			records->time += (second << ND_DELTA_BITS) + delta;
			records->next = at + 2 * WORD;
			continue;
		}

		bool sized = type == ND_TYPE_LONG_EVENT || type == ND_TYPE_PADDING;
		uint64_t header = sized ? 2 * WORD : WORD;
		uint64_t total = WORD + (sized ? ND_ROUND_UP(second, WORD) : type * WORD);
		if (total < header || total > left)
			return -EBADMSG;
		records->time += delta;
		records->start = at;
		records->next = at + total;
		if (type != ND_TYPE_PADDING) {
			*record = (struct nd_ftrace_record){at + header, total - header};
			return 1;
		}
	}
	return 0;
}
