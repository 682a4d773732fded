/* SPDX-License-Identifier: GPL-2.0-only */
#include "common/identity.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	PASSWD_ENTRY_MAX = 16384
};

static int look_up_groups(struct nd_identity *identity, struct nd_error *err)
{
	char strings[PASSWD_ENTRY_MAX];
	struct passwd entry, *found;
	int count = 0;

	getpwuid_r(identity->uid, &entry, strings, sizeof(strings), &found);
	if (!found)
		return 0; /* a user without a name is in no further group */

	getgrouplist(entry.pw_name, identity->gid, &identity->gid, &count);
	identity->groups = calloc((size_t)count, sizeof(gid_t));
	if (!identity->groups)
		return nd_fail(err, -ENOMEM, "listing the groups of user %u", identity->uid);
	identity->group_count =
		MAX(getgrouplist(entry.pw_name, identity->gid, identity->groups, &count), 0);
	return 0;
}

int nd_identity_init(struct nd_identity *identity, uid_t uid, gid_t gid, struct nd_error *err)
{
	*identity = (struct nd_identity){.uid = geteuid(), .gid = getegid()};
	if (identity->uid != 0 || (uid == identity->uid && gid == identity->gid))
		return 0;
	*identity = (struct nd_identity){.uid = uid, .gid = gid, .foreign = true};
	return look_up_groups(identity, err);
}

void nd_identity_deinit(struct nd_identity *identity)
{
	free(identity->groups);
	identity->groups = NULL;
}

/* glibc's setgroups would change every thread. The other two calls report nothing but the previous
 * value, so each is made twice. */
static bool become(uid_t uid, gid_t gid, int group_count, const gid_t *groups)
{
	bool groups_set = syscall(SYS_setgroups, group_count, groups) == 0;

	setfsgid(gid);
	setfsuid(uid);
	return groups_set && (gid_t)setfsgid(gid) == gid && (uid_t)setfsuid(uid) == uid;
}

int nd_identity_run(const struct nd_identity *identity,
		    int (*action)(void *argument, struct nd_error *err), void *argument,
		    struct nd_error *err)
{
	int r;

	if (!identity->foreign)
		return action(argument, err);

	if (become(identity->uid, identity->gid, identity->group_count, identity->groups))
		r = action(argument, err);
	else
		r = nd_fail(err, -EPERM, "acting as user %u", identity->uid);
	become(geteuid(), getegid(), 0, NULL); /* root needs no groups */
	return r;
}
