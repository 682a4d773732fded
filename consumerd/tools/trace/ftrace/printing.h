/* SPDX-License-Identifier: GPL-2.0-only */
/* Records as the kernel itself prints them, by libtraceevent. */
#pragma once

#include "consumerd/formats/dat/records.h"
#include "consumerd/tools/trace/ftrace/addresses.h"

struct nd_ftrace_printer;

/* It borrows the symbols. */
struct nd_ftrace_printer *nd_ftrace_printer_new(struct nd_ftrace_machine machine,
						struct nd_addresses *symbols,
						const char *printk_formats);
void nd_ftrace_printer_free(struct nd_ftrace_printer *printer);

/* `name` is SYSTEM:EVENT. False if the library cannot follow its print format. */
bool nd_ftrace_printer_parse(struct nd_ftrace_printer *printer, const char *name,
			     const char *format);

/* The library believes the record, which must have been checked against its format. The caller
 * frees the text. */
char *nd_ftrace_print(struct nd_ftrace_printer *printer, struct nd_ftrace_record record);
