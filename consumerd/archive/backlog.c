/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/backlog.h"

#include "common/clock.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define FIRST_RETRY ND_SECOND
#define MAX_ENTRY_RETRY (600 * ND_SECOND)
#define MAX_STORE_RETRY (60 * ND_SECOND)

static int compare_ids(const void *left, const void *right)
{
	const struct nd_queue_id *a = left, *b = right;

	return strcmp(a->text, b->text);
}

void nd_backlog_init(struct nd_backlog *backlog)
{
	*backlog = (struct nd_backlog){.jobs = CDS_LIST_HEAD_INIT(backlog->jobs)};
}

void nd_backlog_deinit(struct nd_backlog *backlog)
{
	struct nd_archive_job *job, *next;

	cds_list_for_each_entry_safe(job, next, &backlog->jobs, link)
		nd_backlog_remove(backlog, job);
}

int nd_backlog_add(struct nd_backlog *backlog, const struct nd_archive_entry *entry, bool durable)
{
	const struct nd_queue_id id = nd_queue_id_of(entry);
	size_t folder_size = strlen(entry->folder) + 1, name_size = strlen(entry->name) + 1;

	if (tfind(&id, &backlog->by_id, compare_ids))
		return 0;

	struct nd_archive_job *job = malloc(sizeof(*job) + folder_size + name_size);
	if (!job)
		return -ENOMEM;
	*job = (struct nd_archive_job){
		.id = id, .entry = *entry, .durable = durable, .due = nd_now()};
	job->entry.folder = memcpy(job->strings, entry->folder, folder_size);
	job->entry.name = memcpy(job->strings + folder_size, entry->name, name_size);
	job->entry.to = job->entry.config_path = NULL; /* they only decide who takes it up */
	if (!tsearch(&job->id, &backlog->by_id, compare_ids)) {
		free(job);
		return -ENOMEM;
	}
	cds_list_add_tail(&job->link, &backlog->jobs);
	backlog->count++;
	return 0;
}

struct nd_archive_job *nd_backlog_next(struct nd_backlog *backlog)
{
	struct nd_archive_job *job, *first = NULL;

	cds_list_for_each_entry(job, &backlog->jobs, link)
		if (!first || job->due < first->due)
			first = job;
	return first;
}

void nd_backlog_remove(struct nd_backlog *backlog, struct nd_archive_job *job)
{
	tdelete(&job->id, &backlog->by_id, compare_ids);
	cds_list_del(&job->link);
	backlog->count--;
	free(job);
}

static uint64_t pause_after(unsigned failures, uint64_t longest)
{
	return MIN(FIRST_RETRY << MIN(failures - 1, 20), longest);
}

void nd_backlog_postpone(struct nd_backlog *backlog, struct nd_archive_job *job, bool store_failed,
			 uint64_t now)
{
	job->due = now +
		   pause_after(++job->failures, store_failed ? MAX_STORE_RETRY : MAX_ENTRY_RETRY);
	if (store_failed)
		backlog->store_due = now + pause_after(++backlog->store_failures, MAX_STORE_RETRY);
}

uint64_t nd_backlog_due(const struct nd_backlog *backlog, const struct nd_archive_job *job)
{
	return job ? MAX(job->due, backlog->store_due) : ND_NEVER;
}
