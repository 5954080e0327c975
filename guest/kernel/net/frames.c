// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Moves Ethernet frames through the two rings. */
#include <linux/etherdevice.h>
#include <net/netdev_queues.h>

#include "net.h"

#define TX_STOP_ROOM HICAIN_NET_MAX_FRAGMENTS
#define TX_WAKE_ROOM (HICAIN_NET_RING_ENTRIES / 4)

/* A frame up to this size is copied, and its page goes straight back to the device. */
#define RX_COPY_BYTES 256

#define SLOT(slots, index) (&(slots)[(index) % HICAIN_NET_RING_ENTRIES])

static struct device *dma_device(struct hicain_net *net)
{
	return &net->adapter->pdev->dev;
}

static void submit(struct hicain_net *net, struct hicain_queue *queue)
{
	if (hicain_queue_submit(queue))
		writel(1, hicain_port_register(net->adapter, net->port, HICAIN_REG_NET_DOORBELL));
}

static void add_entry(struct hicain_queue *queue, dma_addr_t dma, u32 length, u32 flags)
{
	struct hicain_net_entry *entry = hicain_queue_entry(queue, queue->index++);

	*entry = (struct hicain_net_entry){ .addr = dma, .length = length, .flags = flags };
}

static void release_tx_slots(struct hicain_net *net, u32 index, u32 end, int budget)
{
	for (; index != end; index++) {
		struct hicain_tx_slot *slot = SLOT(net->tx_slots, index);

		if (slot->is_head)
			dma_unmap_single(dma_device(net), slot->dma, slot->length, DMA_TO_DEVICE);
		else
			dma_unmap_page(dma_device(net), slot->dma, slot->length, DMA_TO_DEVICE);
		if (slot->skb)
			napi_consume_skb(slot->skb, budget);
	}
}

/* Piece 0 is the head, and the fragments follow. */
static int add_piece(struct hicain_net *net, struct sk_buff *skb, unsigned int piece)
{
	struct hicain_tx_slot *slot = SLOT(net->tx_slots, net->tx.queue.index);
	bool is_last = piece == skb_shinfo(skb)->nr_frags;

	slot->is_head = !piece;
	slot->skb = is_last ? skb : NULL;
	if (slot->is_head) {
		slot->length = skb_headlen(skb);
		slot->dma = dma_map_single(dma_device(net), skb->data, slot->length, DMA_TO_DEVICE);
	} else {
		const skb_frag_t *frag = &skb_shinfo(skb)->frags[piece - 1];

		slot->length = skb_frag_size(frag);
		slot->dma = skb_frag_dma_map(dma_device(net), frag, 0, slot->length, DMA_TO_DEVICE);
	}
	if (dma_mapping_error(dma_device(net), slot->dma))
		return -ENOMEM;
	add_entry(&net->tx.queue, slot->dma, slot->length, is_last ? 0 : HICAIN_NET_MORE);
	return 0;
}

static int add_frame(struct hicain_net *net, struct sk_buff *skb)
{
	u32 first = net->tx.queue.index;

	if (__skb_put_padto(skb, ETH_ZLEN, false))
		return -ENOMEM;
	if (skb_shinfo(skb)->nr_frags >= HICAIN_NET_MAX_FRAGMENTS && skb_linearize(skb))
		return -ENOMEM;
	for (unsigned int piece = 0; piece <= skb_shinfo(skb)->nr_frags; piece++) {
		if (add_piece(net, skb, piece)) {
			release_tx_slots(net, first, net->tx.queue.index, 0);
			net->tx.queue.index = first;
			return -ENOMEM;
		}
	}
	skb_tx_timestamp(skb);
	return 0;
}

netdev_tx_t hicain_transmit(struct sk_buff *skb, struct net_device *netdev)
{
	struct hicain_net *net = netdev_priv(netdev);
	struct hicain_queue *tx = &net->tx.queue;

	if (add_frame(net, skb)) {
		DEV_STATS_INC(netdev, tx_dropped);
		dev_kfree_skb_any(skb);
	}
	netif_subqueue_maybe_stop(netdev, 0, hicain_queue_room(tx), TX_STOP_ROOM, TX_WAKE_ROOM);
	if (!netdev_xmit_more() || netif_queue_stopped(netdev))
		submit(net, tx);
	return NETDEV_TX_OK;
}

static void reclaim_sent(struct hicain_net *net, int budget)
{
	struct hicain_queue *tx = &net->tx.queue;
	u32 sent = hicain_queue_device_index(tx);

	if (sent == tx->done)
		return;
	release_tx_slots(net, tx->done, sent, budget);
	smp_store_release(&tx->done, sent);
	smp_mb(); /* pairs with netif_subqueue_maybe_stop() */
	if (netif_queue_stopped(net->netdev) && hicain_queue_room(tx) >= TX_WAKE_ROOM)
		netif_wake_queue(net->netdev);
}

static int give_page(struct hicain_net *net, struct hicain_rx_slot *slot, gfp_t gfp)
{
	struct page *page = __dev_alloc_page(gfp);

	if (!page)
		return -ENOMEM;
	slot->dma = dma_map_page(dma_device(net), page, 0, PAGE_SIZE, DMA_FROM_DEVICE);
	if (dma_mapping_error(dma_device(net), slot->dma)) {
		__free_page(page);
		return -ENOMEM;
	}
	slot->page = page;
	return 0;
}

static struct page *take_page(struct hicain_net *net, struct hicain_rx_slot *slot)
{
	struct page *page = slot->page;

	dma_unmap_page(dma_device(net), slot->dma, PAGE_SIZE, DMA_FROM_DEVICE);
	slot->page = NULL;
	return page;
}

static int offer_buffers(struct hicain_net *net, gfp_t gfp)
{
	struct hicain_queue *rx = &net->rx.queue;

	while (hicain_queue_room(rx)) {
		struct hicain_rx_slot *slot = SLOT(net->rx_slots, rx->index);

		if (!slot->page && give_page(net, slot, gfp))
			return -ENOMEM;
		dma_sync_single_for_device(dma_device(net), slot->dma, PAGE_SIZE, DMA_FROM_DEVICE);
		add_entry(rx, slot->dma, PAGE_SIZE, 0);
	}
	return 0;
}

/* Copies a frame's headers, and attaches the rest of it where it lies. */
static void append_buffer(struct hicain_net *net, struct sk_buff *skb, struct hicain_rx_slot *slot,
			  u32 length)
{
	u32 copied = 0;

	if (!skb->len) {
		void *data = page_address(slot->page);

		dma_sync_single_for_cpu(dma_device(net), slot->dma, length, DMA_FROM_DEVICE);
		copied = length;
		if (length > RX_COPY_BYTES)
			copied = eth_get_headlen(net->netdev, data, RX_COPY_BYTES);
		skb_put_data(skb, data, copied);
	}
	if (copied < length)
		skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, take_page(net, slot), copied,
				length - copied, PAGE_SIZE);
}

static void receive_frame(struct hicain_net *net, u32 filled)
{
	struct sk_buff *skb = napi_alloc_skb(&net->napi, RX_COPY_BYTES);
	struct hicain_queue *rx = &net->rx.queue;
	const struct hicain_net_entry *entry;

	do {
		entry = hicain_queue_entry(rx, rx->done);
		if (skb && skb_shinfo(skb)->nr_frags < MAX_SKB_FRAGS)
			append_buffer(net, skb, SLOT(net->rx_slots, rx->done),
				      min_t(u32, entry->length, PAGE_SIZE));
	} while (++rx->done != filled && (entry->flags & HICAIN_NET_MORE));

	if (!skb || skb_headlen(skb) < ETH_HLEN) {
		DEV_STATS_INC(net->netdev, rx_dropped);
		dev_kfree_skb_any(skb);
		return;
	}
	skb->protocol = eth_type_trans(skb, net->netdev);
	napi_gro_receive(&net->napi, skb);
}

static bool arm_finds_work(struct hicain_queue *queue)
{
	hicain_queue_arm(queue, false);
	return hicain_queue_device_index(queue) != queue->done;
}

int hicain_poll(struct napi_struct *napi, int budget)
{
	struct hicain_net *net = container_of(napi, struct hicain_net, napi);
	struct hicain_queue *rx = &net->rx.queue;
	u32 filled = hicain_queue_device_index(rx);
	bool is_short = false;
	int frames;

	reclaim_sent(net, budget);
	if (!budget)
		return 0;
	for (frames = 0; frames < budget && rx->done != filled; frames++)
		receive_frame(net, filled);
	if (hicain_queue_room(rx)) {
		/* With too few buffers for a frame, no interrupt would bring us back to add more.
		 */
		is_short = offer_buffers(net, GFP_ATOMIC | __GFP_NOWARN) &&
			   rx->index - rx->done < HICAIN_NET_MAX_FRAGMENTS;
		submit(net, rx);
	}
	if (frames == budget || is_short || arm_finds_work(rx) || arm_finds_work(&net->tx.queue))
		return budget;
	napi_complete_done(napi, frames);
	return frames;
}

static void free_rings(struct hicain_net *net)
{
	release_tx_slots(net, net->tx.queue.done, net->tx.queue.index, 0);
	for (unsigned int i = 0; i < HICAIN_NET_RING_ENTRIES; i++)
		if (net->rx_slots[i].page)
			__free_page(take_page(net, &net->rx_slots[i]));
	hicain_kernel_ring_free(net->adapter, &net->tx);
	hicain_kernel_ring_free(net->adapter, &net->rx);
}

int hicain_rings_start(struct hicain_net *net)
{
	const struct hicain_shape shape = { HICAIN_NET_RING_ENTRIES,
					    sizeof(struct hicain_net_entry) };
	struct hicain_adapter *adapter = net->adapter;
	struct hicain_cmd_net rings;
	int err;

	err = hicain_kernel_ring_alloc(adapter, &net->tx, shape, &rings.tx);
	if (!err)
		err = hicain_kernel_ring_alloc(adapter, &net->rx, shape, &rings.rx);
	if (!err)
		err = offer_buffers(net, GFP_KERNEL);
	if (!err)
		err = hicain_execute(adapter, HICAIN_CMD_NET_START, net->port, &rings,
				     sizeof(rings));
	if (err)
		free_rings(net);
	else
		submit(net, &net->rx.queue);
	return err;
}

void hicain_rings_stop(struct hicain_net *net)
{
	hicain_execute(net->adapter, HICAIN_CMD_NET_STOP, net->port, NULL, 0);
	free_rings(net);
}
