/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading /proc. Any of this can block on another process's memory, so it is for workers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct nd_thread_id {
	pid_t process, thread;
};

struct nd_pids {
	pid_t *items;
	size_t count;
};

struct nd_proc_text {
	char text[4096];
};

struct nd_proc_status {
	uid_t real, effective;
	pid_t tracer;
	uint64_t blocked_signals;
};

/* These return a negative errno on failure. */
int nd_proc_open(struct nd_thread_id id, const char *name);
int nd_proc_read(struct nd_thread_id id, const char *name, struct nd_proc_text *text);
int nd_proc_read_status(struct nd_thread_id id, struct nd_proc_status *status);

/* 1 if its version 2 cgroup is frozen or freezing, or else 0. Version 1 shows as state D. */
int nd_proc_is_frozen(struct nd_thread_id id);

/* Each adds to `pids`, which starts as zeros. Free its items after a failure too. */
int nd_proc_list_processes(struct nd_pids *pids);
int nd_proc_list_threads(pid_t process, struct nd_pids *pids);

/* False in a container, whose /proc lacks the programs outside it. */
bool nd_proc_is_of_whole_machine(void);

/* 1 if the page at `address` is in its page tables, or else 0. */
int nd_proc_has_page(struct nd_thread_id id, uintptr_t address);

/* How many mappings, in any process, have the most shared page of ours that begins at `start`. */
int nd_proc_count_mappers(uintptr_t start);

/* True if that failure means that the thread has exited. */
bool nd_proc_says_gone(int code);

/* Makes room for one more item, by doubling. NULL without memory, and `items` is then unchanged. */
void *nd_grow_by_one(void *items, size_t count, size_t item_size);
