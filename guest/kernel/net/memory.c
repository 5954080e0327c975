// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Describes memory to the device, and allocates the kernel's own rings. */
#include <linux/dmapool.h>
#include <linux/vmalloc.h>

#include "net.h"

/* Most lists are short, and a ring keeps its list, so the pieces are small: 256 bytes. */
#define EXTENTS_PER_PIECE 14

struct hicain_extent_piece {
	struct hicain_extent extents[EXTENTS_PER_PIECE];
	struct hicain_extent link;
	struct hicain_extent_piece *next;
	dma_addr_t dma;
};

int hicain_memory_init(struct hicain_adapter *adapter)
{
	adapter->extent_pool = dmam_pool_create("hicain_extents", &adapter->pdev->dev,
						sizeof(struct hicain_extent_piece),
						sizeof(struct hicain_extent), 0);
	return adapter->extent_pool ? 0 : -ENOMEM;
}

static int add_piece(struct hicain_adapter *adapter, struct hicain_extents *list)
{
	struct hicain_extent_piece *piece;
	dma_addr_t dma;

	piece = dma_pool_alloc(adapter->extent_pool, GFP_KERNEL | __GFP_NOWARN, &dma);
	if (!piece)
		return -ENOMEM;
	piece->next = NULL;
	piece->dma = dma;
	if (list->last) {
		list->last->link = (struct hicain_extent){ .addr = dma };
		list->last->next = piece;
	} else {
		list->buffer.extents = dma;
		list->first = piece;
	}
	list->last = piece;
	return 0;
}

int hicain_extents_add(struct hicain_adapter *adapter, struct hicain_extents *list, dma_addr_t addr,
		       u64 length)
{
	unsigned int slot = list->buffer.extent_count % EXTENTS_PER_PIECE;

	if (!slot && add_piece(adapter, list))
		return -ENOMEM;
	list->last->extents[slot] = (struct hicain_extent){ .addr = addr, .length = length };
	list->buffer.extent_count++;
	return 0;
}
EXPORT_SYMBOL_GPL(hicain_extents_add);

/* Adds `length` bytes of a mapped table, from `offset` in its first page. */
int hicain_extents_add_table(struct hicain_adapter *adapter, struct hicain_extents *list,
			     struct sg_table *table, u64 offset, u64 length)
{
	struct scatterlist *sg;
	unsigned int i;

	for_each_sgtable_dma_sg(table, sg, i) {
		u64 run = min(sg_dma_len(sg) - offset, length);

		if (run && hicain_extents_add(adapter, list, sg_dma_address(sg) + offset, run))
			return -ENOMEM;
		length -= run;
		offset = 0;
	}
	return 0;
}
EXPORT_SYMBOL_GPL(hicain_extents_add_table);

void hicain_extents_free(struct hicain_adapter *adapter, struct hicain_extents *list)
{
	while (list->first) {
		struct hicain_extent_piece *piece = list->first;

		list->first = piece->next;
		dma_pool_free(adapter->extent_pool, piece, piece->dma);
	}
	memset(list, 0, sizeof(*list));
}
EXPORT_SYMBOL_GPL(hicain_extents_free);

static int map_vmalloc(struct device *dev, struct sg_table *table, void *memory, size_t bytes)
{
	struct scatterlist *sg;
	unsigned int i;
	int err;

	err = sg_alloc_table(table, PFN_UP(bytes), GFP_KERNEL);
	if (err)
		return err;
	for_each_sg(table->sgl, sg, table->orig_nents, i)
		sg_set_page(sg, vmalloc_to_page(memory + i * PAGE_SIZE), PAGE_SIZE, 0);
	err = dma_map_sgtable(dev, table, DMA_BIDIRECTIONAL, 0);
	if (err)
		sg_free_table(table);
	return err;
}

/* Storage protocols ask for rings of megabytes, so these are not physically contiguous. */
int hicain_kernel_ring_alloc(struct hicain_adapter *adapter, struct hicain_kernel_ring *ring,
			     struct hicain_shape shape, struct hicain_ring_spec *spec)
{
	size_t bytes = hicain_ring_bytes(shape);
	void *memory = vzalloc(bytes);
	int err;

	if (!memory)
		return -ENOMEM;
	err = map_vmalloc(&adapter->pdev->dev, &ring->pages, memory, bytes);
	if (err) {
		vfree(memory);
		return err;
	}
	hicain_queue_place(&ring->queue, memory, shape);

	err = hicain_extents_add_table(adapter, &ring->extents, &ring->pages, 0, bytes);
	if (err) {
		hicain_kernel_ring_free(adapter, ring);
		return err;
	}
	*spec = (struct hicain_ring_spec){ ring->extents.buffer, shape.entries, shape.stride };
	return 0;
}
EXPORT_SYMBOL_GPL(hicain_kernel_ring_alloc);

void hicain_kernel_ring_free(struct hicain_adapter *adapter, struct hicain_kernel_ring *ring)
{
	if (!ring->queue.ring)
		return;
	hicain_extents_free(adapter, &ring->extents);
	dma_unmap_sgtable(&adapter->pdev->dev, &ring->pages, DMA_BIDIRECTIONAL, 0);
	sg_free_table(&ring->pages);
	vfree(ring->queue.ring);
	memset(ring, 0, sizeof(*ring));
}
EXPORT_SYMBOL_GPL(hicain_kernel_ring_free);
