/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/outputs.h"

#include "consumerd/sinks/file/file_folder.h"

static int make_folder(struct nd_folder_maker *maker, const struct nd_folder_request *request,
		       struct nd_folder **folder, struct nd_error *err)
{
	struct nd_outputs *outputs = ND_CONTAINER_OF(maker, struct nd_outputs, folders);

	return nd_file_folder_new(outputs->engine, request, folder, err);
}

int nd_outputs_start(struct nd_outputs *outputs, struct nd_engine *engine, struct nd_error *err)
{
	*outputs = (struct nd_outputs){.folders.make = make_folder, .engine = engine};
	return 0;
}

void nd_outputs_stop(struct nd_outputs *outputs)
{
	*outputs = (struct nd_outputs){0};
}
