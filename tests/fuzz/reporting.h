/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

/* Does what `numadrain report` does with the scratch folder, in each of its forms. */
void report_on_scratch(void);
