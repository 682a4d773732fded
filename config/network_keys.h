/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "config/value.h"

nd_value_reader nd_read_interfaces; /* into struct nd_config_interfaces */
nd_value_reader nd_read_relay;	    /* into struct nd_relay_settings */
nd_value_reader nd_read_collect;    /* into struct nd_collect_settings */
