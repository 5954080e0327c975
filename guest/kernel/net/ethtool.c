// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What ethtool shows of the interface. */
#include <linux/ethtool.h>

#include "net.h"

#define COUNTER_NAME(name) #name,
static const char counter_names[][ETH_GSTRING_LEN] = { HICAIN_NET_COUNTERS(COUNTER_NAME) };

static void get_drvinfo(struct net_device *netdev, struct ethtool_drvinfo *info)
{
	struct hicain_net *net = netdev_priv(netdev);

	strscpy(info->driver, KBUILD_MODNAME);
	strscpy(info->fw_version, net->adapter->version);
	strscpy(info->bus_info, pci_name(net->adapter->pdev));
}

static int get_link_ksettings(struct net_device *netdev, struct ethtool_link_ksettings *settings)
{
	ethtool_link_ksettings_zero_link_mode(settings, supported);
	ethtool_link_ksettings_zero_link_mode(settings, advertising);
	ethtool_link_ksettings_add_link_mode(settings, supported, 100000baseCR4_Full);
	ethtool_link_ksettings_add_link_mode(settings, advertising, 100000baseCR4_Full);
	settings->base.speed = netif_carrier_ok(netdev) ? HICAIN_LINK_MBPS : SPEED_UNKNOWN;
	settings->base.duplex = netif_carrier_ok(netdev) ? DUPLEX_FULL : DUPLEX_UNKNOWN;
	settings->base.port = PORT_DA;
	settings->base.autoneg = AUTONEG_DISABLE;
	return 0;
}

static void get_ringparam(struct net_device *netdev, struct ethtool_ringparam *rings,
			  struct kernel_ethtool_ringparam *kernel_rings,
			  struct netlink_ext_ack *extack)
{
	rings->rx_max_pending = HICAIN_NET_RING_ENTRIES;
	rings->tx_max_pending = HICAIN_NET_RING_ENTRIES;
	rings->rx_pending = HICAIN_NET_RING_ENTRIES;
	rings->tx_pending = HICAIN_NET_RING_ENTRIES;
}

static int get_sset_count(struct net_device *netdev, int set)
{
	return set == ETH_SS_STATS ? ARRAY_SIZE(counter_names) : -EOPNOTSUPP;
}

static void get_strings(struct net_device *netdev, u32 set, u8 *data)
{
	if (set == ETH_SS_STATS)
		memcpy(data, counter_names, sizeof(counter_names));
}

static void get_ethtool_stats(struct net_device *netdev, struct ethtool_stats *stats, u64 *values)
{
	struct hicain_net *net = netdev_priv(netdev);

	hicain_read_counters(net->adapter, net->port, 0, values, ARRAY_SIZE(counter_names));
}

const struct ethtool_ops hicain_ethtool_ops = {
	.get_drvinfo = get_drvinfo,
	.get_link = ethtool_op_get_link,
	.get_link_ksettings = get_link_ksettings,
	.get_ringparam = get_ringparam,
	.get_sset_count = get_sset_count,
	.get_strings = get_strings,
	.get_ethtool_stats = get_ethtool_stats,
	.get_ts_info = ethtool_op_get_ts_info,
};
