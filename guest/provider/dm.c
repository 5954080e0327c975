/* Device memory, which the driver maps into the application. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <sys/mman.h>

#include "provider.h"

/* As on ConnectX, whose programs and tests expect other offsets and lengths to be refused. */
enum { COPY_ALIGNMENT = 4 };

struct hicain_dm {
  struct verbs_dm verbs;
  char* memory;
  size_t length;
};

#define to_dm(ibv_dm) container_of(ibv_dm, struct hicain_dm, verbs.dm)

static int check_copy(const struct hicain_dm* dm, uint64_t offset, size_t length) {
  if (offset > dm->length || length > dm->length - offset) return EFAULT;
  return (offset | length) % COPY_ALIGNMENT ? EINVAL : 0;
}

static int copy_to(struct ibv_dm* dm, uint64_t offset, const void* from, size_t length) {
  int error = check_copy(to_dm(dm), offset, length);
  if (!error) memcpy(to_dm(dm)->memory + offset, from, length);
  return error;
}

static int copy_from(void* to, struct ibv_dm* dm, uint64_t offset, size_t length) {
  int error = check_copy(to_dm(dm), offset, length);
  if (!error) memcpy(to, to_dm(dm)->memory + offset, length);
  return error;
}

static int map(struct ibv_context* context, struct hicain_dm* dm) {
  DECLARE_COMMAND_BUFFER(command, UVERBS_OBJECT_DM, HICAIN_METHOD_DM_QUERY, 2);
  struct hicain_user_dm mapping = {};

  fill_attr_in_obj(command, HICAIN_ATTR_DM_QUERY_HANDLE, dm->verbs.handle);
  fill_attr_out_ptr(command, HICAIN_ATTR_DM_QUERY_MAPPING, &mapping);
  int error = execute_ioctl(context, command);
  if (error) return error;

  dm->length = mapping.length;
  dm->memory =
      mmap(NULL, dm->length, PROT_READ | PROT_WRITE, MAP_SHARED, context->cmd_fd, (off_t)mapping.mmap_offset);
  if (dm->memory == MAP_FAILED) return errno;
  dm->verbs.dm.context = context;
  dm->verbs.dm.memcpy_to_dm = copy_to;
  dm->verbs.dm.memcpy_from_dm = copy_from;
  return 0;
}

static struct ibv_dm* alloc_dm(struct ibv_context* context, struct ibv_alloc_dm_attr* attr) {
  if (attr->comp_mask) return hicain_fail(NULL, EINVAL);
  struct hicain_dm* dm = calloc(1, sizeof(*dm));
  if (!dm) return NULL;

  int error = ibv_cmd_alloc_dm(context, attr, &dm->verbs, NULL);
  if (error) return hicain_fail(dm, error);
  error = map(context, dm);
  if (error) {
    ibv_cmd_free_dm(&dm->verbs);
    return hicain_fail(dm, error);
  }
  return &dm->verbs.dm;
}

static struct ibv_dm* import_dm(struct ibv_context* context, uint32_t handle) {
  struct hicain_dm* dm = calloc(1, sizeof(*dm));
  if (!dm) return NULL;

  dm->verbs.handle = handle;
  int error = map(context, dm);
  return error ? hicain_fail(dm, error) : &dm->verbs.dm;
}

static void unimport_dm(struct ibv_dm* dm) {
  munmap(to_dm(dm)->memory, to_dm(dm)->length);
  free(to_dm(dm));
}

static int free_dm(struct ibv_dm* dm) {
  int error = ibv_cmd_free_dm(&to_dm(dm)->verbs);
  if (!error) unimport_dm(dm);
  return error;
}

static struct ibv_mr* reg_dm_mr(struct ibv_pd* pd, struct ibv_dm* dm, uint64_t offset, size_t length,
                                unsigned int access) {
  struct verbs_mr* mr = calloc(1, sizeof(*mr));
  if (!mr) return NULL;

  int error = ibv_cmd_reg_dm_mr(pd, &to_dm(dm)->verbs, offset, length, access, mr, NULL);
  return error ? hicain_fail(mr, error) : &mr->ibv_mr;
}

const struct verbs_context_ops hicain_dm_ops = {
    .alloc_dm = alloc_dm,
    .import_dm = import_dm,
    .unimport_dm = unimport_dm,
    .free_dm = free_dm,
    .reg_dm_mr = reg_dm_mr,
};
