/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/outputs.h"

#include "consumerd/archive/archive.h"
#include "consumerd/service/drop_in.h"
#include "consumerd/sinks/file/file_chunk.h"

#include <stdlib.h>

static int make_file_chunk(struct nd_output *output, const struct nd_chunk_request *request,
			   struct nd_trace_chunk **chunk, struct nd_error *err)
{
	struct nd_outputs *outputs = ND_CONTAINER_OF(output, struct nd_outputs, files);

	return nd_file_chunk_new(outputs->engine, request, chunk, err);
}

static int make_archived_chunk(struct nd_output *output, const struct nd_chunk_request *request,
			       struct nd_trace_chunk **chunk, struct nd_error *err)
{
	struct nd_outputs *outputs = ND_CONTAINER_OF(output, struct nd_outputs, archived);

	return nd_archived_chunk_new(outputs->archive, &outputs->files, request, chunk, err);
}

int nd_outputs_start(struct nd_outputs *outputs, struct nd_engine *engine, bool may_relay,
		     const char *control_path, struct nd_error *err)
{
	const struct nd_plan *plan = engine->plan;
	const struct nd_archive_setup setup = {
		.settings = &plan->service.archive,
		.config_path = plan->config_path,
		.keep_own = getenv(ND_PRIVATE_VARIABLE), /* `record` goes on to read its trace */
	};

	*outputs = (struct nd_outputs){
		.chosen = *setup.settings->to ? &outputs->archived : &outputs->files,
		.archived.make = make_archived_chunk,
		.files.make = make_file_chunk,
		.engine = engine,
	};
	if (may_relay && plan->service.relay.collector_count > 0) {
		if (nd_sender_new(&outputs->sender, engine, control_path, err) < 0)
			return err->code;
		outputs->chosen = nd_sender_output(outputs->sender);
		return 0;
	}
	if (*setup.settings->to && nd_archive_start(&outputs->archive, &setup, err) < 0)
		return nd_wrap(err, "archive");
	return 0;
}

void nd_outputs_stop(struct nd_outputs *outputs)
{
	nd_sender_stop(outputs->sender);
	nd_archive_stop(outputs->archive);
	*outputs = (struct nd_outputs){0};
}
