/* A port's quality of service and congestion control, as its host reads and sets them. */
#pragma once

#include "dcqcn.h"
#include "verbs.h"

enum hicain_qos_limit {
  HICAIN_PRIORITIES = 8, /* also of traffic classes and receive buffers */
  HICAIN_DSCPS = 64,
  HICAIN_MAX_WEIGHT = 100,
  HICAIN_MAX_RECEIVE_BUFFER = 256 << 10,
  HICAIN_LOWEST_MAX_RATE = 1000000,
};

/* The settings in which a port follows its switch, until the host makes them its own. */
enum hicain_qos_part {
  HICAIN_QOS_CLASSIFIER = 1 << 0, /* trusts_dscp and priority_of_dscp */
  HICAIN_QOS_PFC = 1 << 1,
  HICAIN_QOS_ETS = 1 << 2, /* class_of and weights */
  HICAIN_QOS_ALL_PARTS = (1 << 3) - 1,
};

/* A query gives what is in force. To change something, the driver writes it all back: the device ignores
 * the parts and parameters that are not marked as the host's own. A reset gives them back to the switch. */
struct hicain_cmd_qos {
  __u64 max_rates[HICAIN_PRIORITIES];    /* by class, in bits a second; 0 is no limit */
  __u32 buffer_sizes[HICAIN_PRIORITIES]; /* bytes */
  __u32 dcqcn[HICAIN_DCQCN_COUNT];
  __u32 own_dcqcn; /* a bit for each parameter */
  __u8 own_parts;
  __u8 pfc; /* a bit for each priority */
  __u8 trusts_dscp;
  __u8 reserved;
  __u8 priority_of_dscp[HICAIN_DSCPS];
  __u8 class_of[HICAIN_PRIORITIES];
  __u8 weights[HICAIN_PRIORITIES]; /* by class; 0 is strict priority */
  __u8 buffer_of[HICAIN_PRIORITIES];
};
HICAIN_ASSERT_SIZE(hicain_cmd_qos, 264);
