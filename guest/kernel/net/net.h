/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The parts of hicain_net.ko. */
#ifndef HICAIN_NET_H
#define HICAIN_NET_H

#include "adapter.h"

#define HICAIN_NET_RING_ENTRIES 512

struct hicain_tx_slot {
	struct sk_buff *skb; /* in the last slot of its frame */
	dma_addr_t dma;
	u32 length;
	bool is_head;
};

struct hicain_rx_slot {
	struct page *page;
	dma_addr_t dma;
};

struct hicain_net {
	struct hicain_adapter *adapter;
	u32 port;
	struct net_device *netdev;
	struct napi_struct napi;
	spinlock_t link_lock; /* orders readings of the link register */

	struct hicain_kernel_ring tx;
	struct hicain_kernel_ring rx;
	struct hicain_tx_slot tx_slots[HICAIN_NET_RING_ENTRIES];
	struct hicain_rx_slot rx_slots[HICAIN_NET_RING_ENTRIES];
};

static inline void __iomem *hicain_port_register(const struct hicain_adapter *adapter, u32 port,
						 enum hicain_register offset)
{
	return adapter->registers + offset + (port - 1) * HICAIN_REG_PORT_STRIDE;
}

/* command.c and memory.c; the device owns what these allocate. */
int hicain_command_init(struct hicain_adapter *adapter);
int hicain_memory_init(struct hicain_adapter *adapter);

/* netdev.c */
int hicain_netdevs_add(struct hicain_adapter *adapter);
void hicain_netdevs_remove(struct hicain_adapter *adapter);
void hicain_netdev_follow_link(struct net_device *netdev);

/* frames.c */
int hicain_rings_start(struct hicain_net *net);
void hicain_rings_stop(struct hicain_net *net);
netdev_tx_t hicain_transmit(struct sk_buff *skb, struct net_device *netdev);
int hicain_poll(struct napi_struct *napi, int budget);

/* ethtool.c */
extern const struct ethtool_ops hicain_ethtool_ops;

#endif
