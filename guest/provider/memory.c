/* Memory regions and windows. */
#include "provider.h"

static struct ibv_mr* reg_mr(struct ibv_pd* pd, void* addr, size_t length, uint64_t iova, int access) {
  struct ibv_reg_mr command;
  struct ib_uverbs_reg_mr_resp response;
  struct verbs_mr* mr = calloc(1, sizeof(*mr));
  if (!mr) return NULL;

  int error = ibv_cmd_reg_mr(pd, addr, length, iova, access, mr, &command, sizeof(command), &response,
                             sizeof(response));
  return error ? hicain_fail(mr, error) : &mr->ibv_mr;
}

static int rereg_mr(struct verbs_mr* mr, int flags, struct ibv_pd* pd, void* addr, size_t length,
                    int access) {
  struct ibv_rereg_mr command;
  struct ib_uverbs_rereg_mr_resp response;

  return ibv_cmd_rereg_mr(mr, flags, addr, length, (uintptr_t)addr, access, pd, &command, sizeof(command),
                          &response, sizeof(response));
}

static int dereg_mr(struct verbs_mr* mr) {
  return hicain_free_unless(ibv_cmd_dereg_mr(mr), mr);
}

static struct ibv_mr* import_mr(struct ibv_pd* pd, uint32_t handle) {
  struct verbs_mr* mr = calloc(1, sizeof(*mr));
  if (!mr) return NULL;

  int error = ibv_cmd_query_mr(pd, mr, handle);
  return error ? hicain_fail(mr, error) : &mr->ibv_mr;
}

static void unimport_mr(struct ibv_mr* mr) {
  free(verbs_get_mr(mr));
}

static struct ibv_mw* alloc_mw(struct ibv_pd* pd, enum ibv_mw_type type) {
  struct ibv_alloc_mw command;
  struct ib_uverbs_alloc_mw_resp response;
  struct ibv_mw* mw = calloc(1, sizeof(*mw));
  if (!mw) return NULL;

  int error = ibv_cmd_alloc_mw(pd, type, mw, &command, sizeof(command), &response, sizeof(response));
  return error ? hicain_fail(mw, error) : mw;
}

static int dealloc_mw(struct ibv_mw* mw) {
  return hicain_free_unless(ibv_cmd_dealloc_mw(mw), mw);
}

const struct verbs_context_ops hicain_memory_ops = {
    .reg_mr = reg_mr,
    .rereg_mr = rereg_mr,
    .dereg_mr = dereg_mr,
    .import_mr = import_mr,
    .unimport_mr = unimport_mr,
    .alloc_mw = alloc_mw,
    .dealloc_mw = dealloc_mw,
};
