/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/cat/chrome/tracks.h"

#include "common/cpuset.h"
#include "consumerd/tools/cat/format.h"

#include <json-c/linkhash.h>
#include <stdio.h>

/* Linux numbers its threads below 2^22. A host's are moved up by a multiple of that, and the rows
 * that are no threads lie far above. */
#define IDS_PER_HOST (UINT64_C(1) << 22)
#define FIRST_CHANNEL_ID (UINT64_C(1) << 30)
#define IDS_PER_CHANNEL (2 * ND_MAX_CPUS + 4)

size_t nd_tracks_host(struct nd_tracks *tracks, const char *host)
{
	for (size_t i = 0; i < tracks->hosts.count; i++)
		if (strcmp(tracks->hosts.items[i], host) == 0)
			return i;
	nd_names_add(&tracks->hosts, host);
	return tracks->hosts.count - 1;
}

struct nd_track *nd_tracks_find(const struct nd_tracks *tracks, uint64_t tid)
{
	void *track = NULL;

	if (tracks->by_tid)
		lh_table_lookup_ex(tracks->by_tid, &tid, &track);
	return track;
}

static unsigned long hash(const void *tid)
{
	return *(const uint64_t *)tid * LH_PRIME;
}

static int is_same(const void *first, const void *second)
{
	return *(const uint64_t *)first == *(const uint64_t *)second;
}

static void free_track(struct lh_entry *entry)
{
	struct nd_track *track = lh_entry_v(entry);

	free(track->name);
	free(track->spans.items);
	free(track);
}

static struct nd_track *track_of(struct nd_tracks *tracks, uint64_t tid)
{
	struct nd_track *track = nd_tracks_find(tracks, tid);

	if (track)
		return track;
	if (!tracks->by_tid)
		tracks->by_tid = nd_allocated(lh_table_new(64, free_track, hash, is_same));
	track = nd_allocated(calloc(1, sizeof(*track)));
	track->tid = tid;
	if (lh_table_insert(tracks->by_tid, &track->tid, track) < 0)
		nd_allocated(NULL);
	return track;
}

static bool is_news(const struct nd_field *name, const char *known)
{
	const char *bytes = name->string.bytes;
	const size_t length = name->string.length;

	/* ftrace's word for a task that it has no name for */
	if (length == strlen("<...>") && memcmp(bytes, "<...>", length) == 0)
		return false;
	return !known || strncmp(known, bytes, length) != 0 || strlen(known) != length;
}

struct nd_track *nd_tracks_thread(struct nd_tracks *tracks, size_t host,
				  const struct nd_event_thread *thread)
{
	struct nd_track *track = track_of(tracks, host * IDS_PER_HOST + thread->tid % IDS_PER_HOST);

	if (thread->pid && !track->pid)
		track->pid = host * IDS_PER_HOST + thread->pid % IDS_PER_HOST;
	if (thread->name && is_news(thread->name, track->name)) {
		free(track->name);
		track->name = nd_allocated(
			strndup(thread->name->string.bytes, thread->name->string.length));
	}
	return track;
}

static uint64_t channel_id(struct nd_tracks *tracks, size_t host, const char *name)
{
	size_t i = 0;

	while (i < tracks->channels.count && (tracks->channels.items[i].host != host ||
					      strcmp(tracks->channels.items[i].name, name) != 0))
		i++;
	if (i == tracks->channels.count)
		*nd_list_add(&tracks->channels) =
			(struct nd_channel_rows){host, nd_allocated(strdup(name))};
	return FIRST_CHANNEL_ID + i * IDS_PER_CHANNEL;
}

struct nd_track *nd_tracks_cpu(struct nd_tracks *tracks, size_t host, const struct nd_event *event)
{
	const uint64_t pid = channel_id(tracks, host, event->channel);
	const bool is_gap = event->kind != ND_EVENT_RECORDED;
	const uint32_t cpu = MIN(event->cpu, ND_MAX_CPUS);
	struct nd_track *track = track_of(tracks, pid + 1 + UINT64_C(2) * cpu + is_gap);
	char name[32];

	if (track->pid)
		return track;
	track->pid = pid;
	if (cpu == ND_MAX_CPUS)
		snprintf(name, sizeof(name), is_gap ? "Gaps" : "Any CPU");
	else
		snprintf(name, sizeof(name), "%sCPU %u", is_gap ? "Gaps of " : "", cpu);
	track->name = nd_allocated(strdup(name));
	return track;
}

void nd_tracks_for_each(const struct nd_tracks *tracks, void (*visit)(struct nd_track *, void *),
			void *context)
{
	struct lh_entry *entry;

	if (tracks->by_tid)
		lh_foreach(tracks->by_tid, entry) visit(lh_entry_v(entry), context);
}

void nd_put_track(struct nd_cat_output *out, const struct nd_track *track)
{
	nd_put(out, "{\"pid\":");
	nd_put_unsigned(out, track->pid ?: track->tid);
	nd_put(out, ",\"tid\":");
	nd_put_unsigned(out, track->tid);
}

static void put_name(struct nd_cat_output *out, const struct nd_track *track, const char *kind,
		     const char *host, const char *name)
{
	nd_put_track(out, track);
	nd_put(out, ",\"ph\":\"M\",\"name\":\"");
	nd_put(out, kind);
	nd_put(out, "_name\",\"args\":{\"name\":\"");
	nd_put_escaped(out, host, strlen(host), ND_ESCAPES_JSON);
	nd_put(out, *host && *name ? " " : "");
	nd_put_escaped(out, name, strlen(name), ND_ESCAPES_JSON);
	nd_put(out, "\"}},\n");
}

struct naming {
	struct nd_cat_output *out;
	const nd_names *hosts;
};

static void name_track(struct nd_track *track, void *context)
{
	const struct naming *naming = context;

	if (!track->name)
		return;
	put_name(naming->out, track, "thread", "", track->name);
	if (!track->pid || track->pid == track->tid)
		put_name(naming->out, track, "process",
			 naming->hosts->count > 1 ? naming->hosts->items[track->tid / IDS_PER_HOST]
						  : "",
			 track->name);
}

void nd_put_track_names(struct nd_cat_output *out, const struct nd_tracks *tracks)
{
	for (size_t i = 0; i < tracks->channels.count; i++)
		put_name(out, &(struct nd_track){.tid = FIRST_CHANNEL_ID + i * IDS_PER_CHANNEL},
			 "process", tracks->hosts.items[tracks->channels.items[i].host],
			 tracks->channels.items[i].name);
	nd_tracks_for_each(tracks, name_track, &(struct naming){out, &tracks->hosts});
}

void nd_tracks_deinit(struct nd_tracks *tracks)
{
	if (tracks->by_tid)
		lh_table_free(tracks->by_tid);
	for (ND_EACH(channel, &tracks->channels))
		free(channel->name);
	free(tracks->channels.items);
	nd_names_deinit(&tracks->hosts);
}
