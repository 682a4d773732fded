/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/metadata.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/list.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/words.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <uuid/uuid.h>

static struct nd_tsdl find_block(struct nd_tsdl text, const char *keyword)
{
	return nd_tsdl_next_block(&text, keyword);
}

static void copy_string(char *out, size_t size, struct nd_tsdl value)
{
	char raw[NAME_MAX + 1];

	nd_tsdl_string(value, raw, sizeof(raw));

	ND_CLEANUP(nd_freep) char *shown = nd_readable(raw);
	snprintf(out, size, "%s", strlen(shown) < size ? shown : "");
}

static void read_owner(struct nd_trace_metadata *metadata, struct nd_tsdl env)
{
	struct nd_tsdl id = nd_tsdl_value(env, "tracer_buffering_id");
	struct nd_tsdl pid = nd_tsdl_value(env, "vpid");
	char program[96];

	copy_string(program, sizeof(program), nd_tsdl_value(env, "procname"));
	metadata->kernel = nd_tsdl_is(nd_tsdl_value(env, "domain"), "\"kernel\"");
	metadata->per_process = pid.at;
	if (metadata->per_process)
		snprintf(metadata->owner, sizeof(metadata->owner), "%s[%" PRId64 "]", program,
			 (int64_t)nd_tsdl_number(pid));
	else if (id.at && !metadata->kernel)
		snprintf(metadata->owner, sizeof(metadata->owner), "uid %" PRId64,
			 (int64_t)nd_tsdl_number(id));
}

static void read_clock(struct nd_trace_metadata *metadata, struct nd_tsdl clock)
{
	struct nd_tsdl frequency = nd_tsdl_value(clock, "freq");
	char name[16];

	if (clock.at)
		metadata->frequency = frequency.at ? nd_tsdl_number(frequency) : ND_SECOND;
	metadata->offset_seconds = (int64_t)nd_tsdl_number(nd_tsdl_value(clock, "offset_s"));
	metadata->offset_cycles = (int64_t)nd_tsdl_number(nd_tsdl_value(clock, "offset"));
	nd_tsdl_string(nd_tsdl_value(clock, "name"), name, sizeof(name));
	metadata->monotonic = metadata->frequency == ND_SECOND && strcmp(name, "monotonic") == 0;
}

static void read_facts(struct nd_trace_metadata *metadata, const struct nd_ctf_metadata *ctf)
{
	const struct nd_tsdl text = nd_ctf_text(ctf->text, ctf->length);
	const struct nd_tsdl env = find_block(text, "env");

	if (ctf->has_uuid)
		uuid_unparse(ctf->uuid, metadata->uuid);
	copy_string(metadata->host, sizeof(metadata->host), nd_tsdl_value(env, "hostname"));
	copy_string(metadata->session, sizeof(metadata->session), nd_tsdl_value(env, "trace_name"));
	copy_string(metadata->created, sizeof(metadata->created),
		    nd_tsdl_value(env, "trace_creation_datetime"));
	read_owner(metadata, env);
	read_clock(metadata, find_block(text, "clock"));
	metadata->layout = ctf->layout;
	metadata->narrow_counter = ctf->layout.fields[ND_CTF_DISCARDED].size == sizeof(uint32_t);
}

int nd_trace_metadata_read(struct nd_trace_metadata *metadata, const char *path,
			   struct nd_error *err)
{
	ND_CLEANUP(nd_input_closep) FILE *file = nd_input_open(path, NULL, err);
	ND_CLEANUP(nd_freep) char *head = nd_allocated(malloc(ND_CTF_HEAD_SIZE));
	ND_CLEANUP(nd_ctf_metadata_deinit) struct nd_ctf_metadata ctf = {0};

	*metadata = (struct nd_trace_metadata){.layout = nd_ctf_layout_of((struct nd_tsdl){0})};
	if (!file)
		return err->code;
	size_t size = fread(head, 1, ND_CTF_HEAD_SIZE, file);
	if (ferror(file))
		return nd_fail(err, -errno, "reading it");
	if (nd_ctf_metadata_parse(&ctf, head, size, err) < 0)
		return err->code;
	read_facts(metadata, &ctf);

	if (ctf.form == ND_CTF_2)
		return nd_reject(err, -EPROTONOSUPPORT, "it is CTF 2, which numadrain cannot read");
	if (ctf.layout.kind == ND_LAYOUT_UNREADABLE)
		return nd_reject(err, -EPROTONOSUPPORT,
				 "it describes packet headers that numadrain cannot read");
	if (metadata->frequency == 0 && ctf.layout.kind != ND_LAYOUT_OTHER)
		return nd_reject(err, -EBADMSG, "it describes no clock, so times have no date");
	return 0;
}

uint64_t nd_trace_time(const struct nd_trace_metadata *metadata, uint64_t cycles)
{
	__int128 time = (__int128)cycles + metadata->offset_cycles;

	if (metadata->frequency != ND_SECOND && metadata->frequency != 0)
		time = time * ND_SECOND / metadata->frequency;
	time += (__int128)metadata->offset_seconds * ND_SECOND;
	return MIN(MAX(time, 0), INT64_MAX);
}
