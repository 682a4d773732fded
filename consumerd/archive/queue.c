/* SPDX-License-Identifier: GPL-2.0-only */
#include "consumerd/archive/queue.h"

#include "common/cleanup.h"
#include "common/file.h"
#include "common/json.h"
#include "common/list.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <json.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define VERSION_KEY "numadrain_archive"
#define SUFFIX ".json"

enum {
	VERSION = 1
};

struct file_name {
	char text[UUID_STR_LEN + sizeof(SUFFIX)];
};

/* An entry, and the document that holds its strings. */
struct loaded {
	const char *file;
	struct json_object *document;
	struct nd_archive_entry entry;
};

static struct file_name file_of(const struct nd_queue_id *id)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), "%s" SUFFIX, id->text);
	return name;
}

int nd_queue_open(const char *path, struct nd_error *err)
{
	struct stat status;

	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		ND_CLEANUP(nd_freep) char *parent = strndup(path, (size_t)(slash - path));

		if (parent)
			mkdir(parent, 0755);
	}
	if (mkdir(path, 0700) < 0 && errno != EEXIST)
		return nd_fail(err, -errno, "creating the queue %s", path);

	ND_CLEANUP(nd_closep) int queue = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (queue < 0 || fstat(queue, &status) < 0)
		return nd_fail(err, -errno, "opening the queue %s", path);
	/* An entry says what to upload and delete, and as whom. */
	if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
		return nd_reject(err, -EPERM, "other users can write to the queue %s", path);
	return nd_take_fd(&queue);
}

struct nd_queue_id nd_queue_id_of(const struct nd_archive_entry *entry)
{
	uuid_t none = {0}, of_folder, of_both;
	struct nd_queue_id id;

	uuid_generate_sha1(of_folder, none, entry->folder, strlen(entry->folder));
	uuid_generate_sha1(of_both, of_folder, entry->name, strlen(entry->name));
	uuid_unparse_lower(of_both, id.text);
	return id;
}

static struct json_object *encode(const struct nd_archive_entry *entry)
{
	ND_CLEANUP(nd_json_putp) struct json_object *document = json_object_new_object();
	bool ok = true;

	nd_json_put_int(&ok, document, VERSION_KEY, VERSION);
	nd_json_put_string(&ok, document, "folder", entry->folder);
	nd_json_put_string(&ok, document, "name", entry->name);
	nd_json_put_int(&ok, document, "uid", entry->uid);
	nd_json_put_int(&ok, document, "gid", entry->gid);
	nd_json_put_flag(&ok, document, "snapshot", entry->snapshot);
	nd_json_put_flag(&ok, document, "rotated", entry->rotated);
	nd_json_put_count(&ok, document, "chunk", entry->chunk);
	nd_json_put_count(&ok, document, "created", entry->created);
	nd_json_put_count(&ok, document, "queued", entry->queued);
	nd_json_put_count(&ok, document, "file_system", entry->file_system);
	nd_json_put_flag(&ok, document, "keep_local", entry->keep_local);
	nd_json_put_string(&ok, document, "to", entry->to);
	nd_json_put_string(&ok, document, "config", entry->config_path);
	return ok ? ND_TAKE(document) : NULL;
}

int nd_queue_put(int queue, const struct nd_archive_entry *entry, struct nd_error *err)
{
	const struct nd_queue_id id = nd_queue_id_of(entry);
	ND_CLEANUP(nd_json_putp) struct json_object *document = encode(entry);
	const char *text = document ? nd_json_line(document) : NULL;
	char draft[UUID_STR_LEN + 32];
	int r = 0;

	if (!text)
		return nd_fail(err, -ENOMEM, "writing to the queue");
	snprintf(draft, sizeof(draft), "%s.%d.new", id.text, gettid());

	/* The rename must not replace an entry that another process has locked. */
	ND_CLEANUP(nd_closep)
	int file = openat(queue, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (file < 0 || dprintf(file, "%s\n", text) < 0 || fsync(file) < 0 ||
	    (nd_file_rename_new(queue, draft, queue, file_of(&id).text) < 0 && errno != EEXIST))
		r = -errno;
	unlinkat(queue, draft, 0);
	if (r == 0 && fsync(queue) < 0)
		r = -errno;
	return r < 0 ? nd_fail(err, r, "writing to the queue") : 0;
}

/* Clears `*valid` unless the field is there, with that type. */
static struct json_object *field(struct json_object *document, const char *key, enum json_type type,
				 bool *valid)
{
	struct json_object *value = json_object_object_get(document, key);

	*valid &= json_object_is_type(value, type);
	return value;
}

static int decode(struct json_object *in, struct nd_archive_entry *entry, struct nd_error *err)
{
	bool valid = true;
	int version = json_object_get_int(field(in, VERSION_KEY, json_type_int, &valid));

	*entry = (struct nd_archive_entry){.folder = "", .name = ""};
	if (valid && version != VERSION)
		return nd_reject(err, -EPROTO, "it is of version %d, not %d", version, VERSION);
	entry->folder = json_object_get_string(field(in, "folder", json_type_string, &valid));
	entry->name = json_object_get_string(field(in, "name", json_type_string, &valid));
	entry->uid = json_object_get_int64(field(in, "uid", json_type_int, &valid));
	entry->gid = json_object_get_int64(field(in, "gid", json_type_int, &valid));
	entry->snapshot = json_object_get_boolean(field(in, "snapshot", json_type_boolean, &valid));
	entry->rotated = json_object_get_boolean(field(in, "rotated", json_type_boolean, &valid));
	entry->chunk = json_object_get_uint64(field(in, "chunk", json_type_int, &valid));
	entry->created = json_object_get_uint64(field(in, "created", json_type_int, &valid));
	entry->queued = json_object_get_uint64(field(in, "queued", json_type_int, &valid));
	entry->file_system =
		json_object_get_uint64(field(in, "file_system", json_type_int, &valid));
	entry->keep_local =
		json_object_get_boolean(field(in, "keep_local", json_type_boolean, &valid));
	entry->to = json_object_get_string(field(in, "to", json_type_string, &valid));
	entry->config_path = json_object_get_string(field(in, "config", json_type_string, &valid));
	return valid && *entry->folder == '/' ? 0 : nd_reject(err, -EPROTO, "it is damaged");
}

static int load(int queue, struct loaded *loaded, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int file = openat(queue, loaded->file, O_RDONLY | O_CLOEXEC);

	if (file < 0)
		return nd_fail(err, -errno, "opening it");

	ND_CLEANUP(nd_json_putp) struct json_object *document = json_object_from_fd(file);
	if (decode(document, &loaded->entry, err) < 0)
		return err->code;

	const struct nd_queue_id id = nd_queue_id_of(&loaded->entry);
	if (strcmp(file_of(&id).text, loaded->file) != 0)
		return nd_reject(err, -EPROTO, "its name does not fit its contents");
	loaded->document = ND_TAKE(document);
	return 0;
}

static int is_entry(const struct dirent *found)
{
	return strcmp(strrchr(found->d_name, '.') ?: "", SUFFIX) == 0;
}

static int by_age(const void *left, const void *right)
{
	const struct loaded *a = left, *b = right;

	return ND_COMPARE(a->entry.queued, b->entry.queued);
}

int nd_queue_read(int queue, nd_queue_visitor *visit, void *context, struct nd_error *err)
{
	ND_CLEANUP(nd_freep) struct dirent **found = NULL;
	int count = scandirat(queue, ".", &found, is_entry, NULL);
	size_t readable = 0;

	if (count <= 0)
		return count < 0 ? nd_fail(err, -errno, "reading the queue") : 0;

	ND_CLEANUP(nd_freep) struct loaded *all = calloc((size_t)count, sizeof(*all));
	for (int i = 0; all && i < count; i++) {
		all[readable].file = found[i]->d_name;
		if (load(queue, &all[readable], err) == 0)
			readable++;
		else if (err->code != -ENOENT)
			visit(found[i]->d_name, NULL, err, context);
	}
	if (all)
		qsort(all, readable, sizeof(*all), by_age);
	for (size_t i = 0; i < readable; i++) {
		visit(all[i].file, &all[i].entry, NULL, context);
		json_object_put(all[i].document);
	}
	for (int i = 0; i < count; i++)
		free(found[i]);
	return all ? 0 : nd_fail(err, -ENOMEM, "reading the queue");
}

int nd_queue_claim(int queue, const struct nd_queue_id *id, struct nd_error *err)
{
	ND_CLEANUP(nd_closep) int file = openat(queue, file_of(id).text, O_RDWR | O_CLOEXEC);
	struct stat status;

	if (file < 0 || flock(file, LOCK_EX | LOCK_NB) < 0 || fstat(file, &status) < 0)
		return nd_fail(err, -errno, "claiming its entry in the queue");
	if (status.st_nlink == 0)
		return nd_fail(err, -ENOENT, "claiming its entry in the queue");
	return nd_take_fd(&file);
}

void nd_queue_remove(int queue, const struct nd_queue_id *id)
{
	unlinkat(queue, file_of(id).text, 0);
}
