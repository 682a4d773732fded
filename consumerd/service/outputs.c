/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/outputs.h"

#include "consumerd/archive/archived_chunk.h"
#include "consumerd/service/drop_in.h"
#include "consumerd/sinks/file/file_chunk.h"

#include <stdlib.h>

static int make_file_chunk(struct nd_output *output, const struct nd_chunk_request *request,
			   struct nd_trace_chunk **chunk, struct nd_error *err)
{
	struct nd_outputs *outputs = ND_CONTAINER_OF(output, struct nd_outputs, files);

	return nd_file_chunk_new(outputs->engine, request, chunk, err);
}

static int make_chunk(struct nd_output *base, const struct nd_chunk_request *request,
		      struct nd_trace_chunk **chunk, struct nd_error *err)
{
	struct nd_outputs *outputs = ND_CONTAINER_OF(base, struct nd_outputs, output);

	if (outputs->archive)
		return nd_archived_chunk_new(outputs->archive, &outputs->files, request, chunk,
					     err);
	return make_file_chunk(&outputs->files, request, chunk, err);
}

int nd_outputs_start(struct nd_outputs *outputs, struct nd_engine *engine, struct nd_error *err)
{
	const struct nd_plan *plan = engine->plan;
	const struct nd_archive_setup setup = {
		.settings = &plan->service.archive,
		.config_path = plan->config_path,
		.keep_own = getenv(ND_PRIVATE_VARIABLE), /* `record` goes on to read its trace */
	};

	*outputs = (struct nd_outputs){
		.output.make = make_chunk,
		.files.make = make_file_chunk,
		.engine = engine,
	};
	if (*setup.settings->to && nd_archive_start(&outputs->archive, &setup, err) < 0)
		return nd_wrap(err, "archive");
	return 0;
}

void nd_outputs_stop(struct nd_outputs *outputs)
{
	nd_archive_stop(outputs->archive);
	*outputs = (struct nd_outputs){0};
}
