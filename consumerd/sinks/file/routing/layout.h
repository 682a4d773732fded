/* SPDX-License-Identifier: GPL-2.0-only */
/* Where routed stream files lie. The trace's own folder holds an absolute link to each:
 *
 *   DISK/<uid>/<session daemon's UUID>/<session id>/<chunk id>/<domain>/<usual path>
 *
 * <uid> belongs to that user and has mode 0700. <domain> is "ust", "kernel" or "ftrace".
 * Metadata, index and dot-files stay in the trace's folder, but the stream files have a copy of the
 * metadata beside them. A link is made before its target. */
#pragma once

/* Each <domain> folder holds this file, which describes the trace's <domain> folder as it was when
 * the first file was routed. LTTng renames that folder as it rotates, and users may move it.
 *
 *   numadrain-origin 2
 *   <file system's ID> <inode> <owner> <file handle's type> <file handle, if any>
 *   <absolute path, up to the end of the file>
 *
 * The second line is hexadecimal. Version 1 lacks it. */
#define ND_ORIGIN_FILE ".origin"
