/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/units.h"
#include "consumerd/tools/report/output.h"
#include "consumerd/tools/report/report.h"
#include "consumerd/tools/report/words.h"

#include <inttypes.h>

static void write_basis(const struct nd_channel_advice *advice, FILE *out)
{
	fprintf(out, "  About %s found no room, going by %s.\n",
		nd_size_format(advice->lost_bytes).text,
		advice->lost_bytes_by_rate ? "the rate before each gap"
					   : "the size of what was stored");
	fprintf(out, "  Each CPU's ring %s %s (%" PRIu64 " x %s)%s.\n",
		advice->count_assumed ? "is assumed to have been" : "was",
		nd_size_format(nd_ring_bytes(advice->recorded)).text, advice->recorded.subbuf_count,
		nd_size_format(advice->recorded.subbuf_size).text,
		advice->count_assumed ? "; if not, give report --num-subbuf" : "");
}

static void write_ring(const struct nd_report_channel *channel, struct nd_ring_shape ring,
		       FILE *out)
{
	bool same = nd_ring_bytes(ring) == nd_ring_bytes(channel->advice.recorded);

	fprintf(out, "%s ring of %s:\n    %s\n", same ? "the same" : "a",
		nd_size_format(nd_ring_bytes(ring)).text, nd_say_command(channel, ring).text);
}

static void write_sizes(const struct nd_report_channel *channel,
			const struct nd_reserve_advice *reserve, FILE *out)
{
	const struct nd_channel_advice *advice = &channel->advice;

	write_basis(advice, out);
	if (advice->outgrown_at > 0 && nd_has_seconds(channel))
		fprintf(out,
			"  That is too small for %s/s: it was drained, but filled again and again.\n",
			nd_size_format((uint64_t)MIN(advice->outgrown_at, 0x1p63)).text);
	fputs("  To lose nothing, this load needs ", out);
	if (advice->cause_unknown) {
		write_ring(channel, advice->without_reserve, out);
		if (nd_ring_bytes(advice->with_reserve) >= nd_ring_bytes(advice->without_reserve) ||
		    advice->outgrown_at > 0)
			return;
		fputs("  Or, if a slow disk was the cause, ", out);
	}
	write_ring(channel, advice->with_reserve, out);
	if (reserve->recorded && reserve->advised == reserve->had)
		fprintf(out, "  The reserve of %s can stay as it is.\n",
			nd_size_format(reserve->had).text);
	else
		fprintf(out, "  and a %sreserve, in numadrain's configuration:\n    %s\n",
			reserve->had > 0 && reserve->recorded ? "larger " : "",
			nd_say_reserve(reserve->advised).text);
}

void nd_channel_write_advice(const struct nd_report_channel *channel,
			     const struct nd_reserve_advice *reserve, FILE *out)
{
	static const char *const remedies[ND_CAUSE_UNKNOWN] = {
		[ND_CAUSE_DISK_FULL] =
			"No size makes up for a full disk: free space, or rotate the trace away.",
		[ND_CAUSE_IO_ERROR] =
			"No size makes up for I/O errors: check the disk, and list a second one in `disks`.",
		[ND_CAUSE_SPOOL_FULL] =
			"The collector was away or behind for too long: raise relay.spool.limit.",
		[ND_CAUSE_RELAY_FAILED] =
			"No size makes up for packets that never arrived: the sender's log has the reason.",
		[ND_CAUSE_KILLED_WRITER] =
			"No size makes up for a killed writer. Other tools count each cut packet as one event.",
		[ND_CAUSE_DAMAGED_RING] =
			"No size makes up for a program that damages its ring; --buffers-pid spares the others.",
		[ND_CAUSE_SWITCHED_OFF] =
			"No size makes up for another program, such as `trace-cmd reset -a`, switching ftrace off.",
		[ND_CAUSE_RESTART] =
			"numadrain was away for longer than the rings lasted; `numadrain restart` is quicker.",
		[ND_CAUSE_CRASH] =
			"No size makes up for a crash; the rings of a session with --shm-path outlast one.",
	};

	if (channel->advice.lost_bytes > 0 && channel->folder->foreign)
		fprintf(out,
			"  About %s found no room. The file does not say how large the rings were; enlarge\n"
			"  them with trace-cmd's -b, or numadrain's --buffer.\n",
			nd_size_format(channel->advice.lost_bytes).text);
	else if (channel->advice.lost_bytes > 0)
		write_sizes(channel, reserve, out);
	if (channel->advice.overloaded)
		fputs("  The loss went on for most of the recording, so a longer one needs a faster disk.\n",
		      out);
	if (channel->advice.oversized_events)
		fprintf(out,
			"  Some events were lost before the ring could be full: they were probably larger than\n"
			"  a sub-buffer. Their size is not recorded; raise --subbuf-size until they fit.\n");
	for (enum nd_cause cause = 0; cause < ND_CAUSE_UNKNOWN; cause++)
		if (remedies[cause] && nd_has_loss(channel->lost_by_cause[cause]))
			fprintf(out, "  %s\n", remedies[cause]);
}
