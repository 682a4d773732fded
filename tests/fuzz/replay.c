/* SPDX-License-Identifier: GPL-2.0-only */
/* Stands in for libFuzzer: gives a target each file in a folder, once. */
#include "common/cleanup.h"
#include "common/file.h"
#include "common/tree.h"
#include "tests/fuzz/target.h"

#include <fcntl.h>
#include <stdio.h>

static int replay(const struct nd_tree_entry *entry, void *count, struct nd_error *err)
{
	uint64_t size;
	ND_CLEANUP(nd_closep)
	int fd = nd_file_open_regular(entry->folder, entry->name, O_RDONLY, &size, err);

	if (fd < 0)
		return fd;

	/* With no byte to spare, so that ASan sees a read past the end. */
	ND_CLEANUP(nd_freep) uint8_t *bytes = malloc(size);
	require(bytes);
	if (nd_file_read_at(fd, bytes, size, 0, err) < 0)
		return nd_wrap(err, "%s", entry->path);
	fprintf(stderr, "%s\n", entry->name);
	LLVMFuzzerTestOneInput(bytes, size);
	++*(unsigned *)count;
	return 0;
}

int main(int argc, char **argv)
{
	ND_CLEANUP(nd_closep) int folder = argc == 2 ? open(argv[1], O_RDONLY | O_DIRECTORY) : -1;
	struct nd_error err;
	unsigned count = 0;

	if (folder < 0)
		fprintf(stderr, "Usage: %s FOLDER-OF-INPUTS\n", argv[0]);
	else if (nd_tree_list(folder, argv[1], replay, &count, &err) < 0)
		fprintf(stderr, "%s\n", err.text);
	else if (count == 0)
		fprintf(stderr, "%s holds no inputs\n", argv[1]);
	else
		return EXIT_SUCCESS;
	return EXIT_FAILURE;
}
