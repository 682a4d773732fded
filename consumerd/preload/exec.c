/* SPDX-License-Identifier: GPL-2.0-only */
/* Preloaded into the command of `record`. A program finds the recording's session daemon through
 * its environment, so one that is started with a new environment, as by `env -i`, would go
 * unrecorded without a word. Such a program gets the recording's variables back.
 *
 * The exec calls can follow a vfork, so they allocate only on the stack. */
#include "consumerd/preload/sudo.h"

#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	HOME,
	APP_PATH,
	TIMEOUT,
	CONTROL,
	FIRE,
	PRELOAD, /* AddressSanitizer takes this only together with the next */
	SANITIZER,
	VARIABLE_COUNT
};

static const char *const names[VARIABLE_COUNT] = {
	[HOME] = "LTTNG_HOME=",
	[APP_PATH] = "LTTNG_UST_APP_PATH=",
	[TIMEOUT] = "LTTNG_UST_REGISTER_TIMEOUT=",
	[CONTROL] = "NUMADRAIN_CONTROL=",
	[FIRE] = "NUMADRAIN_FIRE=",
	[PRELOAD] = "LD_PRELOAD=",
	[SANITIZER] = "ASAN_OPTIONS=",
};

/* Whole entries, or NULL. They are copies, as some servers write their title over the originals. */
static char *entries[VARIABLE_COUNT];

static struct {
	typeof(execve) *execve;
	typeof(execveat) *execveat;
	typeof(execvpe) *execvpe;
	typeof(fexecve) *fexecve;
	typeof(posix_spawn) *posix_spawn, *posix_spawnp;
	typeof(system) *system;
	typeof(popen) *popen;
} next;

static const char *find(char *const environment[], const char *name)
{
	for (; environment && *environment; environment++)
		if (strncmp(*environment, name, strlen(name)) == 0)
			return *environment;
	return NULL;
}

/* Another library's constructor may start a program before this one has run. */
static __attribute__((constructor)) void prepare(void)
{
	Dl_info self;

	if (next.execve)
		return;
	for (int i = 0; i < PRELOAD; i++)
		entries[i] = find(environ, names[i]) ? strdup(find(environ, names[i])) : NULL;
	if (dladdr(names, &self) &&
	    asprintf(&entries[PRELOAD], "%s%s", names[PRELOAD], self.dli_fname) < 0)
		entries[PRELOAD] = NULL;
	entries[SANITIZER] = (char *)"ASAN_OPTIONS=verify_asan_link_order=0";

	next.execveat = dlsym(RTLD_NEXT, "execveat");
	next.execvpe = dlsym(RTLD_NEXT, "execvpe");
	next.fexecve = dlsym(RTLD_NEXT, "fexecve");
	next.posix_spawn = dlsym(RTLD_NEXT, "posix_spawn");
	next.posix_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
	next.system = dlsym(RTLD_NEXT, "system");
	next.popen = dlsym(RTLD_NEXT, "popen");
	next.execve = dlsym(RTLD_NEXT, "execve");
}

/* After a chroot, as into a container, it is not there. */
static bool is_reachable(int variable)
{
	const int saved = errno;
	const bool exists =
		entries[variable] && access(entries[variable] + strlen(names[variable]), F_OK) == 0;

	errno = saved;
	return exists;
}

/* The entries that `complete` needs room for. One that has a home of its own is left alone. */
static size_t room_for(char *const environment[])
{
	size_t count = 0;

	prepare();
	if (find(environment, names[HOME]) || !is_reachable(HOME))
		return 1;
	while (environment && environment[count])
		count++;
	return count + VARIABLE_COUNT + 1;
}

static char *const *complete(char *const environment[], char *room[], size_t size)
{
	if (size == 1)
		return environment;

	const bool preloads = !find(environment, names[PRELOAD]) &&
			      !find(environment, names[SANITIZER]) && is_reachable(PRELOAD);
	size_t count = 0;

	for (; count < size - VARIABLE_COUNT - 1; count++)
		room[count] = environment[count];
	for (int i = 0; i < (preloads ? VARIABLE_COUNT : PRELOAD); i++)
		if (entries[i] && !find(environment, names[i]))
			room[count++] = entries[i];
	room[count] = NULL;
	return room;
}

static void note_sudo(const char *file)
{
	if (entries[HOME])
		nd_note_sudo(entries[HOME] + strlen(names[HOME]), file);
}

#define WITH_VARIABLES(file, environment, call)                  \
	({                                                       \
		const size_t size = room_for(environment);       \
		char *room[size];                                \
		note_sudo(file);                                 \
		environment = complete(environment, room, size); \
		call;                                            \
	})

int execve(const char *path, char *const argv[], char *const envp[])
{
	return WITH_VARIABLES(path, envp, next.execve(path, argv, envp));
}

int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
	return WITH_VARIABLES(path, envp, next.execveat(fd, path, argv, envp, flags));
}

int execvpe(const char *file, char *const argv[], char *const envp[])
{
	return WITH_VARIABLES(file, envp, next.execvpe(file, argv, envp));
}

int fexecve(int fd, char *const argv[], char *const envp[])
{
	return WITH_VARIABLES("", envp, next.fexecve(fd, argv, envp));
}

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *file_actions,
		const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
	return WITH_VARIABLES(path, envp,
			      next.posix_spawn(pid, path, file_actions, attrp, argv, envp));
}

int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *file_actions,
		 const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
	return WITH_VARIABLES(file, envp,
			      next.posix_spawnp(pid, file, file_actions, attrp, argv, envp));
}

static void print_export(FILE *script, const char *entry)
{
	fputs("export '", script);
	for (; *entry; entry++) {
		if (*entry == '\'')
			fputs("'\\'", script);
		fputc(*entry, script);
	}
	fputs("'; ", script);
}

/* The shell of `system` and `popen` gets `environ`, which other threads may be reading. So its
 * command sets the variables. Returns NULL if the command can stay as it is. */
static char *with_exports(const char *command)
{
	char *const *const given = environ;
	const size_t size = room_for(given);
	char *room[size], *text = NULL;
	size_t length;
	FILE *script = command && size > 1 ? open_memstream(&text, &length) : NULL;

	if (!script)
		return NULL;
	for (char *const *added = complete(given, room, size) + size - VARIABLE_COUNT - 1; *added;
	     added++)
		print_export(script, *added);
	fputs(command, script);
	if (fclose(script) == 0)
		return text;
	free(text);
	return NULL;
}

int system(const char *command)
{
	char *script = with_exports(command);
	const int status = next.system(script ?: command);

	free(script);
	return status;
}

FILE *popen(const char *command, const char *modes)
{
	char *script = with_exports(command);
	FILE *pipe = next.popen(script ?: command, modes);

	free(script);
	return pipe;
}

/* The C library's own versions of the rest do not pass through those above. */

int execv(const char *path, char *const argv[])
{
	return execve(path, argv, environ);
}

int execvp(const char *file, char *const argv[])
{
	return execvpe(file, argv, environ);
}

static int exec_list(typeof(execve) *exec, const char *path, const char *first, va_list *rest,
		     bool has_environment)
{
	size_t count = 1;
	va_list counted;

	va_copy(counted, *rest);
	for (const char *argument = first; argument; argument = va_arg(counted, char *))
		count++;
	va_end(counted);

	char *argv[count];
	argv[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		argv[i] = va_arg(*rest, char *);
	return exec(path, argv, has_environment ? va_arg(*rest, char **) : environ);
}

#define EXEC_LIST(exec, path, first, has_environment)                                    \
	({                                                                               \
		va_list rest;                                                            \
		va_start(rest, first);                                                   \
		const int result = exec_list(exec, path, first, &rest, has_environment); \
		va_end(rest);                                                            \
		result;                                                                  \
	})

int execl(const char *path, const char *arg, ...)
{
	return EXEC_LIST(execve, path, arg, false);
}

int execle(const char *path, const char *arg, ...)
{
	return EXEC_LIST(execve, path, arg, true);
}

int execlp(const char *file, const char *arg, ...)
{
	return EXEC_LIST(execvpe, file, arg, false);
}
