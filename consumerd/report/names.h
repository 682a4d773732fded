/* SPDX-License-Identifier: GPL-2.0-only */
/* Only the names of files tell a channel's name. */
#pragma once

#include "consumerd/report/report.h"

/* If the file is called ".CHANNEL_CPU.journal", fills it in as that journal. */
bool nd_name_journal(struct nd_report_file *file);

/* Sets the channel of one folder's stream files, and reorders them. */
void nd_name_channels(struct nd_report_file *files, size_t count);
