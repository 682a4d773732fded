/* SPDX-License-Identifier: GPL-2.0-only */
/* What the process has and must give back, counted without a sanitizer's help.
 *
 * Threads: any. */
#pragma once

struct holdings {
	long blocks, mapped_pages, descriptors, threads;
	long bad_closes; /* of descriptors that were not open */
};

struct holdings holdings_count(void);

/* For the wrappers. A block is anything known by its address; NULL and unknown ones are ignored. */
void *holdings_add_block(void *block);
void holdings_remove_block(const void *block);
void holdings_add_pages(long count);
void holdings_add_threads(long count);
void holdings_add_bad_close(void);
