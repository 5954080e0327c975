/* Registers the provider with libibverbs, and opens and describes the device. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "provider.h"

static int query_device_ex(struct ibv_context* context, const struct ibv_query_device_ex_input* input,
                           struct ibv_device_attr_ex* attr, size_t attr_size) {
  struct ib_uverbs_ex_query_device_resp response = {};
  size_t response_size = sizeof(response);
  int error = ibv_cmd_query_device_any(context, input, attr, attr_size, &response, &response_size);
  if (error) return error;

  uint64_t version = response.base.fw_ver;
  snprintf(attr->orig_attr.fw_ver, sizeof(attr->orig_attr.fw_ver), "%u.%u.%u", (uint16_t)(version >> 32),
           (uint16_t)(version >> 16), (uint16_t)version);
  return 0;
}

static int query_port(struct ibv_context* context, uint8_t port, struct ibv_port_attr* attr) {
  struct ibv_query_port command;
  return ibv_cmd_query_port(context, port, attr, &command, sizeof(command));
}

static int query_rt_values(struct ibv_context* context, struct ibv_values_ex* values) {
  if (!check_comp_mask(values->comp_mask, IBV_VALUES_MASK_RAW_CLOCK)) return EINVAL;
  if (values->comp_mask) {
    /* As with other adapters, the raw clock is all in tv_nsec, where it compares with timestamps. */
    values->raw_clock.tv_sec = 0;
    values->raw_clock.tv_nsec = (long)*(volatile uint64_t*)hicain_doorbell(context, HICAIN_DB_CLOCK);
  }
  return 0;
}

static void free_context(struct ibv_context* ibv_context) {
  struct hicain_context* context = to_context(ibv_context);

  if (context->doorbells) munmap(context->doorbells, getpagesize());
  free(context->qps);
  verbs_uninit_context(&context->verbs);
  free(context);
}

static const struct verbs_context_ops device_ops = {
    .query_device_ex = query_device_ex,
    .query_port = query_port,
    .query_rt_values = query_rt_values,
    .free_context = free_context,
};

static const struct verbs_context_ops* const all_ops[] = {
    &device_ops,      &hicain_cq_ops,   &hicain_dm_ops, &hicain_domain_ops, &hicain_memory_ops,
    &hicain_poll_ops, &hicain_post_ops, &hicain_qp_ops, &hicain_srq_ops,
};

static int attach(struct hicain_context* context, bool is_imported) {
  struct ibv_get_context command = {};
  struct ib_uverbs_get_context_resp response = {};
  int error = is_imported ? ibv_cmd_query_context(&context->verbs.context, NULL)
                          : ibv_cmd_get_context(&context->verbs, &command, sizeof(command), &response,
                                                sizeof(response));
  if (error) return error;

  void* page = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, context->verbs.context.cmd_fd,
                    HICAIN_USER_DOORBELL_OFFSET);
  if (page == MAP_FAILED) return errno;
  context->doorbells = page;
  context->qps = calloc(HICAIN_MAX_QP, sizeof(struct hicain_qp*));
  return context->qps ? 0 : ENOMEM;
}

static struct verbs_context* open_context(struct ibv_device* device, int fd, bool is_imported) {
  struct hicain_context* context =
      verbs_init_and_alloc_context(device, fd, context, verbs, RDMA_DRIVER_UNKNOWN);
  if (!context) return NULL;

  int error = attach(context, is_imported);
  if (error) {
    free_context(&context->verbs.context);
    return hicain_fail(NULL, error);
  }
  for (size_t i = 0; i < sizeof(all_ops) / sizeof(all_ops[0]); i++)
    verbs_set_ops(&context->verbs, all_ops[i]);
  return &context->verbs;
}

static struct verbs_context* alloc_context(struct ibv_device* device, int fd, void* private_data) {
  return open_context(device, fd, false);
}

static struct verbs_context* import_context(struct ibv_device* device, int fd) {
  return open_context(device, fd, true);
}

static struct verbs_device* alloc_device(struct verbs_sysfs_dev* sysfs_device) {
  return calloc(1, sizeof(struct verbs_device));
}

static void uninit_device(struct verbs_device* device) {
  free(device);
}

static const struct verbs_match_ent matches[] = {
    VERBS_PCI_MATCH(HICAIN_PCI_VENDOR, HICAIN_PCI_DEVICE, NULL),
    {},
};

static const struct verbs_device_ops provider = {
    .name = "hicain",
    .match_min_abi_version = HICAIN_USER_ABI_VERSION,
    .match_max_abi_version = HICAIN_USER_ABI_VERSION,
    .match_table = matches,
    .alloc_device = alloc_device,
    .uninit_device = uninit_device,
    .alloc_context = alloc_context,
    .import_context = import_context,
};
PROVIDER_DRIVER(hicain, provider);
