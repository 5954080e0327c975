// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Device memory. Guest memory is as near to a virtual adapter as any, so this is kernel pages. */
#include "ib.h"

#define UVERBS_MODULE_NAME hicain_ib
#include <rdma/uverbs_named_ioctl.h>

/* Applications' limits on locked memory do not cover these pages, so the device has its own. */
#define MAX_DM_PAGES (SZ_16M / PAGE_SIZE)

/* Lives until it has been both freed and unmapped. */
struct hicain_dm {
	struct ib_dm ibdm;
	struct rdma_user_mmap_entry entry;
	struct hicain_ib *ib;
	size_t bytes;
	void *memory;
	dma_addr_t dma;
};

#define to_hicain_dm(dm) container_of(dm, struct hicain_dm, ibdm)

static int alloc_memory(struct hicain_dm *dm)
{
	struct device *dev = &dm->ib->adapter->pdev->dev;

	dm->memory = alloc_pages_exact(dm->bytes, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN);
	if (!dm->memory)
		return -ENOMEM;
	dm->dma = dma_map_single(dev, dm->memory, dm->bytes, DMA_BIDIRECTIONAL);
	if (dma_mapping_error(dev, dm->dma)) {
		free_pages_exact(dm->memory, dm->bytes);
		dm->memory = NULL;
		return -ENOMEM;
	}
	return 0;
}

static void release(struct rdma_user_mmap_entry *entry)
{
	struct hicain_dm *dm = container_of(entry, struct hicain_dm, entry);

	if (dm->memory) {
		dma_unmap_single(&dm->ib->adapter->pdev->dev, dm->dma, dm->bytes,
				 DMA_BIDIRECTIONAL);
		free_pages_exact(dm->memory, dm->bytes);
	}
	atomic_sub(PFN_DOWN(dm->bytes), &dm->ib->dm_pages);
	kfree(dm);
}

static struct ib_dm *alloc_dm(struct ib_device *ibdev, struct ib_ucontext *context,
			      struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *attrs)
{
	struct hicain_dm *dm;
	int err = -ENOMEM;

	/* Its addresses start at 0, which meets any alignment. */
	if (!attr->length || attr->length > HICAIN_MAX_DM_BYTES)
		return ERR_PTR(-EINVAL);
	dm = kzalloc(sizeof(*dm), GFP_KERNEL);
	if (!dm)
		return ERR_PTR(-ENOMEM);
	dm->ib = to_hicain(ibdev);
	dm->bytes = PAGE_ALIGN(attr->length);

	if (atomic_add_return(PFN_DOWN(dm->bytes), &dm->ib->dm_pages) <= MAX_DM_PAGES)
		err = alloc_memory(dm);
	if (!err)
		err = rdma_user_mmap_entry_insert_range(context, &dm->entry, dm->bytes,
							PHYS_PFN(HICAIN_USER_DOORBELL_OFFSET) + 1,
							U32_MAX);
	if (err) {
		release(&dm->entry);
		return ERR_PTR(err);
	}
	return &dm->ibdm;
}

static int dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs)
{
	rdma_user_mmap_entry_remove(&to_hicain_dm(ibdm)->entry);
	return 0;
}

/* The core has checked that the range lies within the memory. */
static struct ib_mr *reg_dm_mr(struct ib_pd *pd, struct ib_dm *ibdm, struct ib_dm_mr_attr *attr,
			       struct uverbs_attr_bundle *attrs)
{
	return hicain_register_extent(pd, to_hicain_dm(ibdm)->dma + attr->offset, attr->length,
				      attr->access_flags);
}

int hicain_dm_mmap(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(context, vma);
	struct hicain_dm *dm;
	int err;

	if (!entry)
		return -EINVAL;
	dm = container_of(entry, struct hicain_dm, entry);
	err = rdma_user_mmap_io(context, vma, PHYS_PFN(virt_to_phys(dm->memory)), dm->bytes,
				vma->vm_page_prot, entry);
	rdma_user_mmap_entry_put(entry);
	return err;
}

const struct ib_device_ops hicain_dm_ops = {
	.alloc_dm = alloc_dm,
	.dealloc_dm = dealloc_dm,
	.reg_dm_mr = reg_dm_mr,
	.mmap_free = release,
};

static int UVERBS_HANDLER(HICAIN_METHOD_DM_QUERY)(struct uverbs_attr_bundle *attrs)
{
	struct ib_dm *ibdm = uverbs_attr_get_obj(attrs, HICAIN_ATTR_DM_QUERY_HANDLE);
	struct hicain_user_dm mapping = {
		.mmap_offset = rdma_user_mmap_get_offset(&to_hicain_dm(ibdm)->entry),
		.length = ibdm->length,
	};

	return uverbs_copy_to(attrs, HICAIN_ATTR_DM_QUERY_MAPPING, &mapping, sizeof(mapping));
}

DECLARE_UVERBS_NAMED_METHOD(HICAIN_METHOD_DM_QUERY,
			    UVERBS_ATTR_IDR(HICAIN_ATTR_DM_QUERY_HANDLE, UVERBS_OBJECT_DM,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(HICAIN_ATTR_DM_QUERY_MAPPING,
						UVERBS_ATTR_TYPE(struct hicain_user_dm),
						UA_MANDATORY));

ADD_UVERBS_METHODS(dm_methods, UVERBS_OBJECT_DM, &UVERBS_METHOD(HICAIN_METHOD_DM_QUERY));

const struct uapi_definition hicain_dm_uapi[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &dm_methods),
	{},
};
