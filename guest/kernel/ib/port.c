// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The ports: their states, GIDs and P_Keys. A RoCE port follows its Ethernet interface, and an
 * InfiniBand port its subnet manager.
 */
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "ib.h"

/* As PortInfo counts data VLs. */
#define VL_CAP_1 1
#define VL_CAP_8 4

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

static int read_port(struct ib_device *ibdev, u32 port, struct hicain_cmd_port *info)
{
	*info = (struct hicain_cmd_port){};
	return hicain_ib_execute(to_hicain(ibdev), HICAIN_CMD_QUERY_PORT, port, info);
}

static void describe_ethernet(struct ib_port_attr *attr, const struct net_device *netdev)
{
	attr->state = port_state(netdev);
	attr->phys_state = physical_state(netdev);
	attr->active_mtu = hicain_roce_mtu(netdev);
	attr->max_vl_num = VL_CAP_1;
	attr->port_cap_flags = IB_PORT_CM_SUP;
	attr->ip_gids = true;
}

static void describe_infiniband(struct ib_port_attr *attr, const struct hicain_cmd_port *info)
{
	attr->state = info->state;
	attr->phys_state = info->physical_state;
	attr->active_mtu = info->mtu;
	attr->max_vl_num = VL_CAP_8;
	attr->port_cap_flags = info->capabilities;
	attr->lid = info->lid;
	attr->lmc = info->lmc;
	attr->sm_lid = info->sm_lid;
	attr->sm_sl = info->sm_sl;
	attr->subnet_timeout = info->subnet_timeout;
}

/* Verbs can name only these rates, so any other shows as the next above it. */
static void describe_rate(struct ib_port_attr *attr, u32 mbps)
{
	static const struct {
		u32 mbps;
		enum ib_port_width width;
		enum ib_port_speed speed;
	} rates[] = {
		{ 2500, IB_WIDTH_1X, IB_SPEED_SDR },	{ 5000, IB_WIDTH_1X, IB_SPEED_DDR },
		{ 10000, IB_WIDTH_1X, IB_SPEED_QDR },	{ 20000, IB_WIDTH_4X, IB_SPEED_DDR },
		{ 25000, IB_WIDTH_1X, IB_SPEED_EDR },	{ 40000, IB_WIDTH_4X, IB_SPEED_QDR },
		{ 50000, IB_WIDTH_2X, IB_SPEED_EDR },	{ 56000, IB_WIDTH_4X, IB_SPEED_FDR },
		{ 100000, IB_WIDTH_4X, IB_SPEED_EDR },	{ 200000, IB_WIDTH_4X, IB_SPEED_HDR },
		{ 400000, IB_WIDTH_4X, IB_SPEED_NDR },	{ 800000, IB_WIDTH_8X, IB_SPEED_NDR },
		{ U32_MAX, IB_WIDTH_8X, IB_SPEED_XDR },
	};
	int i = 0;

	while (rates[i].mbps < mbps)
		i++;
	attr->active_width = rates[i].width;
	attr->active_speed = rates[i].speed;
}

static int gid_count(struct ib_device *ibdev, u32 port)
{
	return hicain_is_infiniband(ibdev, port) ? HICAIN_IB_GID_TABLE_SIZE : HICAIN_GID_TABLE_SIZE;
}

static int pkey_count(struct ib_device *ibdev, u32 port)
{
	return hicain_is_infiniband(ibdev, port) ? HICAIN_IB_PKEY_TABLE_SIZE :
						   HICAIN_PKEY_TABLE_SIZE;
}

static int query_port(struct ib_device *ibdev, u32 port, struct ib_port_attr *attr)
{
	struct hicain_cmd_port info;
	int err = read_port(ibdev, port, &info);

	if (err)
		return err;
	if (hicain_is_infiniband(ibdev, port))
		describe_infiniband(attr, &info);
	else
		describe_ethernet(attr, hicain_netdev(to_hicain(ibdev)->adapter, port));
	attr->max_mtu = ib_mtu_int_to_enum(HICAIN_MAX_MTU);
	describe_rate(attr, hicain_port_mbps(to_hicain(ibdev)->adapter, port));
	attr->max_msg_sz = HICAIN_MAX_MESSAGE;
	attr->gid_tbl_len = gid_count(ibdev, port);
	attr->pkey_tbl_len = pkey_count(ibdev, port);
	attr->bad_pkey_cntr = info.pkey_violations;
	attr->qkey_viol_cntr = info.qkey_violations;
	return 0;
}

static int get_port_immutable(struct ib_device *ibdev, u32 port,
			      struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = hicain_is_infiniband(ibdev, port) ?
					    RDMA_CORE_PORT_IBA_IB :
					    RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
	immutable->gid_tbl_len = gid_count(ibdev, port);
	immutable->pkey_tbl_len = pkey_count(ibdev, port);
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *ibdev, u32 port)
{
	return hicain_is_infiniband(ibdev, port) ? IB_LINK_LAYER_INFINIBAND :
						   IB_LINK_LAYER_ETHERNET;
}

static int query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey)
{
	struct hicain_cmd_port info;
	int err = index < pkey_count(ibdev, port) ? read_port(ibdev, port, &info) : -EINVAL;

	if (!err)
		*pkey = info.pkeys[index];
	return err;
}

/* The core reads an InfiniBand port's GIDs, and writes an Ethernet port's. */
static int query_gid(struct ib_device *ibdev, u32 port, int index, union ib_gid *gid)
{
	struct hicain_cmd_port info;
	int err = (u32)index < ARRAY_SIZE(info.gids) ? read_port(ibdev, port, &info) : -EINVAL;

	if (!err)
		memcpy(gid->raw, info.gids[index], sizeof(gid->raw));
	return err;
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
	.query_gid = query_gid,
	.add_gid = add_gid,
	.del_gid = del_gid,
};

static int netdev_changed(struct notifier_block *notifier, unsigned long change, void *info)
{
	struct hicain_ib *ib = container_of(notifier, struct hicain_ib, netdev_notifier);
	struct net_device *netdev = netdev_notifier_info_to_dev(info);
	u32 port = netdev->dev_port + 1;
	struct ib_event event = { .device = &ib->ibdev, .element.port_num = port };
	bool active = port_state(netdev) == IB_PORT_ACTIVE;

	if (!rdma_is_port_valid(&ib->ibdev, port) || netdev != hicain_netdev(ib->adapter, port) ||
	    hicain_is_infiniband(&ib->ibdev, port) || active == ib->reported_active[port - 1])
		return NOTIFY_DONE;
	ib->reported_active[port - 1] = active;
	event.event = active ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR;
	ib_dispatch_event(&event);
	return NOTIFY_OK;
}

int hicain_port_watch(struct hicain_ib *ib)
{
	if (HICAIN_CORE_SENDS_PORT_EVENTS)
		return 0;
	ib->netdev_notifier.notifier_call = netdev_changed;
	return register_netdevice_notifier(&ib->netdev_notifier);
}

void hicain_port_unwatch(struct hicain_ib *ib)
{
	if (!HICAIN_CORE_SENDS_PORT_EVENTS)
		unregister_netdevice_notifier(&ib->netdev_notifier);
}
