// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What ethtool shows of the interface. */
#include <linux/ethtool.h>
#include <linux/linkmode.h>

#include "net.h"

#define COUNTER_NAME(name) #name,
static const char counter_names[][ETH_GSTRING_LEN] = { HICAIN_NET_COUNTERS(
	COUNTER_NAME) HICAIN_PRIORITY_COUNTERS(COUNTER_NAME) };

#define LINK_MODE(mbps, medium) { mbps, ETHTOOL_LINK_MODE_##mbps##base##medium##_Full_BIT }
static const struct {
	u32 mbps;
	enum ethtool_link_mode_bit_indices bit;
} link_modes[] = {
	LINK_MODE(1000, KX),	LINK_MODE(10000, CR),	LINK_MODE(25000, CR),
	LINK_MODE(40000, CR4),	LINK_MODE(50000, CR2),	LINK_MODE(100000, CR4),
	LINK_MODE(200000, CR4), LINK_MODE(400000, CR4), LINK_MODE(800000, CR8),
};

static void get_drvinfo(struct net_device *netdev, struct ethtool_drvinfo *info)
{
	struct hicain_net *net = netdev_priv(netdev);

	strscpy(info->driver, KBUILD_MODNAME);
	strscpy(info->fw_version, net->adapter->version);
	strscpy(info->bus_info, pci_name(net->adapter->pdev));
}

/* The switch sets the rate. One that no standard has shows with no link mode. */
static int get_link_ksettings(struct net_device *netdev, struct ethtool_link_ksettings *settings)
{
	struct hicain_net *net = netdev_priv(netdev);
	u32 mbps = hicain_port_mbps(net->adapter, net->port);

	ethtool_link_ksettings_zero_link_mode(settings, supported);
	for (int i = 0; i < ARRAY_SIZE(link_modes); i++)
		if (link_modes[i].mbps == mbps)
			linkmode_set_bit(link_modes[i].bit, settings->link_modes.supported);
	linkmode_copy(settings->link_modes.advertising, settings->link_modes.supported);
	settings->base.speed = netif_carrier_ok(netdev) ? mbps : SPEED_UNKNOWN;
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
