/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/trace/survey/model.h"

#include "consumerd/tools/trace/survey/recording.h"

#include <string.h>

struct nd_report_folder *nd_report_add_folder(struct nd_report *report, const char *path)
{
	struct nd_report_folder *folder = nd_allocated(calloc(1, sizeof(*folder)));

	*nd_list_add(&report->folders) = folder;
	folder->path = nd_allocated(strdup(path));
	return folder;
}

void nd_report_file_deinit(struct nd_report_file *file)
{
	free(file->path);
	free(file->channel);
	nd_scanned_pages_free(file->pages.scanned);
}

void nd_report_stream_deinit(struct nd_report_stream *stream)
{
	free(stream->gaps.items);
	free(stream->delays.items);
	free(stream->overflows.items);
	free(stream->incidents.items);
}

void nd_report_deinit(struct nd_report *report)
{
	for (ND_EACH(channel, &report->channels)) {
		for (ND_EACH(stream, &channel->streams))
			nd_report_stream_deinit(stream);
		free(channel->streams.items);
	}
	for (ND_EACH(file, &report->files))
		nd_report_file_deinit(file);
	for (ND_EACH(folder, &report->folders)) {
		free((*folder)->path);
		free(*folder);
	}
	free(report->channels.items);
	free(report->files.items);
	free(report->folders.items);
	nd_names_deinit(&report->warnings);
	free(report->path);
	*report = (struct nd_report){0};
}
