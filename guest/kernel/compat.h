/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Every difference between the supported kernels: 6.12, 6.19 and 7.3. */
#ifndef HICAIN_COMPAT_H
#define HICAIN_COMPAT_H

#include <linux/version.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

/* Whether the RDMA core itself turns the interface's changes into port events. */
#define HICAIN_CORE_SENDS_PORT_EVENTS (LINUX_VERSION_CODE >= KERNEL_VERSION(6, 14, 0))

/* The last parameters of reg_user_mr. The core passes a DMA handle only to drivers that make them.
 */
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 17, 0)
#define HICAIN_REG_USER_MR_TAIL struct ib_dmah *dmah, struct ib_udata *udata
#else
#define HICAIN_REG_USER_MR_TAIL struct ib_udata *udata
#endif

#if LINUX_VERSION_CODE >= KERNEL_VERSION(7, 1, 0)
typedef unsigned int hicain_cqe_count;
#else
typedef int hicain_cqe_count;
#define resize_user_cq resize_cq
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 2, 0)
#define ib_umem_get_va ib_umem_get
#endif

#endif
