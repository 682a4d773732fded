/* SPDX-License-Identifier: GPL-2.0-only */
/* Where routed stream files lie. The trace's own folder holds an absolute link to each:
 *
 *   DISK/<uid>/<session daemon's UUID>/<session id>/<chunk id>/<domain>/<usual path>
 *
 * <uid> belongs to that user and has mode 0700. <domain> is "ust", "kernel" or "ftrace".
 * Metadata and index files stay in the trace's folder. A link is made before its target. */
#pragma once

/* Each <domain> folder holds this file: the header, then, up to the end of the file, the absolute
 * path that the trace's <domain> folder had when the first file was routed. LTTng renames that
 * folder within the session's output as it rotates, and users may move it anywhere. */
#define ND_ORIGIN_FILE ".origin"
#define ND_ORIGIN_HEADER "numadrain-origin 1\n"
