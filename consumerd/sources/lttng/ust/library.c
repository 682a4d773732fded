/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/sources/lttng/ust/library.h"

#include "consumerd/sources/lttng/wire/dialect.h"

#include <errno.h>
#include <lttng/ust-ctl.h>

int nd_ust_library_check(struct nd_error *err)
{
#if ND_LTTNG_MINOR >= 14
	uint32_t major, minor, patch;

	lttng_ust_ctl_get_version(&major, &minor, &patch);
	for (const struct nd_dialect *each = nd_dialects; each < nd_dialects + ND_DIALECT_COUNT;
	     each++)
		if (nd_dialect_covers(each, 2, ND_LTTNG_MINOR) &&
		    !nd_dialect_covers(each, major, minor))
			return nd_reject(
				err, -EPROTO,
				"liblttng-ust-ctl is version %u.%u.%u, and this numadrain was built for LTTng %s",
				major, minor, patch, each->name);
#endif
	return 0;
}

const struct nd_ust_version *nd_ust_library_ring_version(void)
{
	return &nd_ust_versions[ND_LTTNG_MINOR >= 15];
}

void nd_ust_library_complete(struct lttng_ust_ctl_consumer_channel_attr *attributes, bool on_demand)
{
#if ND_LTTNG_MINOR >= 15
	attributes->owner_id = ND_UST_OUR_OWNER_ID;
	attributes->preallocate_backing = !on_demand;
#endif
}

void nd_ust_library_fix_up(struct lttng_ust_ctl_consumer_stream *stream, uint64_t from, uint64_t to,
			   uint32_t *dead,
			   size_t count) /* NOLINT(readability-non-const-parameter) */
{
#if ND_LTTNG_MINOR >= 15
	lttng_ust_ctl_fixup_stalled_stream(stream, from, to, dead, (uint32_t)count);
#endif
}

/* Only the spare sub-buffer can be emptied safely. The packet's slot gets it, once it is empty. */
bool nd_ust_library_reclaim(struct lttng_ust_ctl_consumer_stream *stream, uint64_t position)
{
#if ND_LTTNG_MINOR >= 15
	lttng_ust_ctl_reclaim_reader_subbuf(stream);
	return lttng_ust_ctl_try_exchange_subbuf(stream, position) == 0 &&
	       lttng_ust_ctl_reclaim_reader_subbuf(stream) == 0;
#else
	return false;
#endif
}

uint64_t nd_ust_library_time_ago(struct lttng_ust_ctl_consumer_stream *stream, uint64_t age)
{
#if ND_LTTNG_MINOR >= 15
	uint64_t now;

	if (lttng_ust_ctl_get_current_timestamp(stream, &now) < 0)
		return 0;

	uint64_t then = now;
	if (lttng_ust_ctl_timestamp_add(stream, &then, -(int64_t)age) == 0 && then <= now)
		return then;
#endif
	return 0;
}
