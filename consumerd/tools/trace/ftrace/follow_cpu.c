/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/ftrace/follow_cpu.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/formats/dat/page.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* Limits the rereading of saved_cmdlines: it is long, and on a busy machine always lacks some
 * task. */
#define UNKNOWN_TASK_NAMES_PERIOD (20 * ND_MILLISECOND)

struct message {
	struct message *next;
	uint64_t watermark; /* when it came */
	size_t size, used;  /* of its pages */
	struct nd_feed_message header;
	uint8_t pages[];
};

struct nd_followed_cpu {
	struct nd_cursor cursor;
	struct nd_followed *followed;
	struct message *first, *last;
	struct nd_ftrace_records records;
	bool in_merge, damaged;
};

void nd_followed_learn_tasks(struct nd_followed *followed, uint64_t period)
{
	ND_CLEANUP(nd_freep) char *text = NULL;
	uint64_t start = nd_now();
	size_t capacity = 0;

	if (start < followed->names_read_at + period)
		return;
	rewind(followed->task_names);
	if (getdelim(&text, &capacity, '\0', followed->task_names) > 0)
		nd_ftrace_formats_add_task_names(followed->formats, text);
	/* Spend at most a tenth of the time on reading names. */
	followed->names_read_at = start + 10 * (nd_now() - start);
}

static void drop_first(struct nd_followed_cpu *cpu)
{
	struct message *done = cpu->first;

	cpu->first = done->next;
	cpu->followed->queued_bytes -= sizeof(*done) + done->size;
	free(done);
}

static enum nd_step note_damage(struct nd_followed_cpu *cpu)
{
	struct nd_error err;

	nd_reject(&err, -EBADMSG, "CPU %" PRIu32 " has events that cannot be decoded",
		  cpu->cursor.event.cpu);
	if (!cpu->damaged)
		nd_reading_add_fault(cpu->followed->reading, "the service", &err);
	cpu->damaged = true;
	return ND_STEP_PASSED;
}

/* A gap begins no earlier than the watermark at its arrival, to keep the output in order. */
static enum nd_step emit_gap(struct nd_followed_cpu *cpu)
{
	const struct nd_feed_message gap = cpu->first->header;
	struct nd_event *event = &cpu->cursor.event;

	event->kind = ND_EVENT_LOST_EVENTS;
	event->late = false;
	event->time = MAX(MAX(gap.begin, cpu->first->watermark), cpu->followed->begin);
	event->end = MAX(gap.end, event->time);
	if (__builtin_add_overflow(gap.lost, gap.missed, &event->lost) || event->lost == 0)
		event->lost = ND_UNKNOWN_COUNT;
	drop_first(cpu);
	return gap.end >= cpu->followed->begin ? ND_STEP_EVENT : ND_STEP_PASSED;
}

static enum nd_step next_page(struct nd_followed_cpu *cpu)
{
	struct message *message = cpu->first;
	const struct nd_page *page = (const void *)(message->pages + message->used);
	size_t left = message->size - message->used;

	if (left == 0) {
		drop_first(cpu);
		return ND_STEP_PASSED;
	}
	if (!nd_ftrace_records_init(&cpu->records, ND_THIS_MACHINE, (const uint8_t *)page, left,
				    left)) {
		drop_first(cpu);
		return note_damage(cpu);
	}
	message->used += MIN(sizeof(*page) + ND_ROUND_UP(nd_page_length(page), 8), left);
	return ND_STEP_PASSED;
}

static enum nd_step emit_record(struct nd_followed_cpu *cpu, struct nd_ftrace_record record)
{
	struct nd_followed *followed = cpu->followed;
	struct nd_event *event = &cpu->cursor.event;

	event->kind = ND_EVENT_RECORDED;
	event->time = MIN(cpu->records.time, INT64_MAX);
	event->late = event->time < cpu->first->watermark;
	if (event->time < followed->begin)
		return ND_STEP_PASSED;
	if (!nd_ftrace_formats_know_task(followed->formats, record))
		nd_followed_learn_tasks(followed, UNKNOWN_TASK_NAMES_PERIOD);

	int r = nd_ftrace_decode(followed->formats, record, event);
	if (r < 0)
		return note_damage(cpu);
	followed->reading->late_events += r && event->late;
	return r ? ND_STEP_EVENT : ND_STEP_PASSED;
}

static enum nd_step step(struct nd_cursor *cursor)
{
	struct nd_followed_cpu *cpu = ND_CONTAINER_OF(cursor, struct nd_followed_cpu, cursor);
	struct nd_ftrace_record record;
	int r = nd_ftrace_records_next(&cpu->records, &record);

	if (r != 0)
		return r < 0 ? note_damage(cpu) : emit_record(cpu, record);
	cpu->records = (struct nd_ftrace_records){0};
	if (!cpu->first)
		return ND_STEP_END;
	return cpu->first->header.kind == ND_FEED_GAP ? emit_gap(cpu) : next_page(cpu);
}

static void leave_merge(struct nd_cursor *cursor)
{
	ND_CONTAINER_OF(cursor, struct nd_followed_cpu, cursor)->in_merge = false;
}

struct nd_followed_cpu *nd_followed_cpu_new(struct nd_followed *followed, uint32_t number)
{
	struct nd_followed_cpu *cpu = nd_allocated(malloc(sizeof(*cpu)));

	*cpu = (struct nd_followed_cpu){
		.cursor = {step,
			   leave_merge,
			   {.host = followed->host, .channel = ND_FTRACE_DOMAIN, .cpu = number}},
		.followed = followed,
	};
	return cpu;
}

void nd_followed_cpu_free(struct nd_followed_cpu *cpu)
{
	if (!cpu)
		return;
	while (cpu->first)
		drop_first(cpu);
	nd_event_deinit(&cpu->cursor.event);
	free(cpu);
}

void nd_followed_cpu_add(struct nd_followed_cpu *cpu, const struct nd_feed_message *header,
			 size_t size)
{
	struct nd_followed *followed = cpu->followed;
	size_t pages_size = size - sizeof(*header);
	struct message *message = nd_allocated(malloc(sizeof(*message) + pages_size));

	*message = (struct message){
		.watermark = followed->watermark, .size = pages_size, .header = *header};
	memcpy(message->pages, header + 1, pages_size);
	followed->queued_bytes += sizeof(*message) + pages_size;
	if (cpu->first)
		cpu->last->next = message;
	else
		cpu->first = message;
	cpu->last = message;
	if (!cpu->in_merge)
		nd_merge_add(&followed->merge, &cpu->cursor);
	cpu->in_merge = true;
}
