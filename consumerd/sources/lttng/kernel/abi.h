/* SPDX-License-Identifier: GPL-2.0-only */
/* The requests that lttng-modules 2.13 to 2.16 take on a stream's descriptor.
 *
 * A get while a packet is held, or a put while none is, disables the whole channel for good. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

#define ND_KERNEL_IOCTL 0xF6

#define ND_KERNEL_LATCHED_CONSUMED _IOR(ND_KERNEL_IOCTL, 0x01, unsigned long)
#define ND_KERNEL_LATCHED_PRODUCED _IOR(ND_KERNEL_IOCTL, 0x02, unsigned long)
#define ND_KERNEL_GET _IOW(ND_KERNEL_IOCTL, 0x03, unsigned long)
#define ND_KERNEL_PUT _IO(ND_KERNEL_IOCTL, 0x04)
#define ND_KERNEL_GET_NEXT _IO(ND_KERNEL_IOCTL, 0x05)
#define ND_KERNEL_PUT_NEXT _IO(ND_KERNEL_IOCTL, 0x06) /* consumes one past the latch */
#define ND_KERNEL_HELD_PADDED_SIZE _IOR(ND_KERNEL_IOCTL, 0x08, unsigned long)
#define ND_KERNEL_PACKET_SIZE _IOR(ND_KERNEL_IOCTL, 0x09, unsigned long)
#define ND_KERNEL_MAPPING_SIZE _IOR(ND_KERNEL_IOCTL, 0x0A, unsigned long)
#define ND_KERNEL_HELD_OFFSET _IOR(ND_KERNEL_IOCTL, 0x0B, unsigned long)
#define ND_KERNEL_FLUSH _IO(ND_KERNEL_IOCTL, 0x0C)
#define ND_KERNEL_METADATA_VERSION _IOR(ND_KERNEL_IOCTL, 0x0D, uint64_t)
#define ND_KERNEL_LATCH _IO(ND_KERNEL_IOCTL, 0x0E)
#define ND_KERNEL_FLUSH_EMPTY _IO(ND_KERNEL_IOCTL, 0x0F)
#define ND_KERNEL_METADATA_REWIND _IO(ND_KERNEL_IOCTL, 0x10)
#define ND_KERNEL_CLEAR _IO(ND_KERNEL_IOCTL, 0x11)
#define ND_KERNEL_METADATA_GET_NEXT _IOR(ND_KERNEL_IOCTL, 0x12, uint32_t) /* 1 if coherent */
#define ND_KERNEL_STREAM_CLASS _IOR(ND_KERNEL_IOCTL, 0x25, uint64_t)
#define ND_KERNEL_TIME _IOR(ND_KERNEL_IOCTL, 0x26, uint64_t)
