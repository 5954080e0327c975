/* What the libibverbs provider and hicain_ib.ko add to the standard verbs system calls.
 *
 * The provider allocates every ring, in the shape that guest_ring.h gives for the requested sizes, and the
 * driver pins it.
 */
#pragma once

#include <linux/types.h>

enum hicain_user {
  HICAIN_USER_ABI_VERSION = 1,
  HICAIN_USER_DOORBELL_OFFSET = 0, /* where to mmap the doorbell page */
};

/* To create or resize a CQ or an SRQ. */
struct hicain_user_ring {
  __aligned_u64 address;
};

/* To create a queue pair. The address of a queue that it does not have is ignored. */
struct hicain_user_qp {
  __aligned_u64 sq_address;
  __aligned_u64 rq_address;
};

/* The answer to creating an address handle. */
struct hicain_user_ah {
  __u32 number;
  __u32 reserved;
};

/* The driver's own ioctl method on device memory, and its attributes. Drivers' numbers start at 0x1000. */
enum hicain_user_dm_query {
  HICAIN_METHOD_DM_QUERY = 0x1000,
  HICAIN_ATTR_DM_QUERY_HANDLE = 0x1000,
  HICAIN_ATTR_DM_QUERY_MAPPING, /* out: struct hicain_user_dm */
};

struct hicain_user_dm {
  __aligned_u64 mmap_offset;
  __aligned_u64 length;
};
