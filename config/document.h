/* SPDX-License-Identifier: GPL-2.0-only */
/* From a file to a YAML tree of bounded size. Knows no keys. */
#pragma once

#include "common/error.h"

#include <yaml.h>

/* Errors start with the path and, where there is one, the line. After success the caller owes
 * yaml_document_delete. The document has no root if the file holds only comments. */
int nd_document_load(yaml_document_t *document, const char *path, struct nd_error *err);
