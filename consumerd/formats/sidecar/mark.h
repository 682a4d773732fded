/* SPDX-License-Identifier: GPL-2.0-only */
/* An LTTng stream has the file .NAME.unfinished beside it until it ends (ending.h), so one that is
 * left tells `numadrain recover` of a crash. It holds this header, the chunk's number and a
 * newline, then, up to the end of the file, the session's --shm-path folder, if it has one. */
#pragma once

#define ND_MARK_SUFFIX ".unfinished"
#define ND_MARK_HEADER "numadrain-unfinished 1\n"
