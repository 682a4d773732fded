/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/formats/dat/page.h"

static struct nd_ftrace_records records_of(const struct nd_page *page, size_t page_size)
{
	struct nd_ftrace_records records;

	nd_ftrace_records_init(&records, ND_THIS_MACHINE, (const uint8_t *)page, page_size,
			       page_size);
	return records;
}

struct nd_page_survey nd_page_survey(const struct nd_page *page, size_t page_size,
				     unsigned most_events)
{
	struct nd_page_survey survey = {.first = page->time, .last = page->time};
	struct nd_ftrace_records records = records_of(page, page_size);
	struct nd_ftrace_record record;

	while (survey.events < most_events && nd_ftrace_records_next(&records, &record) > 0) {
		if (survey.events++ == 0)
			survey.first = records.time;
		survey.last = records.time;
		survey.length = (size_t)(records.next - page->records);
	}
	return survey;
}

uint64_t nd_page_loss(const struct nd_page *page, size_t page_size)
{
	return page->commit & ND_PAGE_LOSS ? records_of(page, page_size).lost : 0;
}
