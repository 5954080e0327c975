// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The port's counters: hw_counters in sysfs, and the performance agent behind the standard ones. */
#include <rdma/ib_mad.h>
#include <rdma/ib_pma.h>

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

#define COUNT(name) counters[HICAIN_COUNTER_##name]

/* The standard counts data in words of four bytes, and its short counters stop at their maximum. */
#define WORDS(name) (COUNT(name) / 4)
#define SATURATED_8(value) min_t(u64, value, U8_MAX)
#define SATURATED_16(value) cpu_to_be16(min_t(u64, value, U16_MAX))
#define SATURATED_32(value) cpu_to_be32(min_t(u64, value, U32_MAX))

static void fill_counters(struct ib_pma_portcounters *out, const u64 *counters, u32 port)
{
	out->port_select = port;
	out->link_downed_counter = SATURATED_8(COUNT(link_down_events));
	out->port_rcv_errors = SATURATED_16(COUNT(rx_icrc_errors) + COUNT(rx_malformed_packets));
	out->port_xmit_discards = SATURATED_16(COUNT(tx_rdma_discards));
	out->port_rcv_constraint_errors = SATURATED_8(COUNT(rx_pkey_violations));
	out->port_xmit_data = SATURATED_32(WORDS(tx_rdma_bytes));
	out->port_rcv_data = SATURATED_32(WORDS(rx_rdma_bytes));
	out->port_xmit_packets = SATURATED_32(COUNT(tx_rdma_packets));
	out->port_rcv_packets = SATURATED_32(COUNT(rx_rdma_packets));
}

static void fill_extended(struct ib_pma_portcounters_ext *out, const u64 *counters, u32 port)
{
	out->port_select = port;
	out->port_xmit_data = cpu_to_be64(WORDS(tx_rdma_bytes));
	out->port_rcv_data = cpu_to_be64(WORDS(rx_rdma_bytes));
	out->port_xmit_packets = cpu_to_be64(COUNT(tx_rdma_packets));
	out->port_rcv_packets = cpu_to_be64(COUNT(rx_rdma_packets));
	out->port_unicast_xmit_packets =
		cpu_to_be64(COUNT(tx_rdma_packets) - COUNT(tx_rdma_multicast_packets));
	out->port_unicast_rcv_packets =
		cpu_to_be64(COUNT(rx_rdma_packets) - COUNT(rx_rdma_multicast_packets));
	out->port_multicast_xmit_packets = cpu_to_be64(COUNT(tx_rdma_multicast_packets));
	out->port_multicast_rcv_packets = cpu_to_be64(COUNT(rx_rdma_multicast_packets));
}

static bool get_attribute(struct hicain_ib *ib, u32 port, __be16 attribute, void *data)
{
	u64 counters[HICAIN_COUNTER_COUNT];
	struct ib_class_port_info *info = data;

	hicain_read_counters(ib->adapter, port, 0, counters, ARRAY_SIZE(counters));
	switch (attribute) {
	case IB_PMA_CLASS_PORT_INFO:
		info->base_version = IB_MGMT_BASE_VERSION;
		info->class_version = 1;
		info->capability_mask = IB_PMA_CLASS_CAP_EXT_WIDTH;
		return true;
	case IB_PMA_PORT_COUNTERS:
		fill_counters(data, counters, port);
		return true;
	case IB_PMA_PORT_COUNTERS_EXT:
		fill_extended(data, counters, port);
		return true;
	default:
		return false;
	}
}

static int process_mad(struct ib_device *ibdev, int flags, u32 port, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *request, struct ib_mad *out,
		       size_t *out_size, u16 *out_pkey_index)
{
	const struct ib_mad_hdr *header = &request->mad_hdr;
	struct ib_pma_mad *reply = (struct ib_pma_mad *)out;

	/* Success without a reply passes the datagram on to its class's agent. */
	if (header->mgmt_class != IB_MGMT_CLASS_PERF_MGMT ||
	    (header->method != IB_MGMT_METHOD_GET && header->method != IB_MGMT_METHOD_SET))
		return IB_MAD_RESULT_SUCCESS;

	*reply = (struct ib_pma_mad){ .mad_hdr = *header };
	reply->mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	reply->mad_hdr.status = 0;
	if (header->method != IB_MGMT_METHOD_GET ||
	    !get_attribute(to_hicain(ibdev), port, header->attr_id, reply->data))
		reply->mad_hdr.status = cpu_to_be16(IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB);
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

const struct ib_device_ops hicain_counter_ops = {
	.alloc_hw_port_stats = alloc_hw_port_stats,
	.get_hw_stats = get_hw_stats,
	.process_mad = process_mad,
};
