/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/lttng/whole.h"

#include "common/cleanup.h"
#include "consumerd/tools/trace/survey/packets.h"

#include <errno.h>

#define SMALLEST_PAGE 4096
#define MAX_FAULTS_PER_FILE 5

static bool is_damage(int code)
{
	return code == -EBADMSG || code == -ENODATA;
}

/* After a failure: the next whole packet, if it has one. `stream` is NULL to take any. */
static bool find_next(struct nd_packet_list *list, const struct nd_report_file *stream,
		      struct nd_report_packet *packet)
{
	struct nd_ctf_walk *walk = &list->walk;
	const struct nd_ctf_packet last = walk->previous;
	struct nd_error ignored; /* most pages begin no packet */

	walk->index = NULL;
	for (uint64_t at = ND_ROUND_UP(last.offset + last.size + 1, SMALLEST_PAGE); at < walk->size;
	     at += SMALLEST_PAGE) {
		walk->previous = (struct nd_ctf_packet){.offset = at};
		if (nd_packet_list_next(list, packet, &ignored) == 1 &&
		    (!stream || (packet->cpu == stream->cpu &&
				 packet->stream_class == stream->stream_class)) &&
		    (last.size == 0 || packet->sequence > last.facts.sequence))
			return true;
	}
	return false;
}

int nd_whole_part_identify(struct nd_report_file *file, struct nd_error *err)
{
	int r = nd_report_identify_file(file, err);

	if (!is_damage(r))
		return r;

	ND_CLEANUP(nd_packet_list_deinit) struct nd_packet_list list;
	struct nd_report_packet first;
	if (nd_packet_list_init(&list, file, err) < 0 || !find_next(&list, NULL, &first))
		return err->code;
	file->cpu = first.cpu;
	file->stream_class = first.stream_class;
	file->sequence = first.sequence;
	return 1;
}

struct pass {
	struct nd_packet_list list;
	const struct nd_report_file *file;
	struct nd_reading *reading;
	unsigned faults;
};

static void note_fault(struct pass *pass, const struct nd_error *err)
{
	if (pass->reading && pass->faults++ < MAX_FAULTS_PER_FILE)
		nd_reading_add_fault(pass->reading, pass->file->path, err);
}

static void end_pass(struct pass *pass)
{
	nd_packet_list_deinit(&pass->list);
}

static bool begin_pass(struct pass *pass)
{
	struct nd_error err;

	if (nd_packet_list_init(&pass->list, pass->file, &err) < 0) {
		note_fault(pass, &err);
		return false;
	}
	nd_packet_list_use_index(&pass->list, pass->file);
	return true;
}

static bool next_packet(struct pass *pass, struct nd_report_packet *packet)
{
	struct nd_error err;
	int r = nd_packet_list_next(&pass->list, packet, &err);

	if (r >= 0)
		return r;
	note_fault(pass, &err);
	return is_damage(r) && find_next(&pass->list, pass->file, packet);
}

static void add_packet(struct nd_whole_part *whole, const struct nd_report_packet *packet)
{
	struct nd_packet_run *run =
		whole->runs.count ? &whole->runs.items[whole->runs.count - 1] : NULL;

	if (!run)
		whole->begin = packet->begin;
	if (!run || run->offset + run->size != packet->offset) {
		run = nd_list_add(&whole->runs);
		*run = (struct nd_packet_run){.offset = packet->offset};
	}
	run->size += packet->size;
	whole->end = packet->end;
	whole->size += packet->size;
}

void nd_whole_part_measure(struct nd_whole_part *whole, const struct nd_report_file *file,
			   uint64_t since, struct nd_reading *reading)
{
	ND_CLEANUP(end_pass) struct pass pass = {.file = file, .reading = reading};
	struct nd_report_packet packet;

	if (!begin_pass(&pass))
		return;
	while (next_packet(&pass, &packet))
		if (packet.begin >= since)
			add_packet(whole, &packet);
	whole->is_all = whole->size > 0 && whole->size == pass.list.walk.size;
}

/* A gap shows between two packets, so one stays on each side. */
void nd_whole_part_narrow(struct nd_whole_part *part, const struct nd_report_file *file,
			  uint64_t begin, uint64_t end)
{
	ND_CLEANUP(end_pass) struct pass pass = {.file = file};
	struct nd_report_packet packet;

	*part = (struct nd_whole_part){.selected = true};
	for (bool open = begin_pass(&pass); open && next_packet(&pass, &packet);) {
		if (packet.end < begin)
			part->runs.count = part->size = 0;
		add_packet(part, &packet);
		if (packet.begin > end)
			break;
	}
	part->is_all = part->size > 0 && part->size == pass.list.walk.size;
}

bool nd_whole_part_find(const struct nd_report_file *file, uint64_t begin, uint64_t *offset)
{
	ND_CLEANUP(end_pass) struct pass pass = {.file = file};
	struct nd_report_packet packet;

	for (bool open = begin_pass(&pass); open && next_packet(&pass, &packet);)
		if (packet.begin == begin) {
			*offset = packet.offset;
			return true;
		}
	return false;
}
