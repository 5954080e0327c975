/* Protection, parent, thread and XRC domains, and address handles. */
#include "provider.h"

#define to_td(td) container_of(td, struct hicain_td, ibv)

static struct ibv_pd* alloc_pd(struct ibv_context* context) {
  struct ibv_alloc_pd command;
  struct ib_uverbs_alloc_pd_resp response;
  struct hicain_pd* pd = calloc(1, sizeof(*pd));
  if (!pd) return NULL;

  int error = ibv_cmd_alloc_pd(context, &pd->ibv, &command, sizeof(command), &response, sizeof(response));
  return error ? hicain_fail(pd, error) : &pd->ibv;
}

static struct ibv_pd* import_pd(struct ibv_context* context, uint32_t handle) {
  struct hicain_pd* pd = calloc(1, sizeof(*pd));
  if (!pd) return NULL;

  pd->ibv = (struct ibv_pd){.context = context, .handle = handle};
  return &pd->ibv;
}

static void unimport_pd(struct ibv_pd* pd) {
  free(to_pd(pd));
}

static struct ibv_pd* alloc_parent_domain(struct ibv_context* context,
                                          struct ibv_parent_domain_init_attr* attr) {
  if (ibv_check_alloc_parent_domain(attr)) return NULL;
  bool has_allocators = attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
  if (!check_comp_mask(attr->comp_mask,
                       IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT) ||
      (has_allocators && (!attr->alloc || !attr->free)))
    return hicain_fail(NULL, EINVAL);
  struct hicain_pd* domain = calloc(1, sizeof(*domain));
  if (!domain) return NULL;

  domain->parent.pd = attr->pd;
  domain->parent.td = attr->td;
  if (has_allocators) {
    domain->parent.alloc = attr->alloc;
    domain->parent.free = attr->free;
  }
  if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT) domain->parent.pd_context = attr->pd_context;
  to_pd(attr->pd)->users++;
  if (attr->td) to_td(attr->td)->users++;
  ibv_initialize_parent_domain(&domain->ibv, attr->pd);
  return &domain->ibv;
}

static int dealloc_pd(struct ibv_pd* ibv_pd) {
  struct hicain_pd* pd = to_pd(ibv_pd);

  if (pd->users) return EBUSY;
  if (!pd->parent.pd) return hicain_free_unless(ibv_cmd_dealloc_pd(ibv_pd), pd);
  to_pd(pd->parent.pd)->users--;
  if (pd->parent.td) to_td(pd->parent.td)->users--;
  free(pd);
  return 0;
}

static struct ibv_td* alloc_td(struct ibv_context* context, struct ibv_td_init_attr* attr) {
  if (attr->comp_mask) return hicain_fail(NULL, EINVAL);
  struct hicain_td* td = calloc(1, sizeof(*td));
  if (!td) return NULL;

  td->ibv.context = context;
  return &td->ibv;
}

static int dealloc_td(struct ibv_td* td) {
  return hicain_free_unless(to_td(td)->users ? EBUSY : 0, to_td(td));
}

static struct ibv_xrcd* open_xrcd(struct ibv_context* context, struct ibv_xrcd_init_attr* attr) {
  struct ibv_open_xrcd command;
  struct ib_uverbs_open_xrcd_resp response;
  struct verbs_xrcd* xrcd = calloc(1, sizeof(*xrcd));
  if (!xrcd) return NULL;

  int error = ibv_cmd_open_xrcd(context, xrcd, sizeof(*xrcd), attr, &command, sizeof(command), &response,
                                sizeof(response));
  return error ? hicain_fail(xrcd, error) : &xrcd->xrcd;
}

static int close_xrcd(struct ibv_xrcd* ibv_xrcd) {
  struct verbs_xrcd* xrcd = container_of(ibv_xrcd, struct verbs_xrcd, xrcd);
  return hicain_free_unless(ibv_cmd_close_xrcd(xrcd), xrcd);
}

static struct ibv_ah* create_ah(struct ibv_pd* pd, struct ibv_ah_attr* attr) {
  HICAIN_COMMAND(ib_uverbs_create_ah_resp, hicain_user_ah) response = {};
  struct hicain_ah* ah = calloc(1, sizeof(*ah));
  if (!ah) return NULL;

  int error = ibv_cmd_create_ah(pd, &ah->ibv, attr, &response.core, sizeof(response));
  if (error) return hicain_fail(ah, error);
  ah->number = response.driver.number;
  return &ah->ibv;
}

static int destroy_ah(struct ibv_ah* ah) {
  return hicain_free_unless(ibv_cmd_destroy_ah(ah), to_ah(ah));
}

const struct verbs_context_ops hicain_domain_ops = {
    .alloc_pd = alloc_pd,
    .import_pd = import_pd,
    .unimport_pd = unimport_pd,
    .alloc_parent_domain = alloc_parent_domain,
    .dealloc_pd = dealloc_pd,
    .alloc_td = alloc_td,
    .dealloc_td = dealloc_td,
    .open_xrcd = open_xrcd,
    .close_xrcd = close_xrcd,
    .create_ah = create_ah,
    .destroy_ah = destroy_ah,
};
