/* The memory of rings, from the heap or from a parent domain's allocator.
 *
 * Rings may share pages with other data. That is safe across fork(), since the kernel gives the child its own
 * copy of a pinned page.
 */
#include "provider.h"

static void* allocate(struct hicain_owned_queue* ring, size_t bytes) {
  struct hicain_pd* domain = ring->domain;
  void* memory = NULL;

  if (domain && domain->parent.alloc) {
    memory = domain->parent.alloc(&domain->ibv, domain->parent.pd_context, bytes, HICAIN_RING_ALIGNMENT,
                                  ring->kind);
    ring->from_allocator = memory != IBV_ALLOCATOR_USE_DEFAULT;
    if (ring->from_allocator) return memory;
  }
  return posix_memalign(&memory, HICAIN_RING_ALIGNMENT, bytes) ? NULL : memory;
}

int hicain_ring_alloc(struct hicain_owned_queue* ring, struct ibv_pd* pd, enum hicain_ring_kind kind,
                      struct hicain_shape shape) {
  ring->domain = pd && to_pd(pd)->parent.pd ? to_pd(pd) : NULL;
  ring->kind = kind;
  void* memory = allocate(ring, hicain_ring_bytes(shape));
  if (!memory) return ENOMEM;

  memset(memory, 0, sizeof(struct hicain_ring)); /* nobody reads an entry before it has been written */
  hicain_queue_place(&ring->queue, memory, shape);
  if (ring->domain) {
    ring->domain->users++;
    ring->lock.one_thread = ring->domain->parent.td != NULL;
  }
  return 0;
}

/* Makes the new ring for a resize. */
int hicain_ring_alloc_like(struct hicain_owned_queue* ring, const struct hicain_owned_queue* model,
                           uint32_t least_entries) {
  return hicain_ring_alloc(ring, model->domain ? &model->domain->ibv : NULL, model->kind,
                           hicain_ring_shape(least_entries, model->queue.stride));
}

/* Exchanges only the memory, once the device has moved the contents. */
void hicain_ring_exchange(struct hicain_owned_queue* ring, struct hicain_owned_queue* other) {
  const struct hicain_owned_queue old = *ring;

  ring->queue.ring = other->queue.ring;
  ring->queue.mask = other->queue.mask;
  ring->from_allocator = other->from_allocator;
  *other = old;
}

void hicain_ring_free(struct hicain_owned_queue* ring) {
  struct hicain_pd* domain = ring->domain;

  if (!ring->queue.ring) return;
  if (ring->from_allocator) {
    domain->parent.free(&domain->ibv, domain->parent.pd_context, ring->queue.ring, ring->kind);
  } else {
    free(ring->queue.ring);
  }
  if (domain) domain->users--;
}
