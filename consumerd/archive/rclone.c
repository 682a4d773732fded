/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/rclone.h"

#include "common/child.h"
#include "common/cleanup.h"
#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
	MAX_ARGUMENTS = 48,
	OUTPUT_BLOCK = 65536,
};

/* posix_spawn has no parent-death signal, and a fork would make every drain thread fault on its
 * pages. */
static const char *const launcher[] = {"setpriv", "--pdeathsig=KILL", "--", "rclone", NULL};

static const char *const common_options[] = {
	"--ask-password=false", "--retries=1", "--low-level-retries=3",
	"--log-format=",	"--stats=0",   NULL,
};

/* Variables that would choose other files, rename them, weaken a check, or change or divert the
 * output that we read. By the last two, rclone decides to log to systemd. */
static const char *const withheld[] = {
	"RCLONE_@(EXCLUDE|INCLUDE|FILTER|FILES_FROM|HASH_FILTER|MAX_DELETE|DELETE_)*",
	"RCLONE_@(@(MIN|MAX)_@(AGE|SIZE)|MAX_DEPTH|METADATA_@(EXCLUDE|INCLUDE|FILTER)*)",
	"RCLONE_?(LOCAL_)@(?(SKIP_|ZERO_SIZE_)LINKS|ONE_FILE_SYSTEM|ENCODING)",
	"RCLONE_@(NAME_TRANSFORM|?(PARTIAL_)SUFFIX|BACKUP_DIR|@(COMPARE|COPY|NO_CHECK)_DEST)",
	"RCLONE_@(DRY_RUN|INTERACTIVE|ERROR_ON_NO_TRANSFER|UPDATE|IMMUTABLE)",
	"RCLONE_@(SIZE_ONLY|IGNORE_*|CHECKFILE|MATCH|DIFFER|MISSING_ON_*|ERROR|COMBINED)",
	"RCLONE_@(HEAD|TAIL|OFFSET|COUNT|DISCARD|SEPARATOR)",
	"RCLONE_@(LOG_|SYSLOG|USE_JSON_LOG|QUIET|VERBOSE|PROGRESS|STATS|DUMP|COLOR)*",
	"@(JOURNAL_STREAM|INVOCATION_ID)",
};

static bool is_withheld(const char *setting)
{
	const char *name = strndupa(setting, MIN(strcspn(setting, "="), NAME_MAX));

	for (size_t i = 0; i < ND_ARRAY_SIZE(withheld); i++)
		if (fnmatch(withheld[i], name, FNM_EXTMATCH) == 0)
			return true;
	return false;
}

/* The caller frees the list, but not its strings. NULL without memory. */
static char **list_environment(void)
{
	size_t count = 0, kept = 0;

	while (environ[count])
		count++;

	char **list = calloc(count + 1, sizeof(*list));
	for (size_t i = 0; list && i < count; i++)
		if (!is_withheld(environ[i]))
			list[kept++] = environ[i];
	return list;
}

static const char **append(const char **next, const char *const *words)
{
	while (*words)
		*next++ = *words++;
	return next;
}

static void list_arguments(const struct nd_rclone *rclone, const struct nd_rclone_call *call,
			   const char **next)
{
	next = append(append(append(next, launcher), call->words), common_options);
	if (*rclone->config)
		next = append(next, (const char *[]){"--config", rclone->config, NULL});
	*next++ = "--";
	*next++ = call->source;
	*next++ = call->destination;
	*next = NULL;
}

/* The descriptors are in ascending order, so no dup2 overwrites a later one. Returns an errno. */
static int arrange_descriptors(posix_spawn_file_actions_t *actions,
			       const struct nd_rclone_call *call, int output, int log)
{
	int next = ND_RCLONE_FIRST_FILE;
	int r = posix_spawn_file_actions_adddup2(actions, output, STDOUT_FILENO);

	r = r ?: posix_spawn_file_actions_adddup2(actions, log, STDERR_FILENO);
	for (size_t i = 0; i < call->file_count; i++)
		r = r ?: posix_spawn_file_actions_adddup2(actions, call->files[i], next++);
	r = r ?: posix_spawn_file_actions_addclosefrom_np(actions, next);
	return r
		       ?: posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null",
							   O_RDONLY, 0);
}

static pid_t spawn(const struct nd_rclone *rclone, const struct nd_rclone_call *call, int output,
		   int log, struct nd_error *err)
{
	ND_CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
	ND_CLEANUP(posix_spawnattr_destroy) posix_spawnattr_t attributes;
	ND_CLEANUP(nd_freep) char **environment = list_environment();
	const char *arguments[MAX_ARGUMENTS];
	sigset_t none, all;
	pid_t child = 0;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						      POSIX_SPAWN_SETPGROUP);
	posix_spawn_file_actions_init(&actions);
	list_arguments(rclone, call, arguments);

	int r = environment ? arrange_descriptors(&actions, call, output, log) : ENOMEM;
	r = r
		    ?: posix_spawnp(&child, *launcher, &actions, &attributes, (char **)arguments,
				    environment);
	if (r != 0)
		return nd_fail(err, -r, "starting rclone through %s", *launcher);
	nd_child_offer_to_oom_killer(child);
	return child;
}

static int relay_output(const struct nd_rclone *rclone, const struct nd_rclone_call *call,
			int output, struct nd_error *err)
{
	struct pollfd watched[] = {{.fd = rclone->cancel, .events = POLLIN},
				   {.fd = output, .events = POLLIN}};
	char block[OUTPUT_BLOCK];

	for (;;) {
		if (TEMP_FAILURE_RETRY(poll(watched, ND_ARRAY_SIZE(watched), -1)) < 0)
			return nd_fail(err, -errno, "waiting for rclone");
		if (watched[0].revents)
			return nd_fail(err, -ECANCELED, "running rclone");

		ssize_t size = TEMP_FAILURE_RETRY(read(output, block, sizeof(block)));
		if (size <= 0)
			return size < 0 ? nd_fail(err, -errno, "reading from rclone") : 0;
		if (call->take_output &&
		    call->take_output(call->context, block, (size_t)size, err) < 0)
			return err->code;
	}
}

/* The first error is the cause, and later ones sum up. A fatal one has no label, and comes last.
 * The S3 library continues an error on further lines. */
static void read_log(FILE *log, struct nd_rclone_call *call, struct nd_error *reason)
{
	static const char label[] = "ERROR : ", continuation[] = "caused by: ";
	ND_CLEANUP(nd_freep) char *line = NULL;
	bool found = false, in_reason = false, saw_summary = false, lacked_hashes = false;
	size_t size = 0;

	rewind(log);
	while (getline(&line, &size, log) > 0) {
		const char *labelled = strstr(line, label);
		size_t used = strlen(reason->text);

		line[strcspn(line, "\n")] = '\0';
		saw_summary |= strstr(line, " matching files") != NULL;
		lacked_hashes |= strstr(line, "hashes could not be checked") ||
				 strstr(line, "No common hash found");
		if (nd_starts_with(line, continuation)) {
			if (in_reason)
				snprintf(reason->text + used, sizeof(reason->text) - used, ": %s",
					 line + strlen(continuation));
		} else if (*line && *line != '\t') {
			in_reason = !found;
			found |= labelled != NULL;
			if (in_reason)
				nd_reject(reason, -EREMOTEIO, "%s",
					  labelled ? labelled + strlen(label) : line);
		}
	}
	call->compared_hashes = saw_summary && !lacked_hashes;
}

static void fclosep(FILE **file)
{
	if (*file)
		fclose(*file);
}

int nd_rclone_run(const struct nd_rclone *rclone, struct nd_rclone_call *call, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int log_file = memfd_create("rclone-log", MFD_CLOEXEC);
	ND_CLEANUP(fclosep) FILE *log = log_file < 0 ? NULL : fdopen(log_file, "r");
	int ends[2], status = -1;

	if (log)
		log_file = -1;
	if (!log || pipe2(ends, O_CLOEXEC) < 0)
		return nd_fail(err, -errno, "preparing to run rclone");

	ND_CLEANUP(nd_closep) int output = ends[0];
	pid_t child = spawn(rclone, call, ends[1], fileno(log), err);
	close(ends[1]);
	if (child < 0)
		return child;

	int r = relay_output(rclone, call, output, err);
	if (r < 0)
		killpg(child, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	if (r < 0)
		return r;

	nd_reject(err, -EREMOTEIO, "it failed without a word");
	read_log(log, call, err);
	if (WIFSIGNALED(status))
		nd_reject(err, -EREMOTEIO, "it was ended by signal %d", WTERMSIG(status));
	return status == 0 ? 0 : nd_wrap(err, "rclone %s", call->words[0]);
}

int nd_rclone_collect(void *context, const char *bytes, size_t size, struct nd_error *err)
{
	struct nd_rclone_output *output = context;
	char *text = realloc(output->text, output->size + size + 1);

	if (!text)
		return nd_fail(err, -ENOMEM, "reading from rclone");
	*(char *)mempcpy(text + output->size, bytes, size) = '\0';
	output->text = text;
	output->size += size;
	return 0;
}

static bool is_in_path(const char *program)
{
	ND_CLEANUP(nd_freep) char *folders = strdup(getenv("PATH") ?: "/bin:/usr/bin");
	char *rest = folders, path[PATH_MAX];

	for (const char *folder; (folder = strsep(&rest, ":"));) {
		snprintf(path, sizeof(path), "%s/%s", *folder ? folder : ".", program);
		if (access(path, X_OK) == 0)
			return true;
	}
	return false;
}

int nd_rclone_probe(const struct nd_rclone *rclone, struct nd_error *err)
{
	if (!is_in_path("rclone"))
		return nd_reject(err, -ENOENT, "cannot find rclone; is it installed, and in PATH?");
	if (!is_in_path(*launcher))
		return nd_reject(err, -ENOENT, "cannot find util-linux's %s in PATH", *launcher);
	/* rclone would go on without the file. */
	if (*rclone->config && access(rclone->config, R_OK) < 0)
		return nd_fail(err, -errno, "reading rclone_config %s", rclone->config);
	return 0;
}
