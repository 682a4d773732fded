/* SPDX-License-Identifier: GPL-2.0-only */
/* The half of a stream that deals with the reserve. For stream.c and drain.c. */
#pragma once

#include "consumerd/engine/stream.h"

/* A blank packet, from the stream's spares or else the reserve; NULL if neither has room. */
struct nd_packet *nd_parking_new_packet(struct nd_stream *stream);
void nd_parking_free_packet(struct nd_stream *stream, struct nd_packet *packet);

/* Gives the oldest held packet back to the source. */
void nd_parking_release_oldest(struct nd_stream *stream);

/* Parks the oldest packets, if the source needs their room or the sink needs copies. */
void nd_parking_relieve(struct nd_stream *stream);

/* The nd_reserve.shed callback. `reserve` must be that of a struct nd_stream_home. */
bool nd_parking_shed(struct nd_reserve *reserve);
