/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/metadata.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/list.h"
#include "common/units.h"
#include "consumerd/formats/ctf/metadata.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/words.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <uuid/uuid.h>

#define MAX_SIZE (256 * ND_MIB)

static void copy_string(char *out, size_t size, const char *raw)
{
	ND_CLEANUP(nd_freep) char *shown = nd_readable(raw);

	snprintf(out, size, "%s", strlen(shown) < size ? shown : "");
}

static void read_owner(struct nd_trace_metadata *metadata, const struct nd_ctf_description *said)
{
	char program[96];

	copy_string(program, sizeof(program), said->procname);
	metadata->kernel = strcmp(said->domain, "kernel") == 0;
	metadata->per_process = said->has_vpid;
	if (metadata->per_process)
		snprintf(metadata->owner, sizeof(metadata->owner), "%s[%" PRId64 "]", program,
			 said->vpid);
	else if (said->has_buffering_id && !metadata->kernel)
		snprintf(metadata->owner, sizeof(metadata->owner), "uid %" PRId64,
			 said->tracer_buffering_id);
}

static void read_facts(struct nd_trace_metadata *metadata, const struct nd_ctf_metadata *ctf)
{
	const struct nd_ctf_description *said = &ctf->description;

	*metadata = (struct nd_trace_metadata){
		.is_ctf_2 = ctf->form == ND_CTF_2,
		.narrow_counter = ctf->layout.fields[ND_CTF_DISCARDED].size == sizeof(uint32_t),
		.frequency = said->frequency,
		.offset_seconds = said->offset_seconds,
		.offset_cycles = said->offset_cycles,
		.monotonic =
			said->frequency == ND_SECOND && strcmp(said->clock_name, "monotonic") == 0,
		.layout = ctf->layout,
	};
	if (said->has_uuid)
		uuid_unparse(said->uuid, metadata->uuid);
	copy_string(metadata->host, sizeof(metadata->host), said->hostname);
	copy_string(metadata->session, sizeof(metadata->session), said->trace_name);
	copy_string(metadata->created, sizeof(metadata->created), said->trace_creation_datetime);
	read_owner(metadata, said);
}

static int parse_start(struct nd_ctf_metadata *ctf, FILE *file, size_t most, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) char *start = nd_allocated(malloc(most + 1));
	const ssize_t size = pread(fileno(file), start, most, 0);

	nd_ctf_metadata_deinit(ctf);
	return size < 0 ? nd_fail(err, -errno, "reading it")
			: nd_ctf_metadata_parse(ctf, start, (size_t)size, err);
}

/* Since 2.14, a user-space channel that is declared anywhere can have a header of its own. */
static bool head_says_all(const struct nd_ctf_metadata *ctf)
{
	return ctf->is_packed || ctf->form == ND_CTF_NOT_CTF ||
	       (ctf->layout.kind == ND_LAYOUT_LTTNG &&
		strcmp(ctf->description.domain, "kernel") == 0);
}

int nd_trace_metadata_read(struct nd_trace_metadata *metadata, const char *path,
			   struct nd_error *err)
{
	uint64_t size = 0;
	ND_CLEANUP(nd_input_closep) FILE *file = nd_input_open(path, &size, err);
	ND_CLEANUP(nd_ctf_metadata_deinit) struct nd_ctf_metadata ctf = {0};

	*metadata = (struct nd_trace_metadata){.layout = nd_ctf_unstated_layout()};
	if (!file || parse_start(&ctf, file, ND_CTF_HEAD_SIZE, err) < 0 ||
	    (size > ND_CTF_HEAD_SIZE && !head_says_all(&ctf) &&
	     parse_start(&ctf, file, MIN(size, MAX_SIZE), err) < 0))
		return err->code;
	read_facts(metadata, &ctf);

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
