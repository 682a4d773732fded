/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/tools/record/sessiond.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "common/log.h"
#include "consumerd/engine/placement/sysfs.h"
#include "consumerd/service/drop_in.h"
#include "consumerd/sources/lttng/wire/dialect.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <lttng/lttng.h>
#include <lttng/ust-ctl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Where, below its LTTNG_HOME, a program looks for a session daemon. */
#define APPLICATION_SOCKET ND_HOME_RUN_FOLDER "/" LTTNG_UST_SOCK_FILENAME

enum {
	EXIT_NOT_RUN = 127,
	MAX_DESCRIPTORS = 65535, /* as it starts, the daemon closes each possible one in turn */
};

/* liblttng-ctl would send a member of the tracing group to root's daemon as soon as that starts. No
 * group can have a colon in its name. Root's daemon wants a group that exists. */
static const char *tracing_group(void)
{
	return getuid() == 0 ? "root" : "numadrain:none";
}

static int isolate_root(const struct nd_home *home, struct nd_error *err)
{
	int r = nd_isolate(home, err);

	if (r != -EPERM)
		return r;
	/* As in most containers. The daemon's own lock settles a race for /run/lttng. */
	if (lttng_session_daemon_alive() == 1)
		return nd_wrap(
			err,
			"root's lttng-sessiond is running; stop it, or record as another user");
	nd_log_warning("%s: root cannot start another lttng-sessiond during this recording",
		       err->text);
	return 0;
}

/* The home is new, so a daemon that answers is root's, and we are in the tracing group. Ours would
 * then refuse to start, whatever its --group. */
static int isolate_user(const struct nd_home *home, struct nd_error *err)
{
	if (lttng_session_daemon_alive() == 1 && nd_isolate(home, err) < 0)
		return nd_wrap(err,
			       "root's lttng-sessiond is running and you are in the tracing group; "
			       "stop it, or record as root");
	return 0;
}

/* From LTTng 2.14 no namespace is needed. */
static int name_run_folder(const struct nd_home *home, struct nd_error *err)
{
	static const char *const variables[] = {"LTTNG_RUNDIR", "LTTNG_UST_CTL_PATH"};

	for (size_t i = 0; i < ND_ARRAY_SIZE(variables); i++)
		if (setenv(variables[i], nd_home_path(home, ND_HOME_RUN_FOLDER).text, 1) < 0)
			return nd_fail(err, -errno, "setting the environment");
	return 0;
}

static int isolate_from_other_daemons(const struct nd_home *home, struct nd_error *err)
{
	if ((nd_dialect->has_run_folder_variables ? name_run_folder(home, err)
	     : getuid() == 0			  ? isolate_root(home, err)
						  : isolate_user(home, err)) < 0)
		return err->code;
	if (lttng_set_tracing_group(tracing_group()) < 0)
		return nd_fail(err, -ENOMEM, "setting the tracing group");
	return 0;
}

static int choose_consumer(const char *config, struct nd_error *err)
{
	char self[PATH_MAX], absolute[PATH_MAX];

	/* The daemon would wait for ever for a consumer that it cannot run. */
	if (!realpath("/proc/self/exe", self) || access(self, X_OK) < 0)
		return nd_fail(err, -errno, "finding this program's own file");
	if (config && !realpath(config, absolute))
		return nd_fail(err, -errno, "finding %s", config);
	if (setenv("LTTNG_CONSUMERD64_BIN", self, 1) < 0 ||
	    (config && setenv("NUMADRAIN_CONFIG", absolute, 1) < 0))
		return nd_fail(err, -errno, "setting the environment");
	return 0;
}

/* LTTng has ten ports for agents, which the machine's own daemons need. Without a free one, it
 * looks among those. */
static bool find_free_port(char *text, size_t size)
{
	struct sockaddr_in address = {.sin_family = AF_INET,
				      .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	ND_CLEANUP(nd_closep) int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (bind(probe, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    getsockname(probe, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) < 0)
		return false;
	snprintf(text, size, "--agent-tcp-port=%u", ntohs(address.sin_port));
	return true;
}

static _Noreturn void become_sessiond(const struct nd_home *home, bool is_private, int log,
				      pid_t parent)
{
	const struct nd_home_path empty = nd_home_path(home, ND_HOME_EMPTY_FOLDER);
	const struct nd_home_path socket = nd_home_path(home, APPLICATION_SOCKET);
	char port[32];
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGTERM, SIG_DFL);
	if (is_private)
		prctl(PR_SET_PDEATHSIG, SIGTERM);
	else
		setsid(); /* it may have to outlive us */
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	unsetenv("LTTNG_UST_ALLOW_BLOCKING"); /* from 2.14 it refuses to start with that */
	nd_allow_open_files(MAX_DESCRIPTORS);
	dup2(log, STDOUT_FILENO);
	dup2(log, STDERR_FILENO);
	dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
	closefrom(STDERR_FILENO + 1);

	/* The usual daemon's arguments end at the first NULL. */
	execlp("lttng-sessiond", "lttng-sessiond", "--sig-parent", "--no-kernel", "--load",
	       empty.text, is_private ? "--group" : NULL, tracing_group(), "--apps-sock",
	       socket.text, find_free_port(port, sizeof(port)) ? port : NULL, NULL);
	_exit(EXIT_NOT_RUN);
}

static int await_readiness(pid_t sessiond, const sigset_t *signals, struct nd_error *err)
{
	siginfo_t info;
	int status;

	while (waitpid(sessiond, &status, WNOHANG) != sessiond)
		if (sigwaitinfo(signals, &info) == SIGUSR1 && info.si_pid == sessiond)
			return 0;
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_RUN)
		return nd_reject(
			err, -ENOENT,
			"cannot run lttng-sessiond; is lttng-tools installed, and in PATH?");
	return nd_reject(err, -ECHILD, "lttng-sessiond ended as it started");
}

int nd_sessiond_prepare(const struct nd_home *home, const char *config, struct nd_error *err)
{
	if (setenv("LTTNG_HOME", home->path, 1) < 0)
		return nd_fail(err, -errno, "setting the environment");
	return choose_consumer(config, err) ?: isolate_from_other_daemons(home, err);
}

static pid_t start(const struct nd_home *home, bool is_private, int log, struct nd_error *err)
{
	pid_t self = getpid();
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	pid_t sessiond = fork();
	if (sessiond < 0)
		return nd_fail(err, -errno, "starting lttng-sessiond");
	if (sessiond == 0)
		become_sessiond(home, is_private, log, self);
	return await_readiness(sessiond, &signals, err) < 0 ? err->code : sessiond;
}

/* Root's daemon tells its port in a /run that the command does not see. */
static void publish_agent_port(const struct nd_home *home)
{
	ND_CLEANUP(nd_freep) char *port = nd_sysfs_read("/var/run/lttng/agent.port");
	FILE *copy = port ? fopen(nd_home_path(home, ND_HOME_RUN_FOLDER "/agent.port").text, "wxe")
			  : NULL;

	if (!copy)
		return;
	fchmod(fileno(copy), 0644);
	fprintf(copy, "%s\n", port);
	fclose(copy);
}

pid_t nd_sessiond_start(const struct nd_home *home, const char *engine, int log,
			struct nd_error *err)
{
	if (setenv(ND_PRIVATE_VARIABLE, *engine ? engine : "1", 1) < 0)
		return nd_fail(err, -errno, "setting the environment");

	const pid_t sessiond = start(home, true, log, err);
	if (sessiond > 0 && getuid() == 0)
		publish_agent_port(home);
	return sessiond;
}

pid_t nd_sessiond_join_usual(const struct nd_home *home, const char *config, int log,
			     struct nd_error *err)
{
	if (lttng_session_daemon_alive() == 1)
		return 0;
	return choose_consumer(config, err) ?: start(home, false, log, err);
}

void nd_sessiond_leave_usual(pid_t sessiond)
{
	ND_CLEANUP(nd_freep) struct lttng_session *sessions = NULL;

	if (lttng_list_sessions(&sessions) > 0)
		nd_log_info(
			"lttng-sessiond %d, which was started for this recording, now has other sessions and stays",
			sessiond);
	else
		nd_sessiond_stop(sessiond);
}

void nd_sessiond_stop(pid_t sessiond)
{
	kill(sessiond, SIGTERM);
	waitpid(sessiond, NULL, 0);
}
