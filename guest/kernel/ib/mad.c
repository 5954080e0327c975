// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The way to the adapter's subnet and performance agents. */
#include <rdma/ib_mad.h>

#include "ib.h"

static bool is_for_agents(const struct ib_mad_hdr *header)
{
	return header->mgmt_class == IB_MGMT_CLASS_SUBN_LID_ROUTED ||
	       header->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE ||
	       header->mgmt_class == IB_MGMT_CLASS_PERF_MGMT;
}

/* Success alone passes the datagram on to whoever has registered for its class. */
static int process_mad(struct ib_device *ibdev, int flags, u32 port, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *request, struct ib_mad *out,
		       size_t *out_size, u16 *out_pkey_index)
{
	struct hicain_cmd_mad mad = { .slid = wc ? wc->slid : 0,
				      .ignore_mkey = !!(flags & IB_MAD_IGNORE_MKEY) };

	static_assert(sizeof(mad.bytes) == sizeof(*request));
	if (!is_for_agents(&request->mad_hdr))
		return IB_MAD_RESULT_SUCCESS;
	memcpy(mad.bytes, request, sizeof(mad.bytes));
	if (hicain_ib_execute(to_hicain(ibdev), HICAIN_CMD_PROCESS_MAD, port, &mad))
		return IB_MAD_RESULT_FAILURE;

	switch (mad.result) {
	case HICAIN_MAD_ANSWERED:
		memcpy(out, mad.bytes, sizeof(mad.bytes));
		return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
	case HICAIN_MAD_CONSUMED:
		return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_CONSUMED;
	default:
		return IB_MAD_RESULT_SUCCESS;
	}
}

static int modify_port(struct ib_device *ibdev, u32 port, int mask, struct ib_port_modify *modify)
{
	struct hicain_cmd_capabilities change = { .set = modify->set_port_cap_mask,
						  .clear = modify->clr_port_cap_mask };

	if (mask || (!hicain_is_infiniband(ibdev, port) && change.set & ~IB_PORT_CM_SUP))
		return -EOPNOTSUPP;
	return hicain_ib_execute(to_hicain(ibdev), HICAIN_CMD_MODIFY_PORT, port, &change);
}

static int modify_device(struct ib_device *ibdev, int mask, struct ib_device_modify *modify)
{
	struct hicain_cmd_device device = {};

	static_assert(sizeof(device.description) == sizeof(modify->node_desc));
	if (mask != IB_DEVICE_MODIFY_NODE_DESC)
		return mask ? -EOPNOTSUPP : 0;
	memcpy(ibdev->node_desc, modify->node_desc, sizeof(ibdev->node_desc));
	memcpy(device.description, modify->node_desc, sizeof(device.description));
	return hicain_ib_execute(to_hicain(ibdev), HICAIN_CMD_SET_DESCRIPTION, 0, &device);
}

const struct ib_device_ops hicain_mad_ops = {
	.process_mad = process_mad,
	.modify_port = modify_port,
	.modify_device = modify_device,
};
