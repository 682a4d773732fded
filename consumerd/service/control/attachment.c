/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/service/control/attachment.h"

#include "common/cleanup.h"
#include "common/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static const struct {
	const char *path, *name;
} namespaces[ND_SHARED_NAMESPACES] = {
	{"/proc/self/ns/mnt", "mount namespace"},
	{"/proc/self/ns/user", "user namespace"},
	{"/proc/self/ns/time", "time namespace"},
};

void nd_attach_env_find(struct nd_attach_env *env, const struct nd_plan *plan)
{
	struct stat status;

	memset(env, 0, sizeof(*env));
	for (size_t i = 0; i < ND_SHARED_NAMESPACES; i++)
		if (stat(namespaces[i].path, &status) == 0)
			env->namespaces[i] = status.st_ino;
	snprintf(env->config_path, PATH_MAX, "%s", plan->config_path ?: "");
	snprintf(env->clock_plugin, PATH_MAX, "%s", getenv("LTTNG_UST_CLOCK_PLUGIN") ?: "");
}

static bool have_same_bytes(const char *first_path, const char *second_path)
{
	ND_CLEANUP(nd_closep) int first = open(first_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ND_CLEANUP(nd_closep) int second = open(second_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char ours[4096], theirs[4096];

	for (;;) {
		ssize_t size = read(first, ours, sizeof(ours));

		if (size < 0 || read(second, theirs, sizeof(theirs)) != size ||
		    memcmp(ours, theirs, (size_t)size) != 0)
			return false;
		if (size == 0)
			return true;
	}
}

const char *nd_attach_env_difference(const struct nd_attach_env *ours,
				     const struct nd_attach_env *theirs)
{
	for (size_t i = 0; i < ND_SHARED_NAMESPACES; i++)
		if (ours->namespaces[i] != theirs->namespaces[i])
			return namespaces[i].name;
	if (strcmp(ours->clock_plugin, theirs->clock_plugin) != 0)
		return "clock plug-in";
	if (strcmp(ours->config_path, theirs->config_path) != 0 &&
	    !have_same_bytes(ours->config_path, theirs->config_path))
		return "configuration";
	return NULL;
}

int nd_attach_ask(int socket, const struct nd_attach_request *request, bool *is_service,
		  struct nd_error *err)
{
	struct nd_attach_reply reply;

	if (nd_socket_send(socket, request, sizeof(*request), err) < 0 ||
	    nd_socket_receive(socket, &reply, sizeof(reply), err) < 0)
		return nd_wrap(err, "it does not answer");
	*is_service = reply.is_service;
	if (reply.verdict != ND_ATTACH_ACCEPTED)
		nd_reject(err, -EINVAL, "%.*s", (int)sizeof(reply.reason), reply.reason);
	return (int)MIN(reply.verdict, INT_MAX);
}
