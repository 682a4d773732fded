/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/flight/sessions.h"

#include "common/directory.h"
#include "common/text.h"

#include <errno.h>
#include <lttng/lttng.h>
#include <string.h>

static struct nd_flight_sessions *sessions_of(struct nd_output *base)
{
	return ND_CONTAINER_OF(base, struct nd_flight_sessions, output);
}

static bool lies_in(const char *path, const char *folder)
{
	return folder && nd_starts_with(path, folder) && path[strlen(folder)] == '/';
}

static int make(struct nd_output *output, const struct nd_chunk_request *given,
		struct nd_trace_chunk **chunk, struct nd_error *err)
{
	struct nd_flight_sessions *sessions = sessions_of(output);
	const struct nd_path_text path = nd_directory_path(given->directory);
	struct nd_chunk_request request = *given;

	pthread_mutex_lock(&sessions->lock);
	bool is_ours = lies_in(path.text, sessions->path);
	if (is_ours) {
		request.chunk = sessions->facts;
		request.chunk.name = given->chunk.name;
		request.chunk.domain = given->chunk.domain;
	}
	pthread_mutex_unlock(&sessions->lock);

	if (sessions->inner->make(sessions->inner, &request, chunk, err) < 0)
		return err->code;
	pthread_mutex_lock(&sessions->lock);
	if (is_ours && sessions->made_count < ND_LTTNG_DOMAIN_COUNT)
		sessions->made[sessions->made_count++] = *chunk;
	pthread_mutex_unlock(&sessions->lock);
	return 0;
}

static void note_snapshot(struct nd_output *output, const struct nd_trace_chunk *chunk,
			  struct nd_window window)
{
	struct nd_flight_sessions *sessions = sessions_of(output);

	pthread_mutex_lock(&sessions->lock);
	for (size_t i = 0; i < sessions->made_count; i++)
		if (sessions->made[i] == chunk)
			sessions->window = nd_window_join(sessions->window, window);
	pthread_mutex_unlock(&sessions->lock);
}

void nd_flight_sessions_init(struct nd_flight_sessions *sessions, struct nd_output *inner)
{
	*sessions = (struct nd_flight_sessions){
		.output = {make, note_snapshot},
		.inner = inner,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
}

static int ask_daemon(const char *name, const char *path)
{
	struct lttng_snapshot_output *output = lttng_snapshot_output_create();
	int r = output ? lttng_snapshot_output_set_name(name, output) : -LTTNG_ERR_NOMEM;

	r = r ?: lttng_snapshot_output_set_local_path(path, output);
	r = r ?: lttng_snapshot_output_set_size(0, output);
	r = r ?: lttng_snapshot_record(name, output, true);
	lttng_snapshot_output_destroy(output);
	return r;
}

int nd_flight_sessions_record(struct nd_flight_sessions *sessions, const char *name,
			      const char *path, const struct nd_chunk_facts *facts,
			      struct nd_window *window, struct nd_error *err)
{
	pthread_mutex_lock(&sessions->lock);
	sessions->path = path;
	sessions->facts = *facts;
	sessions->window = ND_WINDOW_OF_NOTHING;
	pthread_mutex_unlock(&sessions->lock);

	int r = ask_daemon(name, path);

	pthread_mutex_lock(&sessions->lock);
	sessions->path = NULL;
	sessions->made_count = 0;
	*window = sessions->window;
	pthread_mutex_unlock(&sessions->lock);
	if (r == -LTTNG_ERR_SNAPSHOT_NODATA)
		return nd_reject(err, -ENODATA, "it has traced no program");
	return r < 0 ? nd_reject(err, -EIO, "%s", lttng_strerror(r)) : 0;
}
