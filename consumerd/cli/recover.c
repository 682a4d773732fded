/* SPDX-License-Identifier: GPL-2.0-only */
/* numadrain recover: makes what a crash left readable. */
#include "common/cleanup.h"
#include "common/log.h"
#include "consumerd/cli/commands.h"
#include "consumerd/formats/dat/names.h"
#include "consumerd/sinks/file/home.h"
#include "consumerd/tools/recover/recovery.h"
#include "consumerd/tools/trace/input.h"
#include "consumerd/tools/trace/words.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static const char help[] =
	"Usage: numadrain recover [--dry-run] [--shm-path PATH] [--final] DIR\n\n"
	"Makes the traces under DIR readable after a kill or a power cut, and joins to them what is\n"
	"still in their --shm-path rings. It is safe to interrupt and to repeat. It changes a\n"
	"trace only on evidence of a crash, and keeps what it replaces in the trace's .set-aside.\n\n"
	"  --dry-run        say what would be done, and change nothing\n"
	"  --shm-path PATH  where the rings are, if the trace does not say or they have moved\n"
	"  --final          finish a collector's open ftrace chunks, instead of copying them;\n"
	"                   whatever their sender still has for them will be dropped\n";

static int print_summary(const struct nd_recovery *recovery)
{
	if (recovery->faults > 0) {
		nd_log_error("%s is not all checked and repaired, for the reasons above",
			     recovery->path);
		return ND_EXIT_FAILED;
	}
	if (recovery->traces == 0) {
		nd_log_error("%s holds no trace", recovery->path);
		return ND_EXIT_FAILED;
	}
	printf("checked %s: %s%s\n", nd_say_amount(recovery->traces, "trace folder").text,
	       recovery->repairs ? nd_say_amount(recovery->repairs, "repair").text
				 : "nothing to repair",
	       recovery->dry_run && recovery->repairs ? " to make; nothing was changed" : "");
	return ND_EXIT_DONE;
}

/* Other commands name an ftrace recording by its work folder. */
static const char *tidy_path(char *path)
{
	for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
		path[length - 1] = '\0';

	ND_CLEANUP(nd_freep) char *description = nd_path_join(path, ND_DAT_DESCRIPTION);
	if (fnmatch("?(*/)" ND_DAT_WORK_FOLDER, path, FNM_EXTMATCH) == 0 &&
	    access(description, F_OK) == 0)
		return dirname(path);
	return path;
}

static int recover(struct nd_recovery *recovery, const char *path)
{
	if (recovery->shm_path && access(recovery->shm_path, F_OK) < 0) {
		nd_log_error("opening %s: %m", recovery->shm_path);
		return ND_EXIT_FAILED;
	}
	if (recovery->shm_path && access(path, F_OK) < 0) { /* the rings are all that is left */
		if (recovery->dry_run) {
			nd_recovery_report(recovery, path, "made it from the rings in %s",
					   recovery->shm_path);
			return ND_EXIT_DONE;
		}
		mkdir(path, ND_TRACE_FOLDER_MODE);
	}

	ND_CLEANUP(nd_closep) int top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (top < 0) {
		nd_log_error("opening %s: %m", path);
		return ND_EXIT_FAILED;
	}
	recovery->top = top;
	recovery->path = path;
	signal(SIGXFSZ, SIG_IGN);
	nd_recover_tree(recovery);
	return print_summary(recovery);
}

int nd_command_recover(int argc, char **argv)
{
	struct nd_recovery recovery = {0};
	const struct nd_option known[] = {
		{"dry-run", .flag = &recovery.dry_run},
		{"shm-path", .text = &recovery.shm_path},
		{"final", .flag = &recovery.final},
		{0},
	};
	int status = nd_usage_parse(known, help, NULL, argc, argv);
	struct nd_error err;

	if (status != ND_GO_ON)
		return status;
	if (argc - optind == 1)
		return recover(&recovery, tidy_path(argv[optind]));
	nd_reject(&err, -EINVAL, "recover takes one folder");
	return nd_usage_fail("recover", &err);
}
