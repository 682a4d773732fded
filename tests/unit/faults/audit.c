/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/unit/faults/audit.h"

#include "common/cleanup.h"
#include "consumerd/formats/ctf/index.h"
#include "consumerd/formats/sidecar/ending.h"
#include "tests/unit/faults/disk.h"
#include "tests/unit/faults/log.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#define require(condition) ((condition) ? (void)0 : complain(#condition, __LINE__))

/* A set of packets, with a bit for each number. */
typedef uint32_t packets;

static struct {
	const struct rig *rig;
	const char *subject;
	bool may_have_tails; /* a file could not be cut, and its source was told */
} state;

static void complain(const char *condition, int line)
{
	print_error("Operation %u, %s, was failed. For %s, this is false:\n%s\nThe log:\n%s",
		    state.rig->fault.number, injector_victim() ?: "none", state.subject, condition,
		    log_text());
	_fail(__FILE__, line);
}

static bool logged(const char *words)
{
	return strstr(log_text(), words);
}

static bool logged_anything(void)
{
	return *log_text();
}

/* Of the numbers that follow `label`, in the lines that have `mark` before it. */
static unsigned sum_after(const char *text, const char *mark, const char *label)
{
	unsigned sum = 0;

	for (const char *at = text; (at = strstr(at, mark)); at++) {
		const char *found = strstr(at, label);

		if (found && found < strchrnul(at, '\n'))
			sum += (unsigned)strtoul(found + strlen(label), NULL, 10);
	}
	return sum;
}

struct file {
	bool exists;
	size_t size;
	char *bytes; /* and a null after them */
};

static void file_deinit(struct file *file)
{
	free(file->bytes);
}

static struct file read_file(const char *path)
{
	ND_CLEANUP(nd_closep) int fd = open(path, O_RDONLY);
	struct stat status = {0};
	bool exists = fd >= 0 && fstat(fd, &status) == 0;
	struct file file = {exists, (size_t)status.st_size, calloc((size_t)status.st_size + 1, 1)};

	require(!exists || read(fd, file.bytes, file.size) == status.st_size);
	return file;
}

/* The number of the whole packet at `offset`, or -1. */
static int packet_at(const struct file *data, size_t offset)
{
	unsigned number = (uint8_t)data->bytes[offset] - 1U;

	if (number >= SOURCE_MAX_PACKETS || source_packet_size(number) > data->size - offset ||
	    memcmp(data->bytes + offset, source_packet_bytes(number), source_packet_size(number)) !=
		    0)
		return -1;
	return (int)number;
}

static packets check_data(const struct file *data)
{
	packets found = 0;
	size_t offset = 0;

	for (int number; (number = packet_at(data, offset)) >= 0 && 1U << number > found;) {
		found |= 1U << number;
		offset += source_packet_size((unsigned)number);
	}
	require(offset == data->size || state.may_have_tails);
	return found;
}

static void check_index(const char *path, const struct file *data)
{
	ND_CLEANUP(file_deinit) struct file index = read_file(path);
	const struct nd_index_header header = nd_index_header();
	struct nd_index_entry entry;
	size_t at = sizeof(header), offset = 0;

	/* One that is given up is removed, unless that fails too. Readers ignore what is left. */
	bool may_be_left = state.rig->fault.lasting && (state.rig->fault.families & FAMILY_OTHER);
	if ((!index.exists || may_be_left) &&
	    (data->size > 0 ? logged("it has no index") : logged_anything()))
		return;

	require(index.size >= sizeof(header) && memcmp(index.bytes, &header, sizeof(header)) == 0);
	for (; at + sizeof(entry) <= index.size; at += sizeof(entry)) {
		int number = packet_at(data, offset);

		memcpy(&entry, index.bytes + at, sizeof(entry));
		require(number >= 0 && be64toh(entry.sequence) == (unsigned)number);
		require(be64toh(entry.offset) == offset);
		require(be64toh(entry.packet_bits) == 8 * source_packet_size((unsigned)number));
		offset += source_packet_size((unsigned)number);
	}
	require(at == index.size);
	require(offset == data->size || state.may_have_tails);
}

static packets check_files(enum stream_id stream, enum chunk_id chunk)
{
	ND_CLEANUP(globfree) glob_t names = {0};
	char path[PATH_MAX];
	packets all = 0;

	snprintf(path, sizeof(path), "%s/%s*", rig_chunk_names[chunk], rig_stream_names[stream]);
	glob(path, 0, NULL, &names);
	for (size_t i = 0; i < names.gl_pathc; i++) {
		const char *name = state.subject = names.gl_pathv[i];
		ND_CLEANUP(file_deinit) struct file data = read_file(name);
		packets found = check_data(&data);
		struct stat link;

		require(data.exists || logged_anything());
		require(!(all & found) || state.may_have_tails);
		all |= found;

		require(lstat(name, &link) == 0);
		require(S_ISLNK(link.st_mode) == (stream == ROUTED) ||
			logged("it stays in its trace's folder"));
		require(stream != ROUTED || data.size <= RIG_SIZE_LIMIT);
		snprintf(path, sizeof(path), "%s/index/%s.idx", rig_chunk_names[chunk],
			 basename(name));
		if (stream != METADATA)
			check_index(path, &data);
	}
	state.subject = rig_chunk_names[chunk];
	return all;
}

static struct file read_sidecar(enum stream_id stream, enum chunk_id chunk, const char *suffix)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/.%s%s", rig_chunk_names[chunk], rig_stream_names[stream],
		 suffix);
	return read_file(path);
}

static unsigned sum_losses(const struct file *journal, const struct file *ending, const char *key)
{
	return sum_after(journal->bytes, "\"loss\"", key) +
	       sum_after(ending->bytes, "\"loss\"", key);
}

static void check_losses_are_told(enum stream_id stream, enum chunk_id chunk, unsigned lost)
{
	char text[PATH_MAX];

	snprintf(text, sizeof(text), "%s/%s", rig_chunk_names[chunk], rig_stream_names[stream]);
	require(sum_after(log_text(), text, ": lost ") == lost);
	if (stream == METADATA || logged("misses some entries"))
		return;

	ND_CLEANUP(file_deinit) struct file journal = read_sidecar(stream, chunk, ".journal");
	ND_CLEANUP(file_deinit) struct file ending = read_sidecar(stream, chunk, ND_ENDING_SUFFIX);
	require(sum_losses(&journal, &ending, "\"packets\":") == lost);
	require(journal.size == 0 || journal.bytes[journal.size - 1] == '\n');
	if (stream == ROUTED && chunk == FIRST) {
		require(sum_losses(&journal, &ending, "\"events\":") == state.rig->incidents);
		require(state.rig->incidents == 0 || strstr(journal.bytes, "\"stall\"") ||
			strstr(ending.bytes, "\"stall\""));
	}
}

/* An ending that says "in order" is never wrong, and only a fault keeps a stream from having one.
 */
static void check_ending(enum stream_id stream, enum chunk_id chunk, packets offered, packets found)
{
	ND_CLEANUP(file_deinit) struct file ending = read_sidecar(stream, chunk, ND_ENDING_SUFFIX);

	if (stream == METADATA || !offered)
		return;
	if (strstr(ending.bytes, "in_order"))
		require(found >> (31 - __builtin_clz(offered)) == 1);
	else
		require(injector_victim());
}

static void check_chunk(enum stream_id stream, enum chunk_id chunk)
{
	const struct source *source = &state.rig->sources[stream];
	packets offered = 0, stored = 0, found = check_files(stream, chunk);
	unsigned lost = 0;

	for (unsigned number = 0; number < source->taken; number++) {
		if (source->packets[number].chunk == chunk) {
			offered |= 1U << number;
			stored |= source->packets[number].stored << number;
			lost += source->packets[number].dropped;
		}
	}
	require(!(stored & ~found) || logged("it is left out of its trace"));
	require(!(found & ~stored) || state.may_have_tails);
	check_losses_are_told(stream, chunk, lost);
	check_ending(stream, chunk, offered, found);
}

static void check_accounts(const struct source *source)
{
	const struct nd_tally *tally = &source->stream.tally;
	uint64_t stored = 0, stored_bytes = 0, lost = 0;

	for (unsigned number = 0; number < source->taken; number++) {
		require(source->packets[number].stored + source->packets[number].dropped == 1);
		stored += source->packets[number].stored;
		stored_bytes += source->packets[number].stored * source_packet_size(number);
	}
	for (int cause = 0; cause < ND_CAUSE_COUNT; cause++)
		lost += tally->lost[cause].packets;
	require(tally->stored_packets == stored && tally->stored_bytes == stored_bytes);
	require(source->taken == stored + lost);
	require(source->released == source->taken && source->open_sinks == 0);
	require(lost == 0 || source->damaged_sinks > 0);
	require(source->damaged_sinks == 0 || logged_anything());

	/* These sinks have no deadline, so they outlast a fault that passes. */
	require(state.rig->fault.lasting || (lost == 0 && source->taken == source->offered));
}

static void check_snapshot(bool refused_a_cut)
{
	const struct rig *rig = state.rig;

	state.may_have_tails = refused_a_cut && rig->snapshot.incomplete;
	unsigned found = (unsigned)__builtin_popcount(check_files(ROUTED, SNAPSHOT));
	require(found == rig->snapshot.packets || rig->snapshot.incomplete);
	require(!rig->snapshot.incomplete || logged_anything());
	if (!state.may_have_tails && !logged("missing from a snapshot"))
		check_losses_are_told(ROUTED, SNAPSHOT, rig->snapshot.packets - found);
}

static void check_erased(enum chunk_id chunk)
{
	const char *patterns[] = {"/routed*", "/index/*", "/.routed*"};
	ND_CLEANUP(globfree) glob_t left = {0};
	char pattern[PATH_MAX];

	snprintf(pattern, sizeof(pattern), "out/disk*/*/daemon/1/%d/*", chunk + 1);
	glob(pattern, 0, NULL, &left);
	for (size_t i = 0; i < ND_ARRAY_SIZE(patterns); i++) {
		snprintf(pattern, sizeof(pattern), "%s%s", rig_chunk_names[chunk], patterns[i]);
		glob(pattern, GLOB_APPEND, NULL, &left);
	}
	state.subject = left.gl_pathc > 0 ? left.gl_pathv[0] : "";
	require(left.gl_pathc == 0 || logged("clearing it"));
}

void audit(const struct rig *rig, const struct holdings *before)
{
	const struct holdings after = holdings_count();
	bool refused_a_cut = disk_refused_a_cut();

	state.rig = rig;
	state.subject = "the process";
	require(after.blocks == before->blocks);
	require(after.mapped_pages == before->mapped_pages);
	require(after.descriptors == before->descriptors);
	require(after.threads == before->threads);
	require(after.bad_closes == before->bad_closes);
	require(rig->reserve_left_used == 0);
	require(!rig->plan_is_wrong);
	require(!rig->error.code || (injector_victim() && *rig->error.text));

	for (int stream = 0; stream < STREAM_COUNT; stream++) {
		state.subject = rig_stream_names[stream];
		state.may_have_tails = refused_a_cut && rig->sources[stream].damaged_sinks > 0;
		check_accounts(&rig->sources[stream]);
		for (int chunk = FIRST; chunk <= SECOND; chunk++) {
			if (rig->chunks[chunk].erased)
				check_erased(chunk);
			else
				check_chunk(stream, chunk);
		}
	}
	check_snapshot(refused_a_cut);
}
