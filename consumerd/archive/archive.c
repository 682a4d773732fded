/* SPDX-License-Identifier: GPL-2.0-only */
/* The archive thread: schedules uploads and their retries. upload.c makes one attempt. */
#include "consumerd/archive/archive.h"

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "consumerd/archive/contents.h"
#include "consumerd/archive/upload.h"

#include <errno.h>
#include <linux/ioprio.h>
#include <search.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define RENAME_POLL (200 * ND_MILLISECOND)
#define CLAIM_POLL ND_SECOND
#define RESCAN_PERIOD (60 * ND_SECOND) /* for what other processes leave in the queue */
#define CANCEL_TIMEOUT (3 * ND_SECOND)

enum {
	NICENESS = 10, /* at 19, uploads would starve on a busy machine */
	LOWEST_IO_LEVEL = 7,
	QUIET_BUSY_TRIES = 2, /* the kernel may take a moment to let go of a closed file */
};

struct nd_archive {
	struct nd_archive_settings settings;
	char *config_path;
	bool keep_own;
	struct nd_uploader uploader;
	pthread_t thread;

	pthread_mutex_t lock; /* over the rest; never held across I/O */
	pthread_cond_t changed;
	struct nd_backlog backlog; /* only `thread` removes jobs */
	struct nd_archive_counters counters;
	bool outage_reported, cancelled;
};

struct scan {
	struct nd_archive *archive;
	bool is_first;
	size_t foreign;
};

static int add_to_backlog(struct nd_archive *archive, const struct nd_archive_entry *entry,
			  bool durable)
{
	pthread_mutex_lock(&archive->lock);
	int r = nd_backlog_add(&archive->backlog, entry, durable);
	pthread_cond_signal(&archive->changed);
	pthread_mutex_unlock(&archive->lock);
	return r;
}

/* Takes the entries for our remote, and those that our configuration file queued for an earlier
 * one. Any others belong to another configuration. */
static void adopt_entry(const char *file, const struct nd_archive_entry *entry,
			const struct nd_error *problem, void *context)
{
	struct scan *scan = context;
	struct nd_archive *archive = scan->archive;

	if (!entry) {
		if (scan->is_first)
			nd_log_warning("ignoring %s/%s: %s", archive->settings.queue, file,
				       problem->text);
	} else if (strcmp(entry->to, archive->settings.to) == 0 ||
		   strcmp(entry->config_path, archive->config_path) == 0) {
		add_to_backlog(archive, entry, true);
	} else {
		scan->foreign++;
	}
}

static int scan_queue(struct nd_archive *archive, bool is_first, struct nd_error *err)
{
	struct scan scan = {.archive = archive, .is_first = is_first};
	int r = nd_queue_read(archive->uploader.queue, adopt_entry, &scan, err);

	if (is_first && scan.foreign > 0)
		nd_log_info("leaving %zu of the entries in %s to other configurations",
			    scan.foreign, archive->settings.queue);
	return r;
}

/* A dead store fails every entry alike: all of them wait, and only one is logged. */
static void note_failure(struct nd_archive *archive, struct nd_archive_job *job,
			 const struct nd_error *err)
{
	bool is_store = err->code == -EREMOTEIO;

	nd_backlog_postpone(&archive->backlog, job, is_store, nd_now());
	if (err->code == -ECANCELED || (err->code == -EBUSY && job->failures <= QUIET_BUSY_TRIES))
		return;

	archive->counters.failures++;
	stpcpy(archive->counters.last_error, err->text);
	if (job->reported == err->code || (is_store && archive->outage_reported))
		return;
	job->reported = err->code;
	archive->outage_reported |= is_store;
	nd_log_warning("%s; will try again", err->text);
}

static void note_success(struct nd_archive *archive, const struct nd_upload *upload)
{
	archive->counters.uploaded_chunks++;
	archive->counters.uploaded_bytes += upload->bytes;
	archive->backlog.store_failures = 0;
	archive->outage_reported = false;
}

static void note_outcome(struct nd_archive *archive, struct nd_archive_job *job,
			 const struct nd_upload *upload)
{
	switch (upload->outcome) {
	case ND_UPLOAD_DONE:
		note_success(archive, upload);
		/* fall through */
	case ND_UPLOAD_DROPPED:
		nd_backlog_remove(&archive->backlog, job);
		if (archive->backlog.count == 0)
			*archive->counters.last_error = '\0';
		break;
	case ND_UPLOAD_TOO_EARLY:
		job->due = nd_now() + RENAME_POLL;
		break;
	case ND_UPLOAD_TAKEN:
		job->due = nd_now() + CLAIM_POLL;
		break;
	case ND_UPLOAD_FAILED:
		note_failure(archive, job, &upload->error);
	}
}

/* Returns whether the store is worth another try. */
static bool try_job(struct nd_archive *archive, struct nd_archive_job *job)
{
	pthread_mutex_unlock(&archive->lock);
	const struct nd_upload upload = nd_upload(&archive->uploader, job);
	pthread_mutex_lock(&archive->lock);

	note_outcome(archive, job, &upload);
	return upload.outcome != ND_UPLOAD_FAILED || upload.error.code != -EREMOTEIO;
}

static void work_until_stopped(struct nd_archive *archive)
{
	uint64_t scan_due = nd_now() + RESCAN_PERIOD;
	struct nd_error err;

	while (!archive->uploader.stopping) {
		struct nd_archive_job *job = nd_backlog_next(&archive->backlog);
		uint64_t due = nd_backlog_due(&archive->backlog, job);
		const struct timespec wake = nd_timespec(MIN(due, scan_due));

		if (scan_due <= nd_now()) {
			pthread_mutex_unlock(&archive->lock);
			if (scan_queue(archive, false, &err) < 0)
				nd_log_warning_once("archive: %s", err.text);
			pthread_mutex_lock(&archive->lock);
			scan_due = nd_now() + RESCAN_PERIOD;
		} else if (job && due <= nd_now()) {
			try_job(archive, job);
		} else {
			pthread_cond_timedwait(&archive->changed, &archive->lock, &wake);
		}
	}
}

static void try_each_once_more(struct nd_archive *archive)
{
	struct nd_archive_job *job, *next;

	cds_list_for_each_entry_safe(job, next, &archive->backlog.jobs, link)
		if (archive->cancelled || !try_job(archive, job))
			return;
}

/* These settings are per thread, and rclone inherits them. */
static void lower_priority(void)
{
	pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
	setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
	syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0,
		IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, LOWEST_IO_LEVEL));
}

static void *run(void *argument)
{
	struct nd_archive *archive = argument;

	lower_priority();
	pthread_mutex_lock(&archive->lock);
	work_until_stopped(archive);
	try_each_once_more(archive);
	pthread_mutex_unlock(&archive->lock);
	return NULL;
}

static void free_archive(struct nd_archive *archive)
{
	nd_backlog_deinit(&archive->backlog);
	nd_closep(&archive->uploader.queue);
	nd_closep(&archive->uploader.rclone.cancel);
	pthread_cond_destroy(&archive->changed);
	free(archive->config_path);
	free(archive);
}

static int set_up(struct nd_archive *archive, struct nd_error *err)
{
	struct nd_uploader *uploader = &archive->uploader;

	signal(SIGCHLD, SIG_DFL); /* ignoring it would discard rclone's exit status */
	uploader->rclone.cancel = eventfd(0, EFD_CLOEXEC);
	if (uploader->rclone.cancel < 0 || !archive->config_path)
		return nd_fail(err, -errno, "starting");
	if (nd_rclone_probe(&uploader->rclone, err) < 0)
		return err->code;
	uploader->queue = nd_queue_open(archive->settings.queue, err);
	if (uploader->queue < 0 || scan_queue(archive, true, err) < 0)
		return err->code;
	return nd_thread_start(&archive->thread, "nd-archive", run, archive, err);
}

int nd_archive_start(struct nd_archive **result, const struct nd_archive_setup *setup,
		     struct nd_error *err)
{
	struct nd_archive *archive = malloc(sizeof(*archive));
	pthread_condattr_t monotonic;

	if (!archive)
		return nd_fail(err, -ENOMEM, "starting");
	*archive = (struct nd_archive){
		.settings = *setup->settings,
		.config_path = strdup(setup->config_path),
		.keep_own = setup->keep_own,
		.uploader = {.settings = &archive->settings,
			     .rclone.config = archive->settings.rclone_config,
			     .queue = -1},
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	nd_backlog_init(&archive->backlog);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&archive->changed, &monotonic);
	if (set_up(archive, err) < 0) {
		free_archive(archive);
		return err->code;
	}
	*result = archive;
	return 0;
}

static bool join_within(pthread_t thread, uint64_t timeout)
{
	const struct timespec deadline = nd_timespec(nd_clock_time(CLOCK_REALTIME) + timeout);
	return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

static bool end_thread(struct nd_archive *archive)
{
	pthread_mutex_lock(&archive->lock);
	archive->uploader.stopping = true;
	pthread_cond_signal(&archive->changed);
	pthread_mutex_unlock(&archive->lock);
	if (join_within(archive->thread, archive->settings.shutdown_wait))
		return true;

	pthread_mutex_lock(&archive->lock);
	archive->cancelled = true;
	pthread_mutex_unlock(&archive->lock);
	eventfd_write(archive->uploader.rclone.cancel, 1);
	return join_within(archive->thread, CANCEL_TIMEOUT);
}

void nd_archive_stop(struct nd_archive *archive)
{
	if (!archive)
		return;

	bool ended = end_thread(archive);
	size_t waiting = nd_archive_count(archive).waiting;
	if (waiting > 0)
		nd_log_warning("%zu %s not archived yet; the next start takes up the queue in %s",
			       waiting, waiting == 1 ? "folder is" : "folders are",
			       archive->settings.queue);
	if (ended)
		free_archive(archive);
	else /* the thread is blocked on a disk, and ends with the process */
		pthread_detach(archive->thread);
}

int nd_archive_add_entry(struct nd_archive *archive, struct nd_archive_entry *entry,
			 struct nd_error *err)
{
	entry->queued = (uint64_t)time(NULL);
	entry->file_system = nd_file_system_at(entry->folder);
	entry->keep_local = archive->settings.keep_local || archive->keep_own;
	entry->to = archive->settings.to;
	entry->config_path = archive->config_path;

	/* If the backlog has no memory for the entry, the next scan finds it in the queue. */
	int r = nd_queue_put(archive->uploader.queue, entry, err);
	add_to_backlog(archive, entry, r == 0);
	return r;
}

static bool is_plain_relative_path(const char *name)
{
	if (strlen(name) >= PATH_MAX)
		return false;

	char *rest = strdupa(name);
	for (const char *part; (part = strsep(&rest, "/"));)
		if (!*part || strcmp(part, ".") == 0 || strcmp(part, "..") == 0)
			return false;
	return true;
}

int nd_archive_add(struct nd_archive *archive, const char *folder, const char *name,
		   struct nd_error *err)
{
	char resolved[PATH_MAX];
	struct nd_archive_entry entry = {
		.folder = resolved, .name = name, .uid = geteuid(), .gid = getegid()};

	if (*folder != '/' || !is_plain_relative_path(name))
		return nd_reject(err, -EINVAL, "cannot archive %s as '%s'", folder, name);
	if (!realpath(folder, resolved))
		return errno == ENOENT ? 0 : nd_fail(err, -errno, "archiving %s", folder);
	if (nd_archive_add_entry(archive, &entry, err) < 0)
		return nd_wrap(err, "archiving %s", folder);
	return 0;
}

void nd_archive_note_reuse(struct nd_archive *archive, const char *folder)
{
	struct nd_archive_job *job;

	pthread_mutex_lock(&archive->lock);
	cds_list_for_each_entry(job, &archive->backlog.jobs, link)
		if (!job->entry.rotated && strcmp(job->entry.folder, folder) == 0)
			job->reused = true;
	pthread_mutex_unlock(&archive->lock);
}

int nd_archive_list_waiting(struct nd_archive *archive, void **folders, struct nd_error *err)
{
	const struct nd_archive_job *job;
	int r = 0;

	*folders = NULL;
	pthread_mutex_lock(&archive->lock);
	cds_list_for_each_entry(job, &archive->backlog.jobs, link) {
		char *folder = strdup(job->entry.folder);
		char **found = folder ? tsearch(folder, folders, (comparison_fn_t)strcmp) : NULL;

		if (!found)
			r = nd_fail(err, -ENOMEM, "listing what the archive has yet to upload");
		if (!found || *found != folder)
			free(folder);
	}
	pthread_mutex_unlock(&archive->lock);
	return r;
}

struct nd_archive_counters nd_archive_count(struct nd_archive *archive)
{
	pthread_mutex_lock(&archive->lock);
	struct nd_archive_counters counters = archive->counters;
	counters.waiting = archive->backlog.count;
	pthread_mutex_unlock(&archive->lock);
	return counters;
}
