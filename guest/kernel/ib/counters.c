// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A port's hw_counters in sysfs. The core reads the standard ones from the performance agent. */
#include "ib.h"

#define COUNTER_DESCRIPTION(counter) { .name = #counter },
static const struct rdma_stat_desc descriptions[] = { HICAIN_PORT_COUNTERS(
	COUNTER_DESCRIPTION) HICAIN_TRANSPORT_COUNTERS(COUNTER_DESCRIPTION) };

static struct rdma_hw_stats *alloc_hw_port_stats(struct ib_device *ibdev, u32 port)
{
	return rdma_alloc_hw_stats_struct(descriptions, ARRAY_SIZE(descriptions),
					  RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

static int get_hw_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port, int index)
{
	hicain_read_counters(to_hicain(ibdev)->adapter, port,
			     HICAIN_COUNTER_COUNT - ARRAY_SIZE(descriptions), stats->value,
			     ARRAY_SIZE(descriptions));
	return ARRAY_SIZE(descriptions);
}

const struct ib_device_ops hicain_counter_ops = {
	.alloc_hw_port_stats = alloc_hw_port_stats,
	.get_hw_stats = get_hw_stats,
};
