/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/recover/survey/metadata.h"

#include "common/cleanup.h"
#include "consumerd/tools/recover/repair/change.h"
#include "consumerd/tools/trace/input.h"

#include <errno.h>
#include <string.h>

int nd_metadata_read(struct nd_metadata *metadata, int folder, struct nd_error *err)
{
	*metadata = (struct nd_metadata){0};
	if (nd_read_whole_file(folder, ND_METADATA_FILE, &metadata->file, err) < 0 ||
	    nd_ctf_metadata_parse(&metadata->ctf, metadata->file.data, metadata->file.size, err) <
		    0)
		return err->code;
	metadata->text = (struct nd_bytes){metadata->ctf.text, metadata->ctf.length};
	return 0;
}

void nd_metadata_deinit(struct nd_metadata *metadata)
{
	nd_bytes_deinit(&metadata->file);
	nd_ctf_metadata_deinit(&metadata->ctf);
}

static const char *why_unsupported(const struct nd_ctf_metadata *ctf)
{
	if (ctf->form == ND_CTF_NOT_CTF)
		return "its metadata is not CTF";
	if (ctf->layout.kind == ND_LAYOUT_UNSTATED || nd_ctf_layout_is_native(&ctf->layout))
		return NULL;
	if (ctf->layout.kind == ND_LAYOUT_LTTNG)
		return "it is not in this machine's byte order";
	return "its packets are not laid out as those of LTTng 2.8 to 2.16";
}

int nd_metadata_check_kind(const struct nd_metadata *metadata, struct nd_error *err)
{
	const char *reason = why_unsupported(&metadata->ctf);

	return reason ? nd_reject(err, -EPROTO, "left alone, as %s", reason) : 0;
}

const struct nd_bytes *nd_metadata_longest_text(const struct nd_metadata *own,
						const struct nd_crashed_folder *folder)
{
	const struct nd_crashed_trace *trace = folder->trace;

	if (!trace || (nd_is_closed(folder) && own->ctf.is_whole) ||
	    trace->text.size <= own->text.size ||
	    !nd_bytes_start_with(&trace->text, own->text.data, own->text.size))
		return &own->text;
	return &trace->text;
}

/* Whole packets stay where they are, as a collector's checkpoint may count them. Returns the length
 * of their text. */
static size_t keep_packets(struct nd_bytes *file, const struct nd_metadata *own,
			   const struct nd_bytes *text)
{
	size_t kept = 0;

	while (file->size < own->ctf.written_size) {
		const char *packet = own->file.data + file->size;
		struct nd_ctf_text part;
		size_t size = nd_ctf_metadata_unpack(packet, own->file.size - file->size, &part);
		size_t length = (size_t)(part.end - part.at);

		if (length > text->size - kept || memcmp(part.at, text->data + kept, length) != 0)
			break;
		nd_bytes_append(file, packet, size);
		kept += length;
	}
	return kept;
}

/* A file keeps its form. One that has lost that too gets packets, unless CTF 2 forbids them. */
static bool is_plain(const struct nd_metadata *own, const struct nd_bytes *text)
{
	return (own->ctf.form == ND_CTF_1 && !own->ctf.is_packed) ||
	       nd_ctf_syntax_of(nd_ctf_text(text->data, text->size)) == &nd_ctf_2_syntax;
}

static int rewrite(const struct nd_repair_ctx *ctx, const struct nd_metadata *own,
		   const struct nd_bytes *text, struct nd_error *err)
{
	const size_t header = sizeof(struct nd_metadata_header);
	ND_CLEANUP(nd_bytes_deinit) struct nd_bytes file = {0};

	if (is_plain(own, text))
		return nd_change_replace(ctx, ctx->fd, ND_METADATA_FILE, text, err);
	for (size_t done = keep_packets(&file, own, text), step; done < text->size; done += step) {
		char packet[ND_PACKET_ALIGNMENT];

		step = MIN(text->size - done, sizeof(packet) - header);
		memcpy(packet + header, text->data + done, step);
		nd_ctf_metadata_pack(packet, sizeof(packet), step, ctx->folder->trace->uuid);
		nd_bytes_append(&file, packet, sizeof(packet));
	}
	return nd_change_replace(ctx, ctx->fd, ND_METADATA_FILE, &file, err);
}

int nd_metadata_repair(const struct nd_repair_ctx *ctx, const struct nd_metadata *own,
		       const struct nd_bytes *text, struct nd_error *err)
{
	const struct nd_bytes written = {own->file.data, own->ctf.written_size};
	const char *done;
	int r;

	if (text->size > own->text.size) {
		r = rewrite(ctx, own, text, err);
		done = "completed it from another copy";
	} else if (own->ctf.is_whole || !own->file.data) {
		return 0;
	} else if (nd_may_resume(&ctx->resumable)) { /* the collector adds the rest */
		if (written.size == own->file.size)
			return 0;
		r = nd_change_replace(ctx, ctx->fd, ND_METADATA_FILE, &written, err);
		done = own->ctf.is_packed ? "trimmed it to its last whole packet"
					  : "trimmed it to its text";
	} else if ((own->ctf.form == ND_CTF_1 && own->ctf.description.has_uuid) ||
		   own->ctf.layout.kind == ND_LAYOUT_LTTNG) {
		r = rewrite(ctx, own, text, err);
		done = "trimmed it to its last whole declaration";
	} else { /* readers refuse every trace under a path for one such file */
		r = nd_change_remove(ctx, ctx->fd, ND_METADATA_FILE, err);
		done = "set it aside, as it describes nothing";
	}
	if (r < 0)
		return r;

	ND_CLEANUP(nd_freep) char *path = nd_path_join(ctx->folder->path, ND_METADATA_FILE);
	nd_recovery_report(ctx->recovery, path, "%s", done);
	return 0;
}
