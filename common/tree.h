/* SPDX-License-Identifier: GPL-2.0-only */
/* Walking folders by descriptor. Nothing here follows a symbolic link, so whoever owns a tree
 * cannot lead a privileged caller out of it, even while it walks. */
#pragma once

#include "common/error.h"

#include <stdbool.h>

/* Valid during one call of a visitor. */
struct nd_tree_entry {
	int folder; /* the one that holds it */
	const char *name;
	const char *path;   /* for messages only */
	unsigned char type; /* DT_DIR, DT_LNK, DT_REG... */
	unsigned depth;	    /* 1 at the top */
};

/* A negative result ends the walk, and is its result. */
typedef int nd_tree_visitor(const struct nd_tree_entry *entry, void *context, struct nd_error *err);

/* Visits what `folder` holds, in the order of the names. The visitor may change the folder, and
 * goes deeper by calling nd_tree_descend. */
int nd_tree_list(int folder, const char *path, nd_tree_visitor *visit, void *context,
		 struct nd_error *err);
int nd_tree_descend(const struct nd_tree_entry *entry, nd_tree_visitor *visit, void *context,
		    struct nd_error *err);

/* Whether the entry is on another file system than its folder. */
bool nd_tree_is_mount(const struct nd_tree_entry *entry);

/* Deletes what `folder` holds, except on other file systems. */
int nd_tree_empty(int folder, const char *path, struct nd_error *err);

/* Deletes the folders below `folder` that hold no file. */
void nd_tree_prune(int folder);

/* Deletes the entry, with all that it holds. A visitor that needs no context. */
nd_tree_visitor nd_tree_remove;
