// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The RoCE port: its state, which follows the Ethernet interface's, and its GIDs. */
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "ib.h"

static enum ib_port_state port_state(const struct net_device *netdev)
{
	return netif_running(netdev) && netif_carrier_ok(netdev) ? IB_PORT_ACTIVE : IB_PORT_DOWN;
}

static enum ib_port_phys_state physical_state(const struct net_device *netdev)
{
	if (!netif_running(netdev))
		return IB_PORT_PHYS_STATE_DISABLED;
	return netif_carrier_ok(netdev) ? IB_PORT_PHYS_STATE_LINK_UP : IB_PORT_PHYS_STATE_POLLING;
}

static u32 read_violations(struct hicain_adapter *adapter, u32 port, enum hicain_counter counter)
{
	u64 value;

	hicain_read_counters(adapter, port, counter, &value, 1);
	return min_t(u64, value, U16_MAX);
}

static int query_port(struct ib_device *ibdev, u32 port, struct ib_port_attr *attr)
{
	struct hicain_adapter *adapter = to_hicain(ibdev)->adapter;
	const struct net_device *netdev = adapter->netdev;

	attr->state = port_state(netdev);
	attr->phys_state = physical_state(netdev);
	attr->max_mtu = ib_mtu_int_to_enum(HICAIN_MAX_MTU);
	attr->active_mtu = iboe_get_mtu(READ_ONCE(netdev->mtu)) ?: IB_MTU_256;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_EDR; /* four lanes of it are HICAIN_LINK_MBPS */
	attr->max_vl_num = 1;
	attr->max_msg_sz = HICAIN_MAX_MESSAGE;
	attr->gid_tbl_len = HICAIN_GID_TABLE_SIZE;
	attr->pkey_tbl_len = HICAIN_PKEY_TABLE_SIZE;
	attr->port_cap_flags = IB_PORT_CM_SUP;
	attr->ip_gids = true;
	attr->bad_pkey_cntr = read_violations(adapter, port, HICAIN_COUNTER_rx_pkey_violations);
	attr->qkey_viol_cntr = read_violations(adapter, port, HICAIN_COUNTER_rx_qkey_violations);
	return 0;
}

static int get_port_immutable(struct ib_device *ibdev, u32 port,
			      struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
	immutable->gid_tbl_len = HICAIN_GID_TABLE_SIZE;
	immutable->pkey_tbl_len = HICAIN_PKEY_TABLE_SIZE;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *ibdev, u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

static int query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey)
{
	if (index >= HICAIN_PKEY_TABLE_SIZE)
		return -EINVAL;
	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

static int add_gid(const struct ib_gid_attr *attr, void **context)
{
	struct hicain_cmd_gid entry = { .port = attr->port_num };
	int err = rdma_read_gid_l2_fields(attr, &entry.vlan_id, entry.mac);

	if (err)
		return err;
	memcpy(entry.gid, attr->gid.raw, sizeof(entry.gid));
	return hicain_ib_execute(to_hicain(attr->device), HICAIN_CMD_SET_GID, attr->index, &entry);
}

static int del_gid(const struct ib_gid_attr *attr, void **context)
{
	struct hicain_cmd_gid entry = { .port = attr->port_num, .vlan_id = HICAIN_NO_VLAN };

	return hicain_ib_execute(to_hicain(attr->device), HICAIN_CMD_SET_GID, attr->index, &entry);
}

const struct ib_device_ops hicain_port_ops = {
	.query_port = query_port,
	.get_port_immutable = get_port_immutable,
	.get_link_layer = get_link_layer,
	.query_pkey = query_pkey,
	.add_gid = add_gid,
	.del_gid = del_gid,
};

static int netdev_changed(struct notifier_block *notifier, unsigned long change, void *info)
{
	struct hicain_ib *ib = container_of(notifier, struct hicain_ib, netdev_notifier);
	struct net_device *netdev = netdev_notifier_info_to_dev(info);
	struct ib_event event = { .device = &ib->ibdev, .element.port_num = HICAIN_PORT };
	enum ib_port_state state = port_state(netdev);

	if (netdev != ib->adapter->netdev || state == ib->reported_state)
		return NOTIFY_DONE;
	ib->reported_state = state;
	event.event = state == IB_PORT_ACTIVE ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR;
	ib_dispatch_event(&event);
	return NOTIFY_OK;
}

int hicain_port_watch(struct hicain_ib *ib)
{
	if (HICAIN_CORE_SENDS_PORT_EVENTS)
		return 0;
	ib->reported_state = IB_PORT_DOWN;
	ib->netdev_notifier.notifier_call = netdev_changed;
	return register_netdevice_notifier(&ib->netdev_notifier);
}

void hicain_port_unwatch(struct hicain_ib *ib)
{
	if (!HICAIN_CORE_SENDS_PORT_EVENTS)
		unregister_netdevice_notifier(&ib->netdev_notifier);
}
